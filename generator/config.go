package generator

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"time"
)

const (
	maxLanes     = 1024
	maxWindow    = 24 * time.Hour
	windowMargin = 2 * time.Second
)

// RollbackPolicy says what a Generator does while the wall clock is behind an
// earlier reading. IDs are unique and increasing under either.
type RollbackPolicy int

const (
	// Continue keeps issuing IDs, dated ahead of the clock until it catches up.
	Continue RollbackPolicy = iota
	// Refuse waits out a step of up to 100 ms, and beyond that fails with [ErrClock].
	Refuse
)

// Config sets up a Generator. The zero value works, for one node with no Store.
type Config struct {
	// Layout defaults to [DefaultLayout].
	Layout Layout
	// Node must differ between generators that run at the same time.
	Node int64
	// Lanes defaults to the number of cores. One lane gives a total order.
	Lanes int
	// MaxAhead is how far a burst may borrow from the future before callers
	// wait. It defaults to one second. A negative value forbids borrowing.
	MaxAhead time.Duration
	// Window is how far ahead of the clock the ceiling is saved. It bounds both
	// how long the Store may fail unnoticed and how far ahead IDs are dated
	// after a crash. It defaults to MaxAhead plus two seconds.
	Window time.Duration
	// Rollback defaults to [Continue].
	Rollback RollbackPolicy
	// MinID makes every ID larger than itself.
	MinID int64
	// Store keeps the ceiling. With none, a restart is only as safe as the clock.
	Store Store
	// Logger hears of clock steps, Store failures and the layout's end.
	// It defaults to [slog.Default].
	Logger *slog.Logger
	// WallClock replaces [time.Now]. Durations are still measured on
	// the monotonic clock.
	WallClock func() time.Time
}

func (c Config) withDefaults() Config {
	c.Layout = cmp.Or(c.Layout, DefaultLayout())
	c.Lanes = cmp.Or(c.Lanes, min(runtime.GOMAXPROCS(0), maxLanes))
	c.MaxAhead = max(0, cmp.Or(c.MaxAhead, time.Second))
	c.Window = cmp.Or(c.Window, c.MaxAhead+windowMargin)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Store == nil {
		c.Store = noStore{}
	}
	return c
}

// Validate reports what [New] would refuse before it reads the Store or the clock.
func (c Config) Validate() error {
	c = c.withDefaults()
	layout := c.Layout
	leastWindow := c.MaxAhead + max(2*layout.tickLength().duration(), 100*time.Millisecond)
	switch {
	case layout.tickMs == 0:
		return errors.New("the layout must come from DefaultLayout or ParseLayout")
	case layout.epochMs < 0 || layout.ticks() == 0:
		return fmt.Errorf("the epoch %s is outside the years 1970 to 9999", formatTime(layout.Epoch()))
	case c.Node != 0 && layout.Nodes() == 1:
		return fmt.Errorf("the layout %v has no node field, so it serves one node, whose ID is 0", layout)
	case c.Node < 0 || c.Node >= layout.Nodes():
		return fmt.Errorf("node ID %d is out of range: the layout %v has nodes 0 to %d",
			c.Node, layout, layout.Nodes()-1)
	case c.Lanes < 1 || c.Lanes > maxLanes:
		return fmt.Errorf("lanes must be from 1 to %d, not %d", maxLanes, c.Lanes)
	case c.MaxAhead > maxWindow || c.Window > maxWindow:
		return fmt.Errorf("max-ahead and the ceiling window must be under %v", maxWindow)
	case c.Window < leastWindow:
		return fmt.Errorf("a ceiling window of %v is too short: with a max-ahead of %v it must be at least %v",
			c.Window, c.MaxAhead, leastWindow)
	case c.Rollback != Continue && c.Rollback != Refuse:
		return fmt.Errorf("unknown rollback policy %d", c.Rollback)
	case c.MinID < 0:
		return fmt.Errorf("the minimum ID %d is negative", c.MinID)
	case c.firstTickAboveMinID() >= layout.ticks():
		return fmt.Errorf("the layout %v has no IDs above the minimum ID %d", layout, c.MinID)
	}
	return nil
}

func (c Config) firstTickAboveMinID() uint64 { return uint64(c.MinID)>>c.Layout.time.shift + 1 }
