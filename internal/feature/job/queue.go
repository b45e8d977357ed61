package job

import (
	"math"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

const forever = clock.Time(math.MaxInt64 / 2)

// A queue exists while it has jobs.
type queue [states]lane

// A lane is a queue's jobs in one state.
type lane struct {
	Count int64 `json:"count,omitempty"`
	// Front is at or before the first job. Scans start there, and so never meet the entries that have been deleted.
	Front   place `json:"front,omitzero"`
	IsExact bool  `json:"exact,omitempty"`
}

func (l *lane) enter(p place) {
	l.Count++
	if l.Count == 1 || p.isBefore(l.Front) {
		l.Front, l.IsExact = p, true
	}
}

func (l *lane) leave(p place) {
	l.Count--
	if l.Count == 0 {
		*l = lane{}
	} else if p == l.Front {
		l.IsExact = false
	}
}

// due is a time before which no job of the lane is.
func (l lane) due() clock.Time {
	if l.Count == 0 {
		return forever
	}
	return l.Front.At
}

// plus adds up two queues, as far as counts and lateness go.
func (q queue) plus(other queue) queue {
	for s := range q {
		q[s] = lane{Count: q[s].Count + other[s].Count, Front: place{At: min(q[s].due(), other[s].due())}}
	}
	return q
}

func (q queue) lateness(now clock.Time) clock.Time { return max(0, now-q[waiting].due()) }

func (tx *jobTx) queue(name string) queue {
	if name != tx.lastName {
		q, err := decodeQueue(tx.Get(queuePrefix + name))
		tx.Fail(err)
		tx.lastName, tx.lastQueue = name, q
	}
	return tx.lastQueue
}

func (tx *jobTx) changeQueue(name string, change func(*queue)) queue {
	old := tx.queue(name)
	q := old
	change(&q)
	tx.lastName, tx.lastQueue = name, q
	switch q {
	case old:
		return q
	case queue{}:
		tx.Delete(queuePrefix + name)
		tx.changeTotals(func(t *totals) { t.Queues-- })
		return q
	}
	tx.Put(queuePrefix+name, q.encode())
	if old == (queue{}) {
		count := tx.changeTotals(func(t *totals) { t.Queues++ }).Queues
		if count > mostQueues {
			tx.Fail(command.Errorf("there may be at most %d queues with jobs in them", mostQueues))
		}
	}
	return q
}

// places returns the first in a lane from one place on, up to a time.
// etcd counts a whole range whatever the limit, so the range starts small and grows.
func (tx *jobTx) places(name string, s state, from place, before clock.Time, limit int) (found []place) {
	for width := clock.Time(2048); len(found) < limit && from.At < before; width = min(width, forever/64) * 64 {
		to := place{At: from.At + min(width, before-from.At)}
		for _, entry := range tx.Scan(engine.Range{From: indexKey(name, s, from), To: indexKey(name, s, to)}, limit-len(found)) {
			found = append(found, placeIn(entry.Key))
		}
		from = to
	}
	return found
}

// findFront moves a lane's front up to its first job, but looks no further than a time. It returns the lane.
func (tx *jobTx) findFront(name string, s state, before clock.Time) lane {
	q := tx.changeQueue(name, func(q *queue) {
		l := &q[s]
		if l.IsExact || l.due() >= before {
			return
		}
		first := tx.places(name, s, l.Front, before, 1)
		l.Front, l.IsExact = place{At: before}, len(first) > 0
		if l.IsExact {
			l.Front = first[0]
		}
	})
	return q[s]
}
