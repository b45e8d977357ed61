package generator

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	saveTimeout    = 5 * time.Second
	saveRetryPause = 100 * time.Millisecond
	// savesPerMargin saves fit in the time that the Store may fail unnoticed.
	savesPerMargin = 4
	// longestInterval keeps nearly all of a long window in hand.
	longestInterval = time.Second
	// A ceiling this far beyond its target came from a wild clock, and is taken back.
	farAhead = 60_000 * millisecond
)

// ceilingState is the outcome of a save. It never changes once published.
type ceilingState struct {
	tick     uint64        // every ID is below this tick, and that is durable
	lowWater uint64        // ID time reaching this tick calls for an early save
	err      error         // why the last save failed
	replaced chan struct{} // closed when a newer state is published
}

// ceiling keeps a durable limit ahead of the IDs, from a goroutine of its own.
type ceiling struct {
	g        *Generator
	store    Store
	interval time.Duration

	state   atomic.Pointer[ceilingState]
	hurried chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	target       horizon
	believed     reading // the last reading that the ceiling followed
	ignoringLeap bool    // the wall clock has leapt forward, and the ceiling has not followed it
	ending       endWarning
}

// start saves the first ceiling, and then keeps it ahead until close.
func (c *ceiling) start(ctx context.Context, g *Generator, config Config, now reading) error {
	c.g, c.store, c.believed = g, config.Store, now
	c.interval = min((config.Window-config.MaxAhead)/savesPerMargin, longestInterval)
	c.hurried, c.stopped = make(chan struct{}, 1), make(chan struct{})

	// The ceiling is the tick after the target's, so aim one tick short of the window.
	reach := toMicros(config.Window) - g.layout.tickLength()
	c.target.start(reach, reach, now, g.layout.startOf(g.tickOf(g.head.Load())))
	c.state.Store(&ceilingState{replaced: make(chan struct{})})
	if _, err := c.raise(ctx); err != nil {
		return err
	}
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	go c.keepAhead(ctx)
	return nil
}

func (c *ceiling) noteUse(tick uint64) {
	if tick >= c.state.Load().lowWater {
		c.hurry()
	}
}

func (c *ceiling) hurry() {
	select {
	case c.hurried <- struct{}{}:
	default:
	}
}

func (c *ceiling) keepAhead(ctx context.Context) {
	defer close(c.stopped)
	timer := time.NewTimer(c.interval)
	defer timer.Stop()
	hurried := c.hurried
	wanted := false // A caller has asked for a higher ceiling, and has not had it yet.
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-hurried:
			wanted = true
		}
		raised, err := c.raise(ctx)
		wanted = wanted && !raised
		// While a save would be futile, only the timer starts the next one.
		switch {
		case err != nil:
			hurried = nil
			timer.Reset(saveRetryPause)
		case wanted:
			hurried = nil
			timer.Reset(time.Millisecond)
		default:
			hurried = c.hurried
			timer.Reset(c.interval)
		}
	}
}

// raise saves a new ceiling if time has moved on.
func (c *ceiling) raise(ctx context.Context) (raised bool, err error) {
	g, old := c.g, c.state.Load()
	head := g.head.Load()
	now := c.believedTime()
	c.ending.check(g, now, head)
	target := c.target.advance(now, g.timeBefore(head))
	tick := min(g.layout.tickAt(target)+1, g.ticks)
	isLowered := false
	if g.layout.startOf(old.tick)-target >= farAhead {
		isLowered = c.lower(tick)
	}
	if !isLowered {
		tick = max(tick, old.tick)
		if tick == old.tick && old.err == nil {
			return false, nil
		}
	}
	old = c.state.Load()

	if err := c.save(ctx, tick, now.wall); err != nil {
		if old.err == nil && old.tick > 0 && ctx.Err() == nil {
			g.log.Error("cannot save the time ceiling; IDs stop when they reach it",
				"ceiling", g.layout.timeOf(old.tick), "error", err)
		}
		c.publish(ceilingState{tick: old.tick, lowWater: old.lowWater, err: fmt.Errorf("%w: %w", ErrCeiling, err)})
		return false, err
	}
	if old.err != nil {
		g.log.Info("the time ceiling is being saved again")
	}
	inUse := min(tick, max(g.tickOf(head), g.layout.tickAt(now.wall)))
	c.publish(ceilingState{tick: tick, lowWater: tick - (tick-inUse)/2})
	return true, nil
}

// lower stops using the ceiling above tick, so that a lower one may be saved.
// It fails if a caller gets there first.
func (c *ceiling) lower(tick uint64) bool {
	old := *c.state.Load()
	c.publish(ceilingState{tick: tick, lowWater: tick, err: old.err})
	// Moving the head fails the compare-and-swap of any caller that saw the old ceiling.
	if c.g.tickOf(c.g.head.Add(1)) < tick {
		return true
	}
	c.publish(old)
	return false
}

// believedTime is the time, except that it ignores a leap forward until an ID
// is asked for. A wild clock that is mended before then leaves no trace.
func (c *ceiling) believedTime() reading {
	g := c.g
	now, _ := g.clock.observe()
	expected := c.believed.wall + now.mono - c.believed.mono
	leap := now.wall - expected
	if leap > c.target.lead {
		if !c.ignoringLeap {
			g.log.Warn("the wall clock leapt forward, or the machine was suspended",
				"by", leap.duration(), "to", now.wall.time())
		}
		usedByCaller := micros(g.clock.highest.Load()) >= now.wall-c.target.lead
		if !usedByCaller || g.layout.tickAt(now.wall) >= g.ticks {
			c.ignoringLeap = true
			return reading{expected, now.mono}
		}
	}
	c.believed, c.ignoringLeap = now, false
	g.clock.accept(now.wall)
	return now
}

func (c *ceiling) save(ctx context.Context, tick uint64, wall micros) error {
	g := c.g
	if g.refuseRollback { // A restart must not forget that the clock is behind.
		wall = max(wall, micros(g.clock.highest.Load()))
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	return c.store.Save(ctx, Mark{
		Layout:  g.layout.String(),
		Epoch:   g.layout.Epoch(),
		Ceiling: g.layout.timeOf(tick),
		Clock:   wall.time(),
	})
}

func (c *ceiling) publish(state ceilingState) {
	state.replaced = make(chan struct{})
	close(c.state.Swap(&state).replaced)
}

// close stops the counter and hands back the unused part of the window, so that
// the next start's IDs are not dated ahead.
func (c *ceiling) close() error {
	c.stop()
	<-c.stopped
	g := c.g
	tick := g.tickOf(g.head.Swap(closed)-1) + 1
	for i := range g.lanes {
		g.lanes[i].expiry.Store(0)
	}
	c.publish(ceilingState{tick: tick, err: ErrClosed})
	return c.save(context.Background(), tick, c.believedTime().wall)
}
