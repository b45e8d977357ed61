package job

import (
	"math"
	"slices"

	"github.com/nextid-project/nextid/internal/clock"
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
	if l.Count <= 1 || p.isBefore(l.Front) {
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

// due returns a time that is at or before that of the lane's first job.
func (l lane) due() clock.Time {
	if l.Count <= 0 {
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

func (q queue) size() (jobs int64) {
	for _, l := range q {
		jobs += l.Count
	}
	return jobs
}

func (q queue) isEmpty() bool {
	return !slices.ContainsFunc(q[:], func(l lane) bool { return l.Count != 0 })
}

func (q queue) lateness(now clock.Time) clock.Time { return max(0, now-q[waiting].due()) }
