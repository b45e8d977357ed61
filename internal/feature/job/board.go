package job

import (
	"fmt"
	"math"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store"
)

const (
	forever = clock.Time(math.MaxInt64 / 2)
	// stepWrites is room for one job's step, and for the tidying that follows the last.
	stepWrites = 20
)

// What a job is charged in etcd besides the user's bytes.
const (
	jobOverhead     = 1000
	attemptOverhead = 150
	parentOverhead  = 200
)

// A board is the jobs and their indexes, within a Tx.
type board struct {
	*ledger.Tx
	jobs *Jobs
}

type totals struct {
	Token     int64 `json:"token"`
	Queues    int   `json:"queues"`
	Schedules int   `json:"schedules"`
}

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
	if l.Count++; l.Count == 1 || p.isBefore(l.Front) {
		l.Front, l.IsExact = p, true
	}
}

func (l *lane) leave(p place) {
	if l.Count--; l.Count == 0 {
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

func (b board) changeTotals(change func(*totals)) totals {
	t, _ := ledger.Load[totals](b.Tx, totalsKey)
	change(&t)
	b.Put(totalsKey, store.Encode(t))
	return t
}

func (b board) queue(name string) queue {
	q, _ := ledger.Load[queue](b.Tx, queuePrefix+name)
	return q
}

func (b board) changeQueue(name string, change func(*queue)) {
	old := b.queue(name)
	q := old
	switch change(&q); {
	case q == old:
	case q == queue{}:
		b.Delete(queuePrefix + name)
		b.changeTotals(func(t *totals) { t.Queues-- })
	case old == queue{} && b.changeTotals(func(t *totals) { t.Queues++ }).Queues > mostQueues:
		b.Fail(command.Errorf("there may be at most %d queues with jobs in them", mostQueues))
	default:
		b.Put(queuePrefix+name, store.Encode(q))
	}
}

func (b board) job(id int64) *job {
	j, _ := ledger.Load[job](b.Tx, jobKey(id))
	j.id = id
	return &j
}

// jobAt fails if the index and the job disagree.
func (b board) jobAt(s state, p place) *job {
	j := b.job(p.ID)
	if !j.exists() || j.State != s || j.At != p.At {
		b.Fail(fmt.Errorf("the record of job %d is damaged", p.ID))
	}
	return j
}

func (b board) fetchJobs(ids []int64) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = jobKey(id)
	}
	b.Fetch(keys...)
}

func (j *job) place() place { return place{j.At, j.id} }

func (b board) save(j *job) { b.Put(jobKey(j.id), store.Encode(j)) }

func (b board) charge(j *job, bytes int) {
	j.Charged += bytes
	b.Charge(0, bytes)
}

// insert saves a new job.
func (b board) insert(j *job) {
	b.changeQueue(j.Queue, func(q *queue) { q[j.State].enter(j.place()) })
	b.Put(indexKey(j.Queue, j.State, j.place()), nil)
	b.Charge(1, 0)
	b.save(j)
}

// move saves a job in another state or place.
func (b board) move(j *job, to state, at clock.Time) {
	b.Delete(indexKey(j.Queue, j.State, j.place()))
	b.changeQueue(j.Queue, func(q *queue) {
		q[j.State].leave(j.place())
		j.State, j.At = to, at
		q[to].enter(j.place())
	})
	b.Put(indexKey(j.Queue, to, j.place()), nil)
	b.save(j)
}

// remove takes a job that has no blocked child.
func (b board) remove(j *job) {
	if j.State == blocked {
		b.dropEdges(j, waits, holds)
	}
	b.changeQueue(j.Queue, func(q *queue) { q[j.State].leave(j.place()) })
	b.Delete(indexKey(j.Queue, j.State, j.place()))
	b.Delete(jobKey(j.id))
	b.Delete(payloadPrefix + hexOf(j.id))
	if j.HasResult {
		b.Delete(resultPrefix + hexOf(j.id))
	}
	if j.Parents > 0 {
		b.Delete(parentsPrefix + hexOf(j.id))
	}
	if j.Unique != nil {
		b.Delete(uniqueKey(j.Queue, j.Unique))
	}
	b.Charge(-1, -j.Charged)
}

// places returns the first in a lane from one place on, up to a time.
// etcd counts a whole range whatever the limit, so the range starts small and grows.
func (b board) places(name string, s state, from place, before clock.Time, limit int) (found []place) {
	for width := clock.Time(2048); len(found) < limit && from.At < before; width = min(width, forever/64) * 64 {
		to := place{At: from.At + min(width, before-from.At)}
		for _, entry := range b.Scan(store.Range{From: indexKey(name, s, from), To: indexKey(name, s, to)}, limit-len(found)) {
			found = append(found, placeIn(entry.Key))
		}
		from = to
	}
	return found
}

// findFront moves a lane's front up to its first job, but looks no further than a time.
func (b board) findFront(name string, s state, before clock.Time) {
	b.changeQueue(name, func(q *queue) {
		l := &q[s]
		if l.IsExact || l.due() >= before {
			return
		}
		first := b.places(name, s, l.Front, before, 1)
		if l.Front, l.IsExact = (place{At: before}), len(first) > 0; l.IsExact {
			l.Front = first[0]
		}
	})
}
