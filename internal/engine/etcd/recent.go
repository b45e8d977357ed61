package etcd

import (
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/engine"
)

// A batch on a hot key need not read what the last batch has just written. It assumes that those entries
// are unchanged, which is safe only if its one commit compares them all. Otherwise it reads, and runs again.

const (
	recentLife = 100 * time.Millisecond
	// Commits that follow with no read between them leave other servers no room, so there are only so many in a row.
	longestStreak = 16
	// contentionLife is how long a writer assumes nothing after a conflict.
	contentionLife = time.Second
	// guardCompares is more than a Guard gives.
	guardCompares = 8
)

// recentWrites are the last batch's entries. Only the writer's goroutine uses them.
type recentWrites struct {
	entries             map[string]engine.Entry
	writtenAt, lostRace time.Time
	streak              int
}

// take returns the entries that the next batch may assume.
func (w *recentWrites) take(now time.Time) map[string]engine.Entry {
	entries := w.entries
	w.entries = nil
	if w.streak >= longestStreak || now.Sub(w.writtenAt) > recentLife || now.Sub(w.lostRace) < contentionLife {
		return nil
	}
	return entries
}

// note follows a batch's commit, which has left its writes in the reader.
func (w *recentWrites) note(r *reader) {
	w.entries, w.writtenAt = r.entries, time.Now()
	if r.hasAssumed {
		w.streak++
	} else {
		w.streak = 0
	}
}

// comparesAll reports whether a batch's commit would check all that its reader has assumed.
func (e *Engine) comparesAll(b *batch, r *reader) bool {
	if b.missed || r.revision != 0 || b.writes.Len() == 0 || len(b.reads)+guardCompares > maxOperations {
		return false
	}
	for key := range r.entries {
		if _, isCompared := b.reads[key]; !isCompared {
			return false
		}
	}
	return len(e.plan(&b.changeSet)) == 1
}

// guardOfCommit gives a commit the Guard's conditions, if no read has checked them.
func (r *reader) guardOfCommit() ([]clientv3.Cmp, error) {
	switch {
	case !r.hasAssumed:
		return nil, nil
	case r.client.WentBack():
		return nil, errUntrusted
	}
	conditions, err := r.guard()
	return slices.Clone(conditions), err
}
