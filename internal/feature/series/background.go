package series

import (
	"context"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/ranges"
)

// A countVisitor is shown a count's record, and its state.
type countVisitor func(tx *engine.Tx, s *series, record engine.Entry, stored ranges.State)

// onCounts makes the background work on some counters one transaction.
func (all *Series) onCounts(visit countVisitor) func(context.Context, []string) error {
	return func(ctx context.Context, keys []string) error {
		return all.Runner.Keys.Engine.Update(ctx, func(tx *engine.Tx) error {
			tx.Prefetch(keys...)
			for _, key := range keys {
				tx.Fail(all.onCount(tx, key, visit))
			}
			return nil
		})
	}
}

func (all *Series) onCount(tx *engine.Tx, key string, visit countVisitor) error {
	name, n, err := parseKey(key)
	if err != nil {
		return err
	}
	s, err := all.find(tx, name)
	if err != nil || tx.Failed() {
		return err
	}
	if s == nil { // etcd has been restored to before the series was made.
		all.counters.Drop(tx, []byte(key))
		return nil
	}
	record := tx.Get(key)
	stored, err := s.decodeCount(record, n.period)
	if err == nil {
		record.Key = key
		visit(tx, s, record, stored)
	}
	return err
}

func (all *Series) refill(tx *engine.Tx, s *series, record engine.Entry, stored ranges.State) {
	after := stored
	all.counters.Refill(tx, record.Key, func(c *ranges.Counter) *ranges.Extension {
		if !s.isServedBy(c, record) {
			return nil
		}
		by := &ranges.Extension{Lease: all.leaseAt(tx.Now())}
		after, by.Added = c.TopUp(stored, tx.Now())
		return by
	})
	if after != stored {
		tx.Put(record.Key, s.encodeCount(after))
	}
}

func (all *Series) handBack(tx *engine.Tx, s *series, record engine.Entry, stored ranges.State) {
	c := all.counters.Drop(tx, []byte(record.Key))
	if !s.isServedBy(&c, record) {
		return
	}
	if after := c.HandBack(stored); after != stored {
		tx.Put(record.Key, s.encodeCount(after))
	}
}

// newJudge finds the counts of periods that have been given up. The definitions come first.
func newJudge() func(engine.Entry) bool {
	oldest := map[string]period{}
	return func(record engine.Entry) bool {
		name, n, err := parseKey(record.Key)
		if definitionRange.Has(record.Key) {
			d, _ := engine.Decode[definition](record) // A damaged series keeps its counts.
			if !d.IsLedger {
				oldest[string(name)] = d.Oldest
			}
		}
		return err == nil && countRange.Has(record.Key) && n.period < oldest[string(name)]
	}
}
