package transact

import (
	"testing"
	"testing/synctest"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestLaterStepsRunInTheOrderOfTheirCommits(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		leave := make(chan struct{})
		holder := testkit.Background(func() error {
			return f.InTurn(newCall(&client{}), func(*command.Call) error {
				<-leave
				f.object += "0"
				return nil
			}, &f.lock)
		})
		synctest.Wait()
		first := start(f.do, "NOTE 1")
		pass, wasOpen := f.lock.Open()
		second := start(func(requests string) string { return f.multi(requests) }, "SET a 1; NOTE 2; NOTE 3")
		third := start(f.together, "NOTE 4; NOTE 5")
		testkit.Equal(t, [2]bool{wasOpen, f.isOpen()}, [2]bool{true, false})

		close(leave)
		testkit.Must(t, <-holder)
		f.expect(<-first+"; "+<-second+"; "+<-third, "01; OK 012 0123; 01234 012345")
		testkit.Equal(t, [2]bool{f.isOpen(), f.lock.StillOpen(pass)}, [2]bool{true, false})
		testkit.Equal(t, f.counted.Load(), 5)
	})
}

func TestCommandRunsAllItsLaterSteps(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		call, step := newCall(&client{}), f.steps("NOTE x")[0]
		testkit.Must(t, call.RunWith(f.Viewing(func(call *command.Call, tx *Tx) error {
			if err := f.note(call, tx); err != nil {
				return err
			}
			return f.note(call, tx)
		}), step.Command, step.Words))
		f.expect(f.object, "xx")
	})
}

// The commits land after their callers were answered, and after other commands have reused what those held.
func TestAbandonedCommitKeepsNoLock(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		resume := f.holdSyncs()
		replies := []<-chan string{
			start(f.do, "SET a 1"),
			start(f.do, "NEST NOTE x"),
			start(func(requests string) string { return f.multi(requests) }, "SET b 1; NOTE y"),
		}
		for _, reply := range replies {
			f.expect(<-reply, "UNCERTAIN")
		}
		f.expect(f.do("SET c 1; GET a; NOTE 1"), "TRYAGAIN none 1")
		resume()
		testkit.Equal(t, f.isOpen(), true)
		f.expect(f.do("NOTE 2; KEYS *"), "12 [a b]")
		keys, _ := f.Keys.Size()
		testkit.Equal(t, keys, 2)
	})
}
