package lockcmd

import (
	"container/list"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/syncx"

	"github.com/nextid-project/nextid/internal/keyspace"
)

// queues are this server's waiters, in order of arrival for each lock.
type queues struct {
	mu      sync.Mutex
	byName  map[string]*queue
	waiters atomic.Int64
}

type queue struct {
	name    string
	order   list.List
	byOwner map[string][]*waiter

	changed       syncx.Signal
	followOnce    sync.Once
	stopFollowing func()
}

type waiter struct {
	queue *queue
	owner string
	place *list.Element
	woken syncx.Signal
}

func (all *queues) join(name, owner string) *waiter {
	all.mu.Lock()
	defer all.mu.Unlock()
	q := all.byName[name]
	if q == nil {
		q = &queue{name: name, byOwner: map[string][]*waiter{}, changed: syncx.NewSignal()}
		all.byName[name] = q
	}
	w := &waiter{queue: q, owner: owner, woken: syncx.NewSignal()}
	w.place, q.byOwner[owner] = q.order.PushBack(w), append(q.byOwner[owner], w)
	all.waiters.Add(1)
	return w
}

func (all *queues) leave(w *waiter) {
	all.mu.Lock()
	defer all.mu.Unlock()
	q := w.queue
	wasFirst := q.order.Front() == w.place
	q.order.Remove(w.place)
	all.waiters.Add(-1)
	if q.byOwner[w.owner] = slices.DeleteFunc(q.byOwner[w.owner], func(other *waiter) bool { return other == w }); len(q.byOwner[w.owner]) == 0 {
		delete(q.byOwner, w.owner)
	}
	switch {
	case q.order.Len() == 0:
		if delete(all.byName, q.name); q.stopFollowing != nil {
			q.stopFollowing()
		}
	case wasFirst:
		q.order.Front().Value.(*waiter).woken.Send()
	}
}

// isNext reports whether nobody waits ahead of a waiter, or for nil whether nobody waits.
func (all *queues) isNext(name string, w *waiter) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	q := all.byName[name]
	return q == nil || w != nil && q.order.Front() == w.place
}

func (all *queues) length(name string) int {
	all.mu.Lock()
	defer all.mu.Unlock()
	if q := all.byName[name]; q != nil {
		return q.order.Len()
	}
	return 0
}

// wakeOwner lets the resent requests of a lock's holder have its token without waiting their turn.
func (all *queues) wakeOwner(finder *waiter, holder string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, w := range finder.queue.byOwner[holder] {
		if w != finder {
			w.woken.Send()
		}
	}
}

// follow starts to listen for changes to the lock, which one that is never contended is spared.
func (q *queue) follow(space *keyspace.Keyspace) {
	q.followOnce.Do(func() { q.stopFollowing = space.Notify(q.name, q.changed.Send) })
}

func (q *queue) changesFor(isFirst bool) syncx.Signal {
	if isFirst {
		return q.changed
	}
	return nil
}
