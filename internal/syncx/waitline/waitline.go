// Package waitline keeps the clients that wait for something, such as a lock or a job, in order of arrival.
package waitline

import (
	"container/list"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"
)

// Lines has a line for each name that someone waits for. The zero value is empty.
type Lines struct {
	mu      sync.Mutex
	byName  map[string]*line
	waiters int
}

type line struct {
	order        list.List
	follow       sync.Once
	endFollowing func()
}

// A Waiter is a client's place in a line.
type Waiter struct {
	lines *Lines
	name  string
	line  *line
	place *list.Element // nil once it is out of the line
	woken syncx.Signal
}

// Join puts a waiter at the end of a line. It must Leave.
func (all *Lines) Join(name string) *Waiter { return all.join(name, syncx.NewSignal()) }

// JoinAlso gives a waiter a second place, through which it can be woken too.
func (all *Lines) JoinAlso(name string, w *Waiter) *Waiter { return all.join(name, w.woken) }

func (all *Lines) join(name string, woken syncx.Signal) *Waiter {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byName == nil {
		all.byName = map[string]*line{}
	}
	if all.byName[name] == nil {
		all.byName[name] = &line{}
	}
	w := &Waiter{lines: all, name: name, line: all.byName[name], woken: woken}
	w.place = w.line.order.PushBack(w)
	all.waiters++
	return w
}

// First is the waiter at the head of a line, or nil.
func (all *Lines) First(name string) *Waiter {
	all.mu.Lock()
	defer all.mu.Unlock()
	if l := all.byName[name]; l != nil {
		return l.order.Front().Value.(*Waiter)
	}
	return nil
}

// Len counts one line.
func (all *Lines) Len(name string) int {
	all.mu.Lock()
	defer all.mu.Unlock()
	if l := all.byName[name]; l != nil {
		return l.order.Len()
	}
	return 0
}

// Total counts all the lines' waiters.
func (all *Lines) Total() int {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.waiters
}

// WakeAll wakes all the waiters of a line, and leaves them in it.
func (all *Lines) WakeAll(name string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if l := all.byName[name]; l != nil {
		for place := l.order.Front(); place != nil; place = place.Next() {
			place.Value.(*Waiter).Wake()
		}
	}
}

// Call takes the first waiter out of a line, and wakes it.
func (all *Lines) Call(name string) {
	for w := all.First(name); w != nil; w = all.First(name) {
		if w.Leave() {
			w.Wake()
			return
		}
	}
}

// Leave takes the waiter out of its line, and reports whether it was still there.
func (w *Waiter) Leave() bool { return w.leave(false) }

// StepAside is Leave that wakes the next waiter, if this was the first.
func (w *Waiter) StepAside() { w.leave(true) }

func (w *Waiter) leave(wakesNext bool) bool {
	wasInLine, wasLast := w.remove(wakesNext)
	if wasLast && w.line.endFollowing != nil {
		w.line.endFollowing()
	}
	return wasInLine
}

func (w *Waiter) remove(wakesNext bool) (wasInLine, wasLast bool) {
	all := w.lines
	all.mu.Lock()
	defer all.mu.Unlock()
	if w.place == nil {
		return false, false
	}
	if next := w.place.Next(); wakesNext && next != nil && w.place.Prev() == nil {
		next.Value.(*Waiter).Wake()
	}
	w.line.order.Remove(w.place)
	all.waiters--
	w.place, wasLast = nil, w.line.order.Len() == 0
	if wasLast {
		delete(all.byName, w.name)
	}
	return true, wasLast
}

// Follow calls begin once for the waiter's line, and what that returns when the line is empty.
// It is for lines that nobody Calls.
func (w *Waiter) Follow(begin func() (end func())) {
	w.line.follow.Do(func() { w.line.endFollowing = begin() })
}

// Wake ends the waiter's present or next Await. On nil it does nothing.
func (w *Waiter) Wake() {
	if w != nil {
		w.woken.Send()
	}
}

// Await returns when the waiter is woken, or at the latest after a time. It reports false if its client has hung up.
func (w *Waiter) Await(longest time.Duration, hangup <-chan struct{}) (isPresent bool) {
	select {
	case <-w.woken:
	case <-time.After(longest):
	case <-hangup:
	}
	select {
	case <-hangup:
		return false
	default:
		return true
	}
}
