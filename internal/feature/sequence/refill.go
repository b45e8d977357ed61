package sequence

import (
	"context"

	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ranges"
)

// refillAll reserves the next ranges, and renews the leases.
func (s *Sequences) refillAll(ctx context.Context, names []string) error {
	return s.keys.Update(ctx, func(tx *keyspace.Tx) error {
		var refills uint64
		for _, name := range names {
			if s.refill(tx, name) {
				refills++
			}
		}
		tx.Engine.AllowSplit()
		tx.Engine.OnCommit(func() { s.refills.Add(refills) })
		return nil
	})
}

func (s *Sequences) refill(tx *keyspace.Tx, name string) (hasReserved bool) {
	key := []byte(name)
	record := tx.Get(key)
	if record.Kind != keyspace.Sequence {
		return false
	}
	state := stored(tx, key, record)
	isPlanned := s.counters.Refill(tx.Engine, name, func(c *ranges.Counter) *ranges.Extension {
		if !s.serves(c, record) {
			return nil
		}
		by := new(ranges.Extension)
		hasReserved = c.IsLow()
		state, by.Added = c.TopUp(state, tx.Now())
		by.Lease.RenewAt, by.Lease.Until = s.leases.Grant(&record, tx.Now())
		return by
	})
	if isPlanned {
		record.Value = state.Encode()
		tx.Amend(key, record, false)
	}
	return hasReserved
}

// handBackAll holds each counter first, so the values that it has not used run unbroken up to its high-water mark.
func (s *Sequences) handBackAll(ctx context.Context, names []string) error {
	return s.keys.Update(ctx, func(tx *keyspace.Tx) error {
		for _, name := range names {
			s.handBack(tx, []byte(name))
		}
		tx.Engine.AllowSplit()
		return nil
	})
}

func (s *Sequences) handBack(tx *keyspace.Tx, name []byte) {
	record, c := tx.Get(name), s.counters.Drop(tx.Engine, name)
	if s.serves(&c, record) {
		record.Value = c.HandBack(stored(tx, name, record)).Encode()
		s.leases.Release(&record)
		tx.Amend(name, record, false)
	}
}
