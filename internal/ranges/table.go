// Package ranges is "reserve, then serve", for sequences and the counts of series.
//
// A record holds a high-water mark, and a counter in memory gives the values below it. The mark is raised
// before they run out. It comes down only when a server hands back values that it alone had.
package ranges

import (
	"context"
	"hash/maphash"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// maxLoaded bounds memory. Beyond it a sequence still works, with a commit for each INCR.
	maxLoaded = 150_000
	// visitedAtOnce bounds how long an INCR waits for a walk over the table.
	visitedAtOnce = 256
)

// A Table has the counters, by name. Its invariants are these.
//
//   - A published counter is below a durable high-water mark, so it gives values without a transaction.
//   - A transaction that must know or change a counter holds it. The published one then stands still, and the
//     transaction works on a copy, which the next transaction copies in turn. A commit publishes its copy, and
//     an abort throws it away. After an unknown outcome the counter is unloaded, and its values are skipped.
//   - A View pins the published Counter, so that all its reads are of one moment.
//   - A refill holds nothing. What it adds reaches the copies at once, and the published counter at its commit.
type Table struct {
	clock     *clock.Clock
	clockSkew clock.Time
	seed      maphash.Seed

	mu     sync.Mutex
	slots  map[uint64]*slot // by a hash of the name, so that a pipeline's lookups can overlap
	warmed int64            // keeps the compiler from dropping Warm's loads
	due    []string         // for a refill
	hasDue syncx.Signal
	// hasWaiter says that a counter has run out before its refill.
	hasWaiter syncx.Signal

	stalls  atomic.Uint64
	store   Store
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// NewTable returns an empty Table. clockSkew is how far apart the clocks that judge the counters' deadlines may be.
func NewTable(c *clock.Clock, clockSkew clock.Time) *Table {
	return &Table{
		clock: c, clockSkew: clockSkew, seed: maphash.MakeSeed(),
		slots: map[uint64]*slot{}, hasDue: syncx.NewSignal(), hasWaiter: syncx.NewSignal(),
	}
}

type slot struct {
	name      string
	holds     []*Counter // the copies, in the order of their transactions
	pins      int32
	isDue     bool
	published Counter
	hash      uint64
	refill    *Extension    // until its commit
	released  chan struct{} // closed when a hold or a refill ends, if anyone waits for that
}

// find returns a name's slot, or nil. It needs mu.
func (t *Table) find(name []byte) *slot {
	if s := t.slots[maphash.Bytes(t.seed, name)]; s != nil && s.name == string(name) {
		return s
	}
	return nil
}

// Warm takes each step of a lookup for all of a pipeline's keys before the next, so that their cache misses overlap.
// It reports whether all seem to be loaded.
func (t *Table) Warm(requests [][][]byte) (areLoaded bool) {
	var hashes [engine.WarmBatch]uint64
	for i, words := range requests {
		hashes[i] = maphash.Bytes(t.seed, words[min(1, len(words)-1)])
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	found := make([]*slot, 0, engine.WarmBatch)
	for _, hash := range hashes[:len(requests)] {
		if s := t.slots[hash]; s != nil {
			found = append(found, s)
		}
	}
	for _, s := range found {
		t.warmed += int64(len(s.name)) + s.published.Last + int64(s.published.lowWater)
	}
	for _, s := range found {
		if s.name != "" {
			t.warmed += int64(s.name[0])
		}
	}
	return len(found) == len(requests)
}

// A Taken is the answer to a request for values from memory.
type Taken struct {
	Last, Step int64
	// Repeats is how many pipelined requests have their values too, besides the call's own.
	Repeats           int64
	IsTaken, isLoaded bool
}

func (t *Table) take(name []byte, steps uint64, now clock.Time) Taken {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.find(name)
	if s == nil {
		return Taken{}
	}
	c := &s.published
	// Near its deadline, another server may already have found the key expired.
	if !c.IsLoaded() || now >= c.Lease.Until || c.Deadline != 0 && now+t.clockSkew >= c.Deadline {
		return Taken{}
	}
	if len(s.holds) > 0 || s.pins > 0 || !c.take(steps) {
		return Taken{isLoaded: true}
	}
	if !s.isDue && (c.IsLow() || now >= c.Lease.RenewAt) {
		s.isDue, t.due = true, append(t.due, s.name)
		t.hasDue.Send()
	}
	return Taken{Last: c.Last, Step: c.Step, IsTaken: true, isLoaded: true}
}

// busy returns a channel that closes when a hold or a refill has ended, or nil if waiting would bring no values.
func (t *Table) busy(name []byte) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.find(name)
	if s == nil || len(s.holds) == 0 && !s.isDue || s.published.Cache == 1 {
		return nil
	}
	if s.isDue {
		t.hasWaiter.Send()
	}
	if s.released == nil {
		s.released = make(chan struct{})
	}
	return s.released
}

// release wakes those who wait for a slot, and removes the slot if nothing is left in it. It needs mu.
func (t *Table) release(s *slot) {
	if s.released != nil {
		close(s.released)
		s.released = nil
	}
	if !s.published.IsLoaded() && len(s.holds) == 0 && t.slots[s.hash] == s {
		delete(t.slots, s.hash)
	}
}

// Hold returns a transaction's copy of a counter.
// It is nil if the name has none, unless one may be added and there is room.
func (t *Table) Hold(tx *engine.Tx, name []byte, mayAdd bool) *Counter {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.find(name)
	if s == nil {
		hash := maphash.Bytes(t.seed, name)
		if !mayAdd || len(t.slots) >= maxLoaded || t.slots[hash] != nil {
			return nil
		}
		s = &slot{name: string(name), hash: hash}
		t.slots[hash] = s
	}
	held := new(s.published)
	if len(s.holds) > 0 {
		*held = *s.holds[len(s.holds)-1]
	} else if s.refill != nil {
		held.extend(s.refill)
	}
	s.holds = append(s.holds, held)
	tx.OnEnd(func(outcome engine.Outcome) { t.endHold(s, held, outcome) })
	return held
}

// Drop unloads a counter when the transaction commits, and returns it as it was.
func (t *Table) Drop(tx *engine.Tx, name []byte) (was Counter) {
	if c := t.Hold(tx, name, false); c != nil {
		was, *c = *c, Counter{}
	}
	return was
}

func (t *Table) endHold(s *slot, held *Counter, outcome engine.Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	place := slices.Index(s.holds, held)
	switch {
	case place < 0: // While the disk was stalled, a later transaction that wrote nothing has overtaken it.
		return
	case outcome == engine.Committed:
		s.published = *held
		clear(s.holds[:place+1])
		s.holds = s.holds[place+1:]
	case outcome == engine.Unknown:
		s.published = Counter{}
		fallthrough
	default:
		s.holds = slices.Delete(s.holds, place, place+1)
	}
	t.release(s)
}

// Pin returns the published Counter, which then stands still until the View has ended.
func (t *Table) Pin(tx *engine.Tx, name []byte) (published Counter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.find(name)
	if s == nil { // The hook still tells the engine that the View rests on memory.
		s = &slot{}
	}
	s.pins++
	tx.OnEnd(func(engine.Outcome) {
		t.mu.Lock()
		defer t.mu.Unlock()
		s.pins--
	})
	return s.published
}

// takeDue removes some names from the queue. The caller must then call endRefills.
func (t *Table) takeDue(most int) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	count := min(most, len(t.due))
	names, t.due = t.due[:count:count], t.due[count:]
	return names
}

