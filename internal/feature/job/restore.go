package job

import (
	"context"
	"time"

	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store"
)

// SkipAhead moves a restored ledger past the tokens and ticks that it has forgotten, on a clock that may have been a margin ahead.
// No server may be using it.
func SkipAhead(ctx context.Context, records *ledger.Ledger, raiseToken func(last int64) int64, margin time.Duration) error {
	err := records.Change(func(tx *ledger.Tx) error {
		board{Tx: tx}.changeTotals(func(t *totals) { t.Token = raiseToken(t.Token) })
		return nil
	})
	if err != nil {
		return err
	}
	throughMs := records.Clock.Wall().Add(margin).UnixMilli()
	for entry, err := range store.All(ctx, records.Store, store.Prefix(schedulePrefix)) {
		if err == nil {
			err = records.Change(func(tx *ledger.Tx) error { return skipTicks(tx, entry.Key, throughMs) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func skipTicks(tx *ledger.Tx, key string, throughMs int64) error {
	s, exists := ledger.Load[schedule](tx, key)
	if !exists || s.NextMs > throughMs {
		return nil
	}
	table, err := s.table()
	if err == nil {
		s.NextMs, s.Skips = table.After(throughMs), s.Skips+1
		tx.Put(key, store.Encode(s))
	}
	return err
}
