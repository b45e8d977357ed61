package generator

import (
	"math/rand/v2"
	"sync/atomic"
)

// A spread chooses where a tick's sequence starts. Starting at 0 would put all
// of a quiet node's IDs in one shard of id % n.
//
// Where seq is the lowest field, a tick starts anywhere, and what does not fit
// runs on into the next tick. That skips only positions that nobody asked for in
// time: while demand fills the ticks, the head is never behind the clock.
type spread struct {
	// A start is below wide, or below narrow where running on would make callers wait.
	wide, narrow int64
	mayBorrow    bool
	// light is the most positions that a tick of light traffic takes.
	light int64
	// latest is the last start chosen. It only guides the next choice, so races do no harm.
	latest atomic.Int64
}

func (s *spread) start(config Config) {
	layout := config.Layout
	perTick := int64(layout.seq.size())
	s.narrow = min(perTick, max(16, min(perTick/64, 64)))
	s.wide = s.narrow
	if layout.seq.shift == 0 {
		s.wide = perTick
	}
	s.mayBorrow = toMicros(config.MaxAhead) >= layout.tickLength()
	s.light = max(1, perTick/32)
}

// within picks a position in the tick that begins at first.
func (s *spread) within(first, head position, isLastTick bool) position {
	limit := s.wide
	wasBusy := head-s.latest.Load() > s.light
	if isLastTick || wasBusy && !s.mayBorrow {
		limit = s.narrow
	}
	start := first + rand.Int64N(limit)
	s.latest.Store(start)
	return start
}
