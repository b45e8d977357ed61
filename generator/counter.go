package generator

import (
	"fmt"
	"time"
)

// A position is a tick and a sequence number in one integer: tick<<seqBits | seq.
// Each is handed out at most once, and that alone makes IDs unique.
type position = int64

// closed is the head of a Generator that has been closed.
const closed position = -1

const longestRollbackWait = 100 * millisecond

// A run is the positions from start up to, but not including, end.
type run struct{ start, end position }

// A delay says when to try again: after a pause, or when a channel closes.
type delay struct {
	pause time.Duration
	until <-chan struct{}
}

// reserve takes between atLeast and atMost positions from the head. When that
// needs waiting, it returns ErrWouldWait and the delay.
func (g *Generator) reserve(now reading, behind micros, atLeast, atMost int64) (run, delay, error) {
	if g.refuseRollback && behind >= millisecond {
		if behind > longestRollbackWait {
			return run{}, delay{}, g.rollbackError(behind)
		}
		return run{}, delay{pause: behind.duration()}, ErrWouldWait
	}
	tick := g.layout.tickAt(now.wall)
	if tick >= g.ticks {
		return run{}, delay{}, g.exhaustedError()
	}
	g.clock.accept(now.wall)

	for {
		head := g.head.Load()
		if head == closed {
			return run{}, delay{}, ErrClosed
		}
		start := head
		if head < g.firstOf(tick) || head == g.firstHead {
			fresh := max(tick, g.tickOf(head))
			start = g.spread.within(g.firstOf(fresh), head, fresh+1 == g.ticks)
		}
		room, wait, err := g.roomAfter(head, start, atLeast, now)
		if err != nil {
			return run{}, wait, err
		}
		taken := run{start, start + min(room, atMost)}
		if g.head.CompareAndSwap(head, taken.end) {
			g.ceiling.noteUse(g.tickOf(taken.end))
			return taken, delay{}, nil
		}
	}
}

// roomAfter counts the positions from start on that may be issued now, if there are enough.
func (g *Generator) roomAfter(head, start position, needed int64, now reading) (int64, delay, error) {
	if g.firstOf(g.ticks)-start < needed {
		return 0, delay{}, g.exhaustedError()
	}
	lastTick := g.tickOf(start + needed - 1)

	limit := g.borrowing.advance(now, g.timeBefore(head))
	if early := g.layout.startOf(lastTick) - limit; early > 0 {
		return 0, delay{pause: early.duration()}, ErrWouldWait
	}
	ceiling := g.ceiling.state.Load()
	if lastTick >= ceiling.tick {
		if ceiling.err != nil {
			return 0, delay{}, ceiling.err
		}
		g.ceiling.hurry()
		return 0, delay{until: ceiling.replaced}, ErrWouldWait
	}
	return g.firstOf(min(g.layout.tickAt(limit)+1, ceiling.tick)) - start, delay{}, nil
}

func (g *Generator) firstOf(tick uint64) position { return position(tick << g.layout.seq.bits) }
func (g *Generator) tickOf(p position) uint64     { return uint64(p) >> g.layout.seq.bits }

// timeBefore is the time in the last ID below a head.
func (g *Generator) timeBefore(head position) micros { return g.layout.startOf(g.tickOf(head - 1)) }

// spell writes the IDs of the positions from start on.
func (g *Generator) spell(ids []int64, start position) {
	tick, seq := g.layout.time, g.layout.seq
	for i := range ids {
		p := uint64(start) + uint64(i)
		ids[i] = int64(tick.put(p>>seq.bits) | seq.put(p&(seq.size()-1)) | g.nodeBits)
	}
}

func (g *Generator) rollbackError(behind micros) error {
	return fmt.Errorf("%w, and is still %v behind", ErrClock, behind.duration().Round(time.Millisecond))
}

func (g *Generator) exhaustedError() error {
	return fmt.Errorf("%w: it ends at %s", ErrExhausted, formatTime(g.layout.End()))
}
