package transact

import (
	"sync"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

// A Lock gives a MULTI an object to itself, at no cost to others while there is none.
//
// Quick commands pass it directly, as long as it is open. Others wait in line, in the order of
// their commits. A MULTI closes it from its commit until its work is done, so nobody sees a part of that.
type Lock struct {
	// The mutex serialises changes to the object. Hold it only briefly, as event loops wait on it.
	sync.Mutex
	// Log makes the object durable.
	Log engine.Syncer
	// AfterMulti, if set, is called each time that a MULTI has given the lock up.
	AfterMulti func()
	// state counts MULTIs: in its low half those that hold or await the lock, and in its high half all so far.
	state atomic.Uint64
	last  *waiter // guarded by Runner.order
}

// A Pass is the state of an open Lock.
type Pass uint64

// Open reports whether no MULTI wants the object. A change asks while it
// holds the mutex. A read does not take that, and asks StillOpen afterwards.
func (l *Lock) Open() (Pass, bool) {
	state := l.state.Load()
	return Pass(state), uint32(state) == 0
}

// StillOpen reports whether no MULTI has come since Open.
func (l *Lock) StillOpen(pass Pass) bool { return l.state.Load() == uint64(pass) }

// InTurn is [Tx.Then] for a command that has found its object without a transaction.
func (r *Runner) InTurn(call *command.Call, run func(*command.Call) error, locks ...*Lock) error {
	_, err := call.Block()
	if err == nil {
		w := r.newWaiter([]laterStep{{locks: locks}}, false)
		w.enqueue()
		w.hold(func() { err = run(call) })
	}
	return err
}

// A waiter is a place in the lines of some locks.
type waiter struct {
	order  *sync.Mutex
	wanted []laterStep
	closes bool // the locks to quick commands

	locks []*Lock
	ahead []chan struct{}
	done  chan struct{}
}

func (r *Runner) newWaiter(steps []laterStep, closes bool) *waiter {
	return &waiter{order: &r.order, wanted: steps, closes: closes, done: make(chan struct{})}
}

// enqueue does not wait. It does nothing the second time, or once the waiter has given up.
func (w *waiter) enqueue() {
	w.order.Lock()
	defer w.order.Unlock()
	for _, step := range w.wanted {
		for _, lock := range step.locks {
			if lock.last == w {
				continue
			}
			if lock.last != nil {
				w.ahead = append(w.ahead, lock.last.done)
			}
			lock.last, w.locks = w, append(w.locks, lock)
			if w.closes {
				lock.state.Add(1<<32 + 1) // This counts the MULTI in both halves.
			}
		}
	}
	w.wanted = nil
}

// hold waits for the waiter's turn, runs use, and gives the locks up. On nil it does nothing.
func (w *waiter) hold(use func()) {
	if w == nil {
		return
	}
	w.order.Lock()
	w.wanted = nil // A commit that was given up may still land, and nobody would then release the locks.
	w.order.Unlock()
	defer w.release()
	w.await()
	use()
}

func (w *waiter) await() {
	for _, done := range w.ahead {
		<-done
	}
	for _, lock := range w.locks {
		lock.waitForQuickChange()
	}
}

func (l *Lock) waitForQuickChange() {
	l.Lock()
	defer l.Unlock()
}

func (w *waiter) release() {
	w.dequeue()
	for _, lock := range w.locks {
		if w.closes && lock.AfterMulti != nil {
			lock.AfterMulti()
		}
	}
}

func (w *waiter) dequeue() {
	w.order.Lock()
	defer w.order.Unlock()
	for _, lock := range w.locks {
		if w.closes {
			lock.state.Add(^uint64(0))
		}
		if lock.last == w {
			lock.last = nil
		}
	}
	close(w.done)
}
