package ranges

import "github.com/nextid-project/nextid/internal/clock"

const (
	// A range lasts about this many milliseconds at the recent rate, and the next is fetched when half is left.
	rangeLife     = 30_000
	smallestRange = 32
	largestRange  = 1 << 40
	// A burst says little about the rate, so ranges grow by no more than this at a time.
	growthLimit = 8
	// A range is at most this fraction of the values left, so that a crash cannot use a short sequence up.
	crashesToExhaust = 100
	// A counter that holds this many times what it used in a period is better unloaded,
	// unless a crash would skip no more than smallGap values anyway.
	idleFactor = 16
	smallGap   = 1024
)

// A Counter gives the values between a sequence's Last and its durable Mark. The zero counter is not loaded.
type Counter struct {
	State
	// Deadline is when the sequence expires, or 0.
	Deadline clock.Time
	// Incarnation is for the Counter's user to tell whether it is still that of a record.
	Incarnation int64
	Lease       Lease

	lowWater  uint64 // a refill is due when Last is within this of the Mark
	rangeSize uint64
	sizedAt   clock.Time
	sizedFrom int64 // Last, at sizedAt
	checked   int64 // Last, when isIdle was last asked
	isYoung   bool
}

// A Lease is the time for which a counter may serve without a look at its record.
type Lease struct{ RenewAt, Until clock.Time }

func newCounter(state State) Counter {
	return Counter{State: state, sizedFrom: state.Last, checked: state.Last, isYoung: true}
}

// IsLoaded reports whether the Counter has a range, even an empty one.
func (c *Counter) IsLoaded() bool { return c.Step != 0 }

// take gives so many values, if they are reserved.
func (c *Counter) take(steps uint64) bool {
	if c.Last == c.Mark && !c.Spare.isEmpty() {
		c.set(c.onSpare())
	}
	last, ok := c.stepped(steps, c.Mark)
	if ok {
		c.Last = last
	}
	return ok
}

// IsLow reports whether a refill is due.
func (c *Counter) IsLow() bool { return uint64(c.Mark)-uint64(c.Last) < c.lowWater }

func (c *Counter) set(state State) {
	c.State, c.lowWater = state, 0
	moreToReserve := uint64(state.Max)-uint64(state.Mark) >= uint64(state.Step)
	if moreToReserve && state.Spare.isEmpty() {
		c.lowWater = min(c.rangeSize/2, (1<<63)/uint64(state.Step)) * uint64(state.Step)
	}
}

// An Extension is what a refill gives a counter.
type Extension struct {
	Added Span
	Lease Lease
}

func (c *Counter) extend(by *Extension) {
	c.set(c.with(by.Added))
	c.Lease = by.Lease
}

// Give takes so many values, of which the result's Own.Last is the last. The caller must store its Stored, if that
// has changed. Unless isCurrent, the Counter starts afresh from the stored state.
// A nil Counter reserves no more than it gives.
func (c *Counter) Give(steps uint64, stored State, isCurrent bool, now clock.Time) (Share, error) {
	if c == nil {
		return newShare(stored).advance(steps, func(State) uint64 { return 0 })
	}
	if !isCurrent {
		*c = newCounter(stored)
	}
	after, err := Share{stored, c.State}.advance(steps, func(next State) uint64 { return c.nextRange(next, now) })
	if err == nil {
		c.set(after.Own)
	}
	return after, err
}

// TopUp reserves the next range, if the Counter is low. It returns the state to store, and what an Extension is to add.
func (c *Counter) TopUp(stored State, now clock.Time) (State, Span) {
	if !c.IsLow() {
		return stored, Span{}
	}
	return Share{stored, c.State}.refill(c.nextRange(c.State, now))
}

// HandBack is the state to store if the Counter gives its range up.
func (c *Counter) HandBack(stored State) State { return Share{stored, c.State}.handBack() }

// nextRange is how many values to reserve beyond a state's Last.
func (c *Counter) nextRange(state State, now clock.Time) uint64 {
	switch {
	case state.Cache > 0:
		c.rangeSize = uint64(state.Cache) - 1
	case c.sizedAt == 0:
		c.rangeSize = smallestRange
	default:
		// Beyond one range, the values passed are a jump, by SET or over those of other servers.
		used := float64(min(uint64(max(state.Last, c.sizedFrom)-c.sizedFrom)/uint64(state.Step), c.rangeSize+1))
		atThisRate := used * rangeLife / float64(max(1, now-c.sizedAt))
		c.rangeSize = uint64(max(smallestRange, min(atThisRate, growthLimit*float64(c.rangeSize), largestRange)))
	}
	if state.Cache == 0 {
		c.rangeSize = min(c.rangeSize, state.Left()/crashesToExhaust)
	}
	c.sizedAt, c.sizedFrom = now, state.Last
	return c.rangeSize
}

// isIdle reports whether the counter has used little of its range since it was last asked.
func (c *Counter) isIdle() bool {
	used, wasYoung := (uint64(c.Last)-uint64(c.checked))/uint64(c.Step), c.isYoung
	c.checked, c.isYoung = c.Last, false
	return !wasYoung && (used == 0 || c.Cache == 0 && c.Reserved() > max(smallGap, used*idleFactor))
}
