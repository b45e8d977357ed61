package keyspace

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/store"
)

// Time is milliseconds on the keyspace's own clock, in which deadlines are
// stored. It starts out as Unix time, but follows the monotonic clock, so a step
// of the wall clock expires nothing. Only downtime is measured by the wall clock.
type Time int64

// Never is the deadline of a key that does not expire.
const Never Time = 0

const (
	clockKey = "keys/clock"
	// A smaller difference between the clocks may be only a pause between reading them.
	smallestStep = 100 * time.Millisecond
)

type clock struct {
	wall    func() time.Time
	started time.Time
	origin  time.Time    // the keyspace's time at started
	offset  atomic.Int64 // the keyspace's time less Unix time, in milliseconds, as stored
}

type storedClock struct {
	Time   Time  `json:"time_ms"`
	Offset int64 `json:"offset_ms"`
}

func (c *clock) resume(ctx context.Context, s store.Store, wall func() time.Time) error {
	if c.wall = wall; wall == nil {
		c.wall = time.Now
	}
	entry, err := store.GetOne(ctx, s, clockKey)
	if err != nil {
		return err
	}
	var last storedClock
	if entry.Exists() {
		if err := json.Unmarshal(entry.Value, &last); err != nil {
			return fmt.Errorf("the record %s is damaged: %w", clockKey, err)
		}
	}
	now := c.wall()
	c.started = time.Now()
	// If the wall clock is now behind, no time has passed.
	offset := max(last.Offset, int64(last.Time)-now.UnixMilli())
	c.origin = time.UnixMilli(now.UnixMilli() + offset).Add(time.Duration(now.Nanosecond()) % time.Millisecond)
	c.offset.Store(offset)
	return c.save(ctx, s)
}

func (c *clock) at(now time.Time) Time { return Time(c.origin.Add(now.Sub(c.started)).UnixMilli()) }
func (c *clock) now() Time             { return c.at(time.Now()) }

// currentOffset is the stored one unless the wall clock has stepped, so that a
// time given to EXPIREAT comes back from EXPIRETIME unchanged.
func (c *clock) currentOffset() int64 {
	stored, measured := c.offset.Load(), int64(c.now())-c.wall().UnixMilli()
	if max(measured-stored, stored-measured) < smallestStep.Milliseconds() {
		return stored
	}
	return measured
}

func (c *clock) hasStepped() bool { return c.currentOffset() != c.offset.Load() }

// save stores how the clocks differ, so that a restart does not count a step as downtime.
func (c *clock) save(ctx context.Context, s store.Store) error {
	offset := c.currentOffset()
	value, err := json.Marshal(storedClock{c.now(), offset})
	if err == nil {
		_, err = s.Commit(ctx, store.Txn{Puts: []store.Put{{Key: clockKey, Value: value}}})
	}
	if err == nil {
		c.offset.Store(offset)
	}
	return err
}
