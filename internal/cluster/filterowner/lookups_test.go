package filterowner

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster/replica"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A blockingClient lets its command wait.
type blockingClient struct{ command.Client }

func (blockingClient) Block() (context.Context, error) { return context.Background(), nil }

// holdTurn keeps the commands that wait for a filter's lock from running, until resume.
func (n *node) holdTurn(name string) (resume func()) {
	call := &command.Call{Client: blockingClient{}, Command: new(command.Command), Now: time.Now()}
	over := make(chan struct{})
	f, _ := n.owner.catalog.Load().Find(call, []byte(name))
	held := testkit.Background(func() error {
		return n.server.Runner.InTurn(call, func(*command.Call) error {
			<-over
			return nil
		}, &f.Lock)
	})
	synctest.Wait()
	return func() {
		close(over)
		testkit.Must(n.t, <-held)
	}
}

func TestACopyNeverShowsTheEmptyFilterInTheMiddleOfAMulti(t *testing.T) {
	withCopy(t, func(t *testing.T, a, b *node) {
		a.Script("BF.ADD slow x -> :1")
		resume := a.holdTurn("slow")
		done := testkit.Background(func() error {
			a.server.Dial().Script(`
				MULTI                  -> +OK
				DEL f                  -> +QUEUED
				BF.RESERVE f 0.001 100 -> +QUEUED
				BF.ADD slow y          -> +QUEUED
				BF.ADD f x             -> +QUEUED
				EXEC                   -> [:1 +OK :1 :1]`)
			return nil
		})
		time.Sleep(replica.Lease)
		granted := b.Do("BF.EXISTS", "f", "x").String()
		b.owner.holding(a.owner.Folder).replica.Load().GiveUpGrant()
		ungranted := b.Do("BF.EXISTS", "f", "x").String()
		resume()
		testkit.Must(t, <-done)
		testkit.Equal(t, [2]string{granted, ungranted}, [2]string{forwarded, forwarded})
		time.Sleep(replica.Lease)
		b.Script("BF.EXISTS f x -> :1")
	})
}

func TestACopyOfAWindowForgetsNothingWhenTheClustersTimeLeaps(t *testing.T) {
	const day = 24 * time.Hour
	inWorld(t, 2, func(_ *testing.T, w *world) {
		startOnMachine := func(boot string) *node {
			c := clock.New(clock.Machine{Boot: boot, Uptime: func() clock.Time { return clock.Of(100 * day) }})
			c.CatchUp(w.options.Clock.Now())
			w.options.Clock = c
			return w.start()
		}
		a, b := startOnMachine("a"), startOnMachine("b")
		a.Script("BF.RESERVE f 0.01 100 WINDOW 60000 -> +OK\nBF.ADD f x -> :1")
		time.Sleep(replica.Lease)
		w.options.Clock.CatchUp(w.options.Clock.Now() + clock.Of(day))
		b.Script("BF.EXISTS f x -> :1")
		time.Sleep(76 * time.Second)
		b.Script("BF.EXISTS f x -> :0")
	})
}
