package job

import (
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
)

const (
	// lookAhead is how far a claim looks for the job after its own.
	lookAhead clock.Time = 1000
	// maintainedAtOnce is more than fit in one commit of etcd.
	maintainedAtOnce = 32
)

// inRecords is the Index for an engine that runs a collection's changes one at a time. Its invariants are these.
//
//   - A queue's record counts its entries in the index, and exists only while there are any.
//   - Each attempt takes its token from one counter, which only rises.
type inRecords struct{}

type totals struct {
	Token     int64 `json:"token"`
	Queues    int64 `json:"queues"`
	Schedules int64 `json:"schedules"`
	Pauses    int64 `json:"pauses,omitempty"`
}

func (tx *jobTx) changeTotals(change func(*totals)) (t totals) {
	in, out := collection.Decoder(tx.Get(totalsKey).Value), collection.Encoder(64)
	t.layout(&in)
	if !in.Matched() {
		t, _ = collection.Load[totals](tx.Tx, totalsKey)
	}
	change(&t)
	t.layout(&out)
	tx.Put(totalsKey, out.Bytes())
	return t
}

func (inRecords) nextToken(tx *jobTx, _ *job) int64 {
	return tx.changeTotals(func(t *totals) { t.Token++ }).Token
}

func (inRecords) addSchedules(tx *jobTx, more int64) int64 {
	return tx.changeTotals(func(t *totals) { t.Schedules += more }).Schedules
}

func (inRecords) addPauses(tx *jobTx, more int64) int64 {
	return tx.changeTotals(func(t *totals) { t.Pauses = max(0, t.Pauses+more) }).Pauses
}

func (inRecords) queues(tx *jobTx) map[string]queue { return tx.scanQueues(queuePrefix) }

func (inRecords) queue(tx *jobTx, name string) queue {
	if name != tx.lastName {
		q, err := decodeQueue(tx.Get(queuePrefix + name))
		tx.Fail(err)
		tx.lastName, tx.lastQueue = name, q
	}
	return tx.lastQueue
}

func (x inRecords) count(tx *jobTx, name string, change func(*queue)) {
	old := x.queue(tx, name)
	q := old
	change(&q)
	tx.lastName, tx.lastQueue = name, q
	switch q {
	case old:
		return
	case queue{}:
		tx.Delete(queuePrefix + name)
		tx.changeTotals(func(t *totals) { t.Queues-- })
		return
	}
	tx.Put(queuePrefix+name, q.encode())
	if old == (queue{}) {
		count := tx.changeTotals(func(t *totals) { t.Queues++ }).Queues
		if count > mostQueues {
			tx.Fail(errTooManyQueues)
		}
	}
}

func (x inRecords) firstDue(tx *jobTx, name string) (candidate, bool) {
	first, found := tx.firstDueWithPriority(name)
	if found || !x.mayHaveDue(tx, name) {
		return first, found
	}
	return candidate{place: x.queue(tx, name)[waiting].Front}, true
}

func (x inRecords) mayHaveDue(tx *jobTx, name string) bool {
	return x.findFront(tx, name, waiting, tx.Now()+lookAhead).due() <= tx.Now()
}

func (x inRecords) due(tx *jobTx, name string, s state) []place {
	l := x.queue(tx, name)[s]
	if l.due() > tx.Now() {
		return nil
	}
	return tx.places(name, s, l.Front, tx.Now()+1, maintainedAtOnce)
}

func (x inRecords) maintained(tx *jobTx, name string) {
	for _, s := range []state{waiting, running, done, cancelled} {
		if x.queue(tx, name)[s].due() <= tx.Now() {
			x.findFront(tx, name, s, forever)
		}
	}
}

func (x inRecords) list(tx *jobTx, name string, s state, from place, limit int) []place {
	if l := x.queue(tx, name)[s]; from.At < l.due() || from.isBefore(l.Front) {
		from = place{l.due(), l.Front.ID}
	}
	return tx.places(name, s, from, forever, limit)
}

// places is scanLane for etcd, which counts a whole range whatever the limit. So the range starts small and grows.
func (tx *jobTx) places(name string, s state, from place, before clock.Time, limit int) (found []place) {
	for width := clock.Time(2048); len(found) < limit && from.At < before; width = min(width, forever/64) * 64 {
		to := from.At + min(width, before-from.At)
		found, from = append(found, tx.scanLane(name, s, from, to, limit-len(found))...), place{At: to}
	}
	return found
}

// findFront is seekFront for one of a queue's own lanes, which it returns.
func (x inRecords) findFront(tx *jobTx, name string, s state, before clock.Time) lane {
	x.count(tx, name, func(q *queue) { tx.seekFront(&q[s], name, s, before) })
	return x.queue(tx, name)[s]
}

// seekFront moves a lane's front up to its first job, but looks no further than a time.
func (tx *jobTx) seekFront(l *lane, name string, s state, before clock.Time) {
	if l.IsExact || l.due() >= before {
		return
	}
	first := tx.places(name, s, l.Front, before, 1)
	l.Front, l.IsExact = place{At: before}, len(first) > 0
	if l.IsExact {
		l.Front = first[0]
	}
}
