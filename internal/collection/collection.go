// Package collection gives a feature its own part of an engine,
// with a time that never goes back and a count of the space used.
//
// A collection is the keys that start with its name and a slash. Its invariants are these.
//
//   - Every body reads the collection's head first, and rewrites it if it has written anything. So where several
//     servers write, whatever a body has read or scanned is still true when it commits, and it is plain serial code.
//   - The head has the time of the last change, and no later body sees an earlier time, on any server.
//   - The head has the sum of all charges, which changes in the same commit as what is charged for.
//   - While a [Transfer] is under way, every body is refused.
//
// In a database the changes commit in parallel, and no body uses the head.
// Rows are locked instead, and the database keeps the time and the counts.
package collection

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
	"github.com/nextid-project/nextid/internal/syncx"
)

// Options set up a Collection.
type Options struct {
	// Engine runs the work that no command has asked for.
	Engine engine.Engine
	// Own is the server's own engine, and is set if the Engine is a database. It has the head: see [Binding].
	Own engine.Engine
	// Shifts are the Binding's, and are set if Own is.
	Shifts *Shifts
	Clock  *clock.Clock
	// Space bounds what [Tx.CheckSpace] allows, unless it is 0.
	Space int64
	// RefreshPeriod is how often the Usage is read, to learn of other servers' changes. 0 says that there are none.
	RefreshPeriod time.Duration
	// RereadPeriod is how often a Mirror reads all its records, in case a hint was lost. 0 says that none is.
	RereadPeriod time.Duration
	// MirrorPause follows each of a Mirror's reads, where those are costly.
	MirrorPause time.Duration
}

// A Collection is one feature's records.
type Collection struct {
	Options
	name, headKey string
	isElsewhere   bool

	mu      sync.Mutex
	usage   Usage
	commits uint64 // this server's

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Usage is the sum of a collection's charges.
type Usage struct {
	Items int64 `json:"items"`
	Bytes int64 `json:"bytes"`
}

// Open reads the head, and moves the clock on to its time.
func Open(ctx context.Context, name string, options Options) (*Collection, error) {
	c := &Collection{Options: options, name: name, headKey: engine.HeadKey(name)}
	h, _, err := engine.Load[head](ctx, cmp.Or(c.Own, c.Engine), c.headKey)
	if err != nil {
		return nil, fmt.Errorf("cannot read the %s: %w", name, err)
	}
	c.Clock.CatchUp(h.Time - h.Shift)
	c.usage, c.isElsewhere = h.Usage, h.Database != "" && c.Own == nil
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	if c.RefreshPeriod > 0 {
		c.workers.Go(func() { c.refreshUsage(ctx) })
	}
	return c, nil
}

// Close ends the work in the background, and leaves the Engine open.
func (c *Collection) Close() error {
	c.stop()
	c.workers.Wait()
	return nil
}

// IsElsewhere reports whether the records were in a database at Open, and the Engine is not that.
func (c *Collection) IsElsewhere() bool { return c.isElsewhere }

// Update runs a Body in a transaction of its own, as [engine.Engine.Update] does.
func (c *Collection) Update(ctx context.Context, body Body) error {
	return c.Engine.Update(ctx, func(tx *engine.Tx) error { return c.Run(tx, body) })
}

// View is Update for a Body that only reads.
func (c *Collection) View(ctx context.Context, body Body) error {
	return c.Engine.View(ctx, func(tx *engine.Tx) error { return c.Run(tx, body) })
}

// Usage is as of this server's last commit, or the last refresh.
func (c *Collection) Usage() Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.usage
}

func (c *Collection) noteCommit(usage Usage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usage = usage
	c.commits++
}

func (c *Collection) noteGrowth(items int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usage.Items += items
}

// usageKey is where a database gives a collection's Usage.
func usageKey(collection string) string { return collection + "/usage" }

// UsageTable is how a database gives a collection's Usage. The query selects the items and the bytes.
func UsageTable(collection, query string) table.Table {
	key := usageKey(collection)
	return table.Table{Prefix: key, Get: func(r table.Reader, _ []string) {
		var usage Usage
		r.Query(table.SQL(query), table.Row(&usage.Items, &usage.Bytes), func() { r.Found(key, engine.Encode(usage)) })
	}}
}

func (c *Collection) refreshUsage(ctx context.Context) {
	for goesOn := true; goesOn; goesOn = syncx.Sleep(ctx, c.RefreshPeriod) {
		c.mu.Lock()
		before := c.commits
		c.mu.Unlock()
		usage, err := c.loadUsage(ctx)
		c.mu.Lock()
		if err == nil && c.commits == before { // A commit made meanwhile may be newer than the reading.
			c.usage = usage
		}
		c.mu.Unlock()
	}
}

func (c *Collection) loadUsage(ctx context.Context) (Usage, error) {
	if c.Own == nil {
		h, _, err := engine.Load[head](ctx, c.Engine, c.headKey)
		return h.Usage, err
	}
	usage, _, err := engine.Load[Usage](ctx, c.Engine, usageKey(c.name))
	return usage, err
}

// Metrics says how near a collection that has a limit is to it.
func (c *Collection) Metrics() command.Metrics {
	if c.Space == 0 {
		return nil
	}
	used := func() float64 { return float64(c.Usage().Bytes) / float64(c.Space) }
	return command.Metrics{command.SpaceUsed(c.name, used)}
}
