package sequence

import (
	"context"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	idlePeriod  = 10 * time.Second
	refillPause = 100 * time.Millisecond
)

func (s *Sequences) keepRefilled() {
	for {
		select {
		case <-s.counters.hasDue:
			s.refillDue()
		case <-s.ctx.Done():
			return
		}
	}
}

// refillDue reserves the next ranges, and renews the leases, while the counters serve what they have.
func (s *Sequences) refillDue() {
	for s.ctx.Err() == nil {
		names := s.counters.takeDue(s.keys.BatchSize())
		if len(names) == 0 {
			return
		}
		err := s.keys.Update(s.ctx, func(tx *keyspace.Tx) error {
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
		if err != nil { // The engine has logged why. The next INCR after the pause asks again.
			syncx.Sleep(s.ctx, refillPause)
		}
		s.counters.endRefills(names)
	}
}

func (s *Sequences) refill(tx *keyspace.Tx, name string) (hasReserved bool) {
	key := []byte(name)
	record := tx.Get(key)
	if record.Kind != keyspace.Sequence {
		return false
	}
	state := stored(tx, key, record)
	isPlanned := s.counters.refill(tx.Engine, name, func(c *counter) *extension {
		if !s.serves(c, record) {
			return nil
		}
		by := new(extension)
		if hasReserved = c.isLow(); hasReserved {
			state, by.added = Share{state, c.State}.Refill(c.nextRange(c.State, tx.Now()))
		}
		by.lease.renewAt, by.lease.until = s.leases.Grant(&record, tx.Now())
		return by
	})
	if isPlanned {
		record.Value = state.Encode()
		tx.Amend(key, record, false)
	}
	return hasReserved
}

func (s *Sequences) unloadIdle() {
	for syncx.Sleep(s.ctx, idlePeriod) {
		_ = s.unload(s.ctx, (*counter).isIdle) // Those that stay loaded are tried again.
	}
}

// unload frees the memory of some sequences, and hands back the values that they have not used.
//
// Each counter is held first, so those values run unbroken up to its high-water mark.
func (s *Sequences) unload(ctx context.Context, isChosen func(*counter) bool) error {
	var names [][]byte
	for name, c := range s.counters.loaded {
		if isChosen(c) {
			names = append(names, []byte(name))
		}
	}
	for some := range slices.Chunk(names, s.keys.BatchSize()) {
		err := s.keys.Update(ctx, func(tx *keyspace.Tx) error {
			for _, name := range some {
				s.handBack(tx, name)
			}
			tx.Engine.AllowSplit()
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sequences) handBack(tx *keyspace.Tx, name []byte) {
	record, c := tx.Get(name), s.counters.hold(tx.Engine, name, false)
	if s.serves(c, record) {
		record.Value = Share{stored(tx, name, record), c.State}.HandBack().Encode()
		s.leases.Release(&record)
		tx.Amend(name, record, false)
	}
	if c != nil {
		*c = counter{}
	}
}
