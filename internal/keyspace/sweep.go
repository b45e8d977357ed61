package keyspace

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/store"
)

const (
	shortestRest = 100 * time.Millisecond
	// The sweeper rests this many times as long as it searched, which bounds its share of a core.
	restFactor = 20
	// clockCheck is how often an idle server looks for a step of the wall clock.
	clockCheck = time.Second
)

// The sweeper removes expired keys. It has no index, which would cost each
// change a second operation. It knows the earliest deadline, and then reads all the keys.
type sweeper struct {
	earliest atomic.Int64
	sooner   chan struct{}
	removed  atomic.Uint64
}

func (s *sweeper) init() {
	s.earliest.Store(math.MaxInt64)
	s.sooner = make(chan struct{}, 1)
}

func (s *sweeper) expect(deadline Time) {
	for deadline != Never {
		earliest := s.earliest.Load()
		if int64(deadline) >= earliest {
			return
		}
		if s.earliest.CompareAndSwap(earliest, int64(deadline)) {
			select {
			case s.sooner <- struct{}{}:
			default:
			}
		}
	}
}

func (k *Keyspace) sweep() {
	for k.ctx.Err() == nil {
		wait, sooner := clockCheck, k.sweeper.sooner
		switch due := k.sweeper.earliest.Load() - int64(k.clock.now()); {
		case due < 0:
			wait, sooner = max(shortestRest, restFactor*k.removeExpired()), nil
		case due < clockCheck.Milliseconds():
			wait = time.Duration(due+1) * time.Millisecond
		}
		if k.clock.hasStepped() { // Even an empty change stores the step. If it fails, the next round tries again.
			_ = k.remove(nil)
		}
		select {
		case <-time.After(wait):
		case <-sooner:
		case <-k.ctx.Done():
		}
	}
}

// removeExpired makes one pass, and returns how long it spent other than waiting for commits.
func (k *Keyspace) removeExpired() time.Duration {
	k.sweeper.earliest.Store(math.MaxInt64)
	began, now := time.Now(), k.clock.now()
	var expired []string
	var committing time.Duration
	var removeErr error
	flush := func() {
		began := time.Now()
		removeErr, expired = k.remove(expired), nil
		committing += time.Since(began)
	}
	visit := func(name string, record Record) bool {
		if !record.expiredAt(now) {
			k.sweeper.expect(record.Deadline)
			k.fullest.note(record)
		} else if expired = append(expired, name); len(expired) == store.MaxOperations {
			flush()
		}
		return removeErr == nil
	}
	err := k.fullest.pass(func() error { return cmp.Or(k.walk(k.ctx, 0, store.MaxScan, visit), removeErr) })
	if len(expired) > 0 {
		flush()
	}
	if err != nil || removeErr != nil { // The store has logged why.
		k.sweeper.expect(now + Time(clockCheck.Milliseconds()))
	}
	return time.Since(began) - committing
}

// remove deletes those of the keys that are still expired.
func (k *Keyspace) remove(names []string) error {
	var removed uint64
	err := k.Change(k.ctx, func(tx *Tx) error {
		removed = 0
		for _, name := range names {
			if s := tx.slot(name); s.current.expiredAt(tx.now) {
				tx.change(s, Record{}, true)
				removed++
			}
		}
		return nil
	})
	if err == nil {
		k.sweeper.removed.Add(removed)
	}
	return err
}
