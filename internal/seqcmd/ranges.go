package seqcmd

import (
	"context"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"

	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/sequence"
	"github.com/nextid-project/nextid/internal/store"
)

const (
	// maxLoaded bounds memory. Beyond it a sequence still works, with a commit for each INCR.
	maxLoaded   = 150_000
	idlePeriod  = 10 * time.Second
	refillPause = 100 * time.Millisecond
)

// newCounter returns nil if there is no room for another.
func (s *Sequences) newCounter(state sequence.State) *sequence.Counter {
	if s.loaded.Load() >= maxLoaded {
		return nil
	}
	s.loaded.Add(1)
	return sequence.NewCounter(state, s.noteDrop)
}

func (s *Sequences) noteDrop() { s.loaded.Add(-1) }

// startRefill reserves the next range while the counter serves what is left of this one.
func (s *Sequences) startRefill(name string, counter *sequence.Counter) {
	s.workers.Go(func() {
		defer counter.Refilled()
		err := s.space.Change(s.ctx, []string{name}, func(tx *keyspace.Tx) error {
			tx.Refill([]byte(name), counter)
			return nil
		})
		if err == nil {
			s.refills.Add(1)
		} else { // The store has logged why. The next INCR after the pause tries again.
			time.Sleep(refillPause)
		}
	})
}

func (s *Sequences) unloadIdle() {
	for syncx.Sleep(s.ctx, idlePeriod) {
		_ = s.unload(s.ctx, (*sequence.Counter).IsIdle) // Those that stay loaded are tried again.
	}
}

// unload hands back the unused values of some sequences, and frees their memory.
func (s *Sequences) unload(ctx context.Context, chosen func(*sequence.Counter) bool) error {
	var names []string
	for name, counter := range s.space.Counters {
		if chosen(counter) {
			names = append(names, name)
		}
	}
	for some := range slices.Chunk(names, store.MaxOperations) {
		err := s.space.Change(ctx, some, func(tx *keyspace.Tx) error {
			for _, name := range some {
				tx.Unload([]byte(name))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
