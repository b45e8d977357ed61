package link

import (
	"context"
	"errors"
	"time"

	"github.com/maypok86/otter/v2"
)

const (
	// stalePatience is how long visitors wait for the store, if there is a stale link to fall back on.
	stalePatience = 250 * time.Millisecond
	// reloadPause follows a reload that has failed.
	reloadPause = time.Second
)

// A reload reads a link whose stale entry stays in the cache meanwhile.
type reload struct {
	began time.Time
	done  chan struct{}
	// fresh is set before done closes, unless the store has failed.
	fresh *cached
}

// mayBeStale leaves out a link with MAXVISITS, which may have been used up through another server.
func (c *cache) mayBeStale(entry *cached, now time.Time) bool {
	return entry.maxVisits == 0 && now.Sub(entry.readAt) < c.staleFor
}

// reloadOrKeep gives what the store has, or the entry if that does not answer soon.
func (c *cache) reloadOrKeep(key string, entry *cached) found {
	r := entry.reload.Load()
	if r == nil || r.hasFailed() && time.Since(r.began) > reloadPause {
		next := &reload{began: time.Now(), done: make(chan struct{})}
		if entry.reload.CompareAndSwap(r, next) {
			go c.runReload(key, entry, next)
		}
		r = entry.reload.Load()
	}
	select {
	case <-r.done:
	case <-time.After(stalePatience - time.Since(r.began)):
	}
	if r.isDone() && r.fresh != nil {
		return r.fresh.found
	}
	c.staleAnswers.Add(1)
	return entry.found
}

func (r *reload) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *reload) hasFailed() bool { return r.isDone() && r.fresh == nil }

func (c *cache) runReload(key string, entry *cached, r *reload) {
	defer close(r.done)
	fresh, err := c.read(context.Background(), key)
	if err != nil && !errors.Is(err, otter.ErrNotFound) {
		return
	}
	r.fresh = fresh
	c.replace(key, entry, fresh)
}

// replace does nothing if a change has dropped the old entry. A link that does not exist is not cached.
func (c *cache) replace(key string, old, fresh *cached) {
	c.links.ComputeIfPresent(key, func(current *cached) (*cached, otter.ComputeOp) {
		switch {
		case current != old:
			return nil, otter.CancelOp
		case fresh.exists():
			return fresh, otter.WriteOp
		}
		return nil, otter.InvalidateOp
	})
}
