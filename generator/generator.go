package generator

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A Generator issues IDs for one node. It is safe for concurrent use.
type Generator struct {
	layout         Layout
	ticks          uint64 // the usable ticks
	nodeBits       uint64
	firstHead      position // the head before any ID is issued
	longestRun     int64
	refuseRollback bool
	log            *slog.Logger
	lanes          []Lane
	turn           chan struct{} // held by the first of the callers that wait
	close          func() error

	clock     clock
	head      atomic.Int64 // the lowest position not handed out; it only rises
	borrowing horizon
	spread    spread
	_         cacheLinePad
	ceiling   ceiling
}

// New starts a Generator above the ceiling in the Store, and returns once a new
// ceiling is durable. The context bounds only that. Call [Generator.Close] when done.
func New(ctx context.Context, config Config) (*Generator, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	mark, err := config.Store.Load(ctx)
	if err != nil {
		return nil, fmt.Errorf("loading the time ceiling: %w", err)
	}
	if err := mark.check(config.Layout); err != nil {
		return nil, err
	}

	g := newGenerator(config)
	now, err := g.resume(mark, config)
	if err != nil {
		return nil, err
	}
	if err := g.ceiling.start(ctx, g, config, now); err != nil {
		return nil, fmt.Errorf("saving the time ceiling: %w", err)
	}
	return g, nil
}

func newGenerator(config Config) *Generator {
	layout := config.Layout
	perTick := int64(layout.seq.size())
	g := &Generator{
		layout:   layout,
		ticks:    min(layout.ticks(), math.MaxInt64>>layout.seq.bits),
		nodeBits: layout.node.put(uint64(config.Node)),
		// What the lanes leave unused stays within about 3% of a tick.
		longestRun:     max(1, min(perTick/32/int64(config.Lanes), 1024)),
		refuseRollback: config.Rollback == Refuse,
		log:            config.Logger,
		lanes:          make([]Lane, config.Lanes),
		turn:           make(chan struct{}, 1),
		clock:          clock{started: time.Now(), wallClock: config.WallClock, log: config.Logger},
	}
	g.spread.start(config)
	for i := range g.lanes {
		g.lanes[i].g = g
	}
	g.close = sync.OnceValue(g.ceiling.close)
	return g
}

// resume puts the head above all that was issued before.
func (g *Generator) resume(mark Mark, config Config) (reading, error) {
	first, isNew := config.firstTickAboveMinID(), mark == Mark{}
	if !isNew {
		first = max(first, g.layout.tickAt(micros(mark.Ceiling.UnixMicro())))
		g.clock.latest.Store(mark.Clock.UnixMicro())
		g.clock.highest.Store(mark.Clock.UnixMicro())
	}
	now, _ := g.clock.observe()
	if isNew && now.wall < g.layout.startOf(0) {
		return now, fmt.Errorf("the clock says %s, which is before the epoch, %s",
			formatTime(now.wall.time()), formatTime(g.layout.Epoch()))
	}
	if max(first, g.layout.tickAt(now.wall)) >= g.ticks {
		return now, g.exhaustedError()
	}
	g.firstHead = g.firstOf(first)
	g.head.Store(g.firstHead)
	g.spread.latest.Store(g.firstHead)
	// The slack lets a caller that oversleeps catch up.
	slack := max(3*g.layout.tickLength(), 6*millisecond)
	g.borrowing.start(toMicros(config.MaxAhead), slack, now, g.layout.startOf(first))
	return now, nil
}

// Layout is the layout of the Generator's IDs.
func (g *Generator) Layout() Layout { return g.layout }

// Lane returns lane number n, modulo the number of lanes.
func (g *Generator) Lane(n uint64) *Lane { return &g.lanes[n%uint64(len(g.lanes))] }

// Next returns the next ID of lane 0.
func (g *Generator) Next(ctx context.Context) (int64, error) { return g.lanes[0].Next(ctx) }

// Close stops the Generator and lowers the stored ceiling to just above the last
// ID. If that fails, nothing is at risk: the next start is as after a crash.
func (g *Generator) Close() error { return g.close() }

// Status is a Generator's state at one moment.
type Status struct {
	// Err is why IDs are being refused, or nil.
	Err error
	// Lanes is the number of lanes.
	Lanes int
	// Issued counts IDs, and Rollbacks steps back of the wall clock, since New.
	Issued, Rollbacks uint64
	// Lead is how far ID time is ahead of the wall clock.
	Lead time.Duration
	// Ceiling is the durable ceiling, and Headroom is the ID time left below it.
	Ceiling  time.Time
	Headroom time.Duration
	// StoreErr is why the last save of the ceiling failed, or nil.
	StoreErr error
	// Remaining is the ID time left in the layout, up to about 292 years.
	// NearEnd reports that it is under a year, of which the Logger hears daily.
	Remaining time.Duration
	NearEnd   bool
}

// Status reports on the Generator without issuing an ID.
func (g *Generator) Status() Status {
	now, behind := g.clock.observe()
	ceiling, head := g.ceiling.state.Load(), g.head.Load()
	idTime, remaining := g.idTime(now, head), g.remaining(now, head)
	status := Status{
		StoreErr:  ceiling.err,
		Remaining: remaining,
		NearEnd:   remaining < endNotice,
		Lanes:     len(g.lanes),
		Rollbacks: g.clock.rollbacks.Load(),
		Lead:      (idTime - now.wall).duration(),
		Ceiling:   g.layout.timeOf(ceiling.tick),
		Headroom:  max(0, g.layout.startOf(ceiling.tick)-idTime).duration(),
	}
	for i := range g.lanes {
		status.Issued += g.lanes[i].issued.Load()
	}
	switch {
	case head == closed:
		status.Err = ErrClosed
	case g.refuseRollback && behind > longestRollbackWait:
		status.Err = g.rollbackError(behind)
	case g.layout.tickAt(idTime) >= g.ticks:
		status.Err = g.exhaustedError()
	case status.Headroom == 0:
		status.Err = ceiling.err
	}
	return status
}
