package sequence

import "github.com/nextid-project/nextid/internal/keyspace"

const (
	// A range lasts about this many milliseconds at the recent rate, and the next is fetched when half is left.
	rangeLife     = 30_000
	smallestRange = 32
	largestRange  = 1 << 40
	// A burst says little about the rate, so ranges grow by no more than this at a time.
	growthLimit = 8
	// A range is at most this fraction of the values left, so that a crash cannot use a short sequence up.
	crashesToExhaust = 100
	// A counter that holds this many times what it used in a period is better unloaded, unless a crash would skip few values anyway.
	idleFactor = 16
	smallGap   = 1024
)

// A counter gives the values between a sequence's Last and its durable Mark. The zero counter is not loaded.
type counter struct {
	State
	deadline    keyspace.Time
	incarnation int64
	lease       lease

	lowWater  uint64 // a refill is due when Last is within this of the Mark
	rangeSize uint64
	sizedAt   keyspace.Time
	sizedFrom int64 // Last, then
	checked   int64 // Last, when isIdle was last asked
	isYoung   bool
}

// A lease is the time for which a counter may serve without a look at its record.
type lease struct{ renewAt, until keyspace.Time }

func newCounter(state State) counter {
	return counter{State: state, sizedFrom: state.Last, checked: state.Last, isYoung: true}
}

func (c *counter) isLoaded() bool { return c.Step != 0 }

// take gives so many values, if they are reserved.
func (c *counter) take(steps uint64) bool {
	if c.Last == c.Mark && !c.Spare.isEmpty() {
		c.set(c.onSpare())
	}
	last, ok := c.stepped(steps, c.Mark)
	if ok {
		c.Last = last
	}
	return ok
}

func (c *counter) isLow() bool { return uint64(c.Mark)-uint64(c.Last) < c.lowWater }

func (c *counter) set(state State) {
	c.State, c.lowWater = state, 0
	moreToReserve := uint64(state.Max)-uint64(state.Mark) >= uint64(state.Step)
	if moreToReserve && state.Spare.isEmpty() {
		c.lowWater = min(c.rangeSize/2, (1<<63)/uint64(state.Step)) * uint64(state.Step)
	}
}

// An extension is what a refill gives a counter.
type extension struct {
	added Span
	lease lease
}

func (c *counter) extend(by *extension) {
	c.set(c.With(by.added))
	c.lease = by.lease
}

// nextRange is how many values to reserve beyond a state's Last.
func (c *counter) nextRange(state State, now keyspace.Time) uint64 {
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
func (c *counter) isIdle() bool {
	used, wasYoung := (uint64(c.Last)-uint64(c.checked))/uint64(c.Step), c.isYoung
	c.checked, c.isYoung = c.Last, false
	return !wasYoung && (used == 0 || c.Cache == 0 && c.Reserved() > max(smallGap, used*idleFactor))
}
