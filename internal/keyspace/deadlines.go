package keyspace

import (
	"math"
	"sync"

	"github.com/tidwall/btree"

	"github.com/nextid-project/nextid/internal/syncx"
)

// mostDeadlines bounds the memory that deadlines take.
const mostDeadlines = 1 << 17

const forever = Time(math.MaxInt64)

// deadlines are the earliest Ends of the keys, in order. Those that do not fit are found again by reading all the keys.
type deadlines struct {
	mu   sync.Mutex
	tree *btree.BTreeG[deadline]
	// recountAt is no later than any End that the tree lacks.
	recountAt Time
	wakeAt    Time // the sweeper's, as last told
	sooner    syncx.Signal
}

type deadline struct {
	at   Time
	name string
}

func (d deadline) isBefore(other deadline) bool {
	return d.at < other.at || d.at == other.at && d.name < other.name
}

func (d *deadlines) init() {
	d.tree = btree.NewBTreeGOptions(deadline.isBefore, btree.Options{NoLocks: true})
	d.recountAt, d.wakeAt, d.sooner = forever, forever, syncx.NewSignal()
}

func (d *deadlines) replace(name string, old, current Time) {
	if old == current {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if old != Never {
		d.tree.Delete(deadline{old, name})
	}
	if current == Never || current >= d.recountAt && d.tree.Len() == mostDeadlines {
		return
	}
	d.tree.Set(deadline{current, name})
	if d.tree.Len() > mostDeadlines {
		latest, _ := d.tree.PopMax()
		d.recountAt = min(d.recountAt, latest.at)
	}
	d.wakeBy(current)
}

func (d *deadlines) wakeBy(at Time) {
	if at < d.wakeAt {
		d.wakeAt = at
		d.sooner.Send()
	}
}

// recountBy asks for a reading of all the keys.
func (d *deadlines) recountBy(at Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recountAt = min(d.recountAt, at)
	d.wakeBy(at)
}

// takeRecount reports whether a reading of all the keys is due, which the caller must then make.
func (d *deadlines) takeRecount(now Time) (isDue bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	isDue = d.recountAt < now
	if isDue {
		d.recountAt = forever
	}
	return isDue
}

// takeDue removes up to so many names whose Ends have passed.
func (d *deadlines) takeDue(now Time, most int) (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for first, ok := d.tree.Min(); ok && first.at < now && len(names) < most; first, ok = d.tree.Min() {
		d.tree.PopMin()
		names = append(names, first.name)
	}
	return names
}

// next is when there will be work. Any that comes before then is signalled.
func (d *deadlines) next() Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wakeAt = d.recountAt
	if first, ok := d.tree.Min(); ok {
		d.wakeAt = min(d.wakeAt, first.at)
	}
	return d.wakeAt
}
