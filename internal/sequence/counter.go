package sequence

import (
	"sync"
	"time"
)

const (
	// A range lasts about this long at the recent rate, and the next is fetched when half is left.
	rangeLife     = 30 * time.Second
	smallestRange = 32
	largestRange  = 1 << 40
	// A burst says little about the rate, so ranges grow by no more than this at a time.
	growthLimit = 8
	// A range is at most this fraction of the values left, so that a crash cannot use a short sequence up.
	crashesToExhaust = 100
	// A counter that holds this many times what it used in a period is better unloaded.
	idleFactor = 16
)

// A Counter gives the values between a sequence's Last and its durable Mark.
//
// Whoever must know or change Last exactly freezes the counter first, and thaws
// it once the outcome of their commit is known.
type Counter struct {
	mu      sync.Mutex
	state   State
	frozen  bool
	dropped bool
	onDrop  func()
	changed chan struct{} // closed at the next change, if anyone waits for one

	refilling bool
	lowWater  uint64 // a refill is due when Last is within this of the Mark
	rangeSize uint64
	sizedAt   time.Time
	sizedFrom int64 // Last, then
	checked   int64 // Last, when IsIdle was last asked
	young     bool
}

// NewCounter returns a frozen Counter.
func NewCounter(state State, onDrop func()) *Counter {
	return &Counter{state: state, frozen: true, onDrop: onDrop, sizedFrom: state.Last, checked: state.Last, young: true}
}

// Taken is what Take gave.
type Taken struct {
	Last, Step int64
	// Refill means that the caller must start one, and then call Refilled.
	Refill bool
}

// Take gives so many values, if they are reserved and the counter is not frozen.
func (c *Counter) Take(steps uint64) (Taken, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state.Last == c.state.Mark && !c.frozen && !c.state.Spare.isEmpty() {
		c.set(c.state.onSpare())
	}
	last, ok := c.state.stepped(steps, c.state.Mark)
	if !ok || c.frozen {
		return Taken{}, false
	}
	refill := uint64(c.state.Mark)-uint64(last) < c.lowWater && !c.refilling
	c.state.Last, c.refilling = last, c.refilling || refill
	return Taken{last, c.state.Step, refill}, true
}

// Busy returns a channel that closes when a freeze or a refill has ended, or nil if there is neither.
func (c *Counter) Busy() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropped || !c.frozen && !c.refilling {
		return nil
	}
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.changed
}

// State is the sequence as the counter has it.
func (c *Counter) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

func (c *Counter) change(apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	apply()
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// Freeze stops Take, and returns the State.
func (c *Counter) Freeze() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frozen = true
	return c.state
}

// Thaw undoes Freeze.
func (c *Counter) Thaw() { c.change(func() { c.frozen = c.dropped }) }

// Refilled ends a refill, whether or not it worked.
func (c *Counter) Refilled() { c.change(func() { c.refilling = false }) }

// Show gives a frozen counter a state that is now durable.
func (c *Counter) Show(state State) { c.change(func() { c.set(state) }) }

// Extend gives the counter more values, which are now reserved.
func (c *Counter) Extend(span Span) { c.change(func() { c.set(c.state.With(span)) }) }

func (c *Counter) set(state State) {
	c.state, c.lowWater = state, 0
	if moreToReserve := uint64(state.Max)-uint64(state.Mark) >= uint64(state.Step); moreToReserve && state.Spare.isEmpty() {
		c.lowWater = min(c.rangeSize/2, (1<<63)/uint64(state.Step)) * uint64(state.Step)
	}
}

// NextRange is how many values to reserve beyond a state's Last. A nil Counter wants none.
func (c *Counter) NextRange(state State, now time.Time) uint64 {
	if c == nil {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case state.Cache > 0:
		c.rangeSize = uint64(state.Cache) - 1
	case c.sizedAt.IsZero():
		c.rangeSize = smallestRange
	default:
		// Beyond one range, the values passed are a jump, by SET or over those of other servers.
		used := float64(min(uint64(max(state.Last, c.sizedFrom)-c.sizedFrom)/uint64(state.Step), c.rangeSize+1))
		atThisRate := used * float64(rangeLife) / float64(max(1, now.Sub(c.sizedAt)))
		c.rangeSize = uint64(max(smallestRange, min(atThisRate, growthLimit*float64(c.rangeSize), largestRange)))
	}
	if state.Cache == 0 {
		c.rangeSize = min(c.rangeSize, state.Left()/crashesToExhaust)
	}
	c.sizedAt, c.sizedFrom = now, state.Last
	return c.rangeSize
}

// IsIdle reports whether the counter has used little of its range since it was last asked.
func (c *Counter) IsIdle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	used, young := (uint64(c.state.Last)-uint64(c.checked))/uint64(c.state.Step), c.young
	c.checked, c.young = c.state.Last, false
	return !young && (used == 0 || c.state.Cache == 0 && used < c.state.Reserved()/idleFactor)
}

// Persist has nothing to do: the key's record is all that is stored.
func (*Counter) Persist() error { return nil }

// Drop ends the counter, once its key is gone or its range handed back.
func (c *Counter) Drop() {
	c.change(func() {
		if !c.dropped {
			c.frozen, c.dropped = true, true
			c.onDrop()
		}
	})
}