// Refill extends a counter that no transaction holds, when tx commits.
// plan is called with the Table locked, and may return nil for no extension.
func (t *Table) Refill(tx *engine.Tx, name string, plan func(*Counter) *Extension) (isPlanned bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.find([]byte(name))
	if s == nil || len(s.holds) > 0 || s.refill != nil {
		return false
	}
	s.refill = plan(&s.published)
	if s.refill == nil {
		return false
	}
	tx.OnEnd(func(outcome engine.Outcome) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if outcome == engine.Committed {
			s.published.extend(s.refill)
		}
		s.refill = nil
	})
	return true
}

func (t *Table) endRefills(names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range names {
		if s := t.find([]byte(name)); s != nil {
			s.isDue = false
			t.release(s)
		}
	}
}

// Loaded visits the published counters. visit is called with the Table locked.
func (t *Table) Loaded(visit func(name string, c *Counter) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	visited := 0
	for _, s := range t.slots {
		if s.published.IsLoaded() && !visit(s.name, &s.published) {
			return
		}
		visited++
		if visited%visitedAtOnce == 0 {
			t.giveWay()
		}
	}
}

func (t *Table) giveWay() {
	t.mu.Unlock()
	defer t.mu.Lock()
	runtime.Gosched()
}

// Size counts the counters.
func (t *Table) Size() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.slots)
}
