package job

import (
	"context"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
)

// SkipAhead moves restored jobs past the tokens and ticks that they have forgotten, on a wall clock that
// may have been a margin ahead. No server may be using them.
func SkipAhead(
	ctx context.Context, e engine.Engine, c *clock.Clock, raiseToken func(last int64) int64, margin time.Duration,
) error {
	if err := SkipTokens(ctx, e, raiseToken); err != nil {
		return err
	}
	records, err := collection.Open(ctx, Collection, collection.Options{Engine: e, Clock: c})
	if err != nil {
		return err
	}
	defer records.Close()
	if records.IsElsewhere() { // The database is not restored with the engine.
		return nil
	}
	throughMs := c.Wall().Add(margin).UnixMilli()
	return engine.Visit(ctx, e, engine.Prefix(schedulePrefix), func(entry engine.Entry) error {
		return records.Update(ctx, func(tx *collection.Tx) error { return skipTicks(tx, entry.Key, throughMs) })
	})
}

// SkipTokens is the part of SkipAhead that is safe while servers are running.
func SkipTokens(ctx context.Context, e engine.Engine, raise func(last int64) int64) error {
	_, err := raiseTokens(ctx, e, raise)
	return err
}

func skipTicks(tx *collection.Tx, key string, throughMs int64) error {
	s, exists := collection.Load[schedule](tx, key)
	if !exists || s.NextMs > throughMs {
		return nil
	}
	table, err := s.table()
	if err == nil {
		s.NextMs, s.Skips = table.After(throughMs), s.Skips+1
		tx.Put(key, engine.Encode(s))
	}
	return err
}
