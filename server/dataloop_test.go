package server

import (
	"context"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestHeavyConnectionDoesNotHoldUpALightOne(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		heavy, light := f.dial(), f.dial()
		heavy.Script("WORDS a -> :1")
		heavy.Send("HOG\r\n")
		testkit.Eventually(t, "it hogs its loop", func() bool { return f.counted.Load() == 1 })
		light.Script("PING -> +PONG")
		f.release <- struct{}{}
		heavy.Expect("+OK")
	})
}

func TestShutdownFindsConnectionsThatAreMoving(t *testing.T) {
	for range 20 {
		onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
			var clients sync.WaitGroup
			for range 20 {
				c := f.dial()
				c.Script("PING -> +PONG")
				clients.Go(func() {
					for err := error(nil); err == nil; {
						_, err = c.Try("WORDS", "a")
					}
					_ = c.Close()
				})
			}
			ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
			defer cancel()
			testkit.Must(t, f.Shutdown(ctx))
			clients.Wait()
		})
	}
}
