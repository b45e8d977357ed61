package job

import (
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/syncx/waitline"
)

func (js *Jobs) claim(call *command.Call) error {
	name, err := nameIn(call, queueArg)
	if err != nil {
		return err
	}
	if _, err := call.Block(); err != nil {
		return err
	}
	for giveUp := time.Now().Add(time.Duration(call.Int(waitArg)) * time.Millisecond); ; {
		w := js.waiters.Join(name) // before trying, so that no wake-up falls in between
		found, err := js.tryClaim(call, name)
		if found || err != nil {
			js.leave(w, name)
			return err
		}
		if !w.Await(time.Until(giveUp), call.Hangup()) || !time.Now().Before(giveUp) {
			js.leave(w, name)
			call.Reply.Null()
			return nil
		}
	}
}

func (js *Jobs) tryClaim(call *command.Call, name string) (found bool, err error) {
	hasMore := false
	err = js.updating(func(b board, call *command.Call) error {
		found, hasMore = b.take(call, name)
		return nil
	})(call)
	if hasMore { // The workers on a backlog double with each commit. A failed claim hands its job on.
		js.waiters.Call(name)
		js.waiters.Call(name)
	} else if found && err != nil {
		js.waiters.Call(name)
	}
	return found, err
}

// leave passes on a call that the waiter has not used.
func (js *Jobs) leave(w *waitline.Waiter, queue string) {
	if !w.Leave() {
		js.waiters.Call(queue)
	}
}
