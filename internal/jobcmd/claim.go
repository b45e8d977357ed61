package jobcmd

import (
	"container/list"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/command"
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
		w := js.waiters.join(name) // before trying, so that no wake-up falls in between
		found, err := js.tryClaim(call, name)
		if found || err != nil {
			js.waiters.leave(w)
			return err
		}
		if !w.await(call, giveUp) {
			js.waiters.leave(w)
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
		js.waiters.wake(name)
		js.waiters.wake(name)
	} else if found && err != nil {
		js.waiters.wake(name)
	}
	return found, err
}

// waiters are this server's workers with no job, in order of arrival for each queue.
type waiters struct {
	mu      *sync.Mutex
	byQueue map[string]*list.List
}

type waiter struct {
	queue string
	place *list.Element // nil once it is out of the line
	woken chan struct{}
}

func newWaiters() waiters { return waiters{new(sync.Mutex), map[string]*list.List{}} }

func (all waiters) join(queue string) *waiter {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byQueue[queue] == nil {
		all.byQueue[queue] = list.New()
	}
	w := &waiter{queue: queue, woken: make(chan struct{})}
	w.place = all.byQueue[queue].PushBack(w)
	return w
}

// await reports whether the waiter was woken, and its client is still there to take a job.
func (w *waiter) await(call *command.Call, giveUp time.Time) bool {
	select {
	case <-w.woken:
	case <-time.After(time.Until(giveUp)):
		return false
	case <-call.Hangup():
	}
	select {
	case <-call.Hangup():
		return false
	default:
		return time.Now().Before(giveUp)
	}
}

// leave passes on a wake-up that the waiter has not used.
func (all waiters) leave(w *waiter) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if w.place != nil {
		all.remove(w)
	} else {
		all.wakeFirst(w.queue)
	}
}

func (all waiters) wake(queue string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.wakeFirst(queue)
}

func (all waiters) wakeFirst(queue string) {
	if line := all.byQueue[queue]; line != nil {
		w := line.Front().Value.(*waiter)
		all.remove(w)
		close(w.woken)
	}
}

func (all waiters) remove(w *waiter) {
	line := all.byQueue[w.queue]
	line.Remove(w.place)
	if w.place = nil; line.Len() == 0 {
		delete(all.byQueue, w.queue)
	}
}

func (all waiters) count() (total int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, line := range all.byQueue {
		total += line.Len()
	}
	return total
}
