package keyspace

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/store"
)

const (
	// The sweeper rests this many times as long as it searched, which bounds its share of a core.
	restFactor = 20
	// clockCheck is how often an idle server looks for a step of the wall clock.
	clockCheck = time.Second
	// In a cluster a server cannot know every deadline, so it makes a pass at least this often.
	sharedPassPeriod Time = 60_000
)

// The sweeper removes expired keys. It has no index, which would cost each
// change a second operation. It knows the earliest deadline, and then reads all the keys.
type sweeper struct {
	earliest atomic.Int64
	sooner   syncx.Signal
	removed  atomic.Uint64
}

func (s *sweeper) init() {
	s.earliest.Store(math.MaxInt64)
	s.sooner = syncx.NewSignal()
}

func (s *sweeper) expect(deadline Time) {
	for deadline != Never {
		earliest := s.earliest.Load()
		if int64(deadline) >= earliest {
			return
		}
		if s.earliest.CompareAndSwap(earliest, int64(deadline)) {
			s.sooner.Send()
		}
	}
}

func (k *Keyspace) sweep() {
	for k.ctx.Err() == nil {
		wait, sooner := clockCheck, k.sweeper.sooner
		switch due := k.sweeper.earliest.Load() - int64(k.clock.Now()); {
		case due < 0:
			wait, sooner = max(k.shortestRest(), restFactor*k.removeExpired()), nil
		case due < clockCheck.Milliseconds():
			wait = time.Duration(due+1) * time.Millisecond
		}
		if k.shared == nil && k.clock.HasStepped() { // Even an empty change stores the step. If it fails, the next round tries again.
			_ = k.remove(nil)
		}
		select {
		case <-time.After(wait):
		case <-sooner:
		case <-k.ctx.Done():
		}
	}
}

func (k *Keyspace) shortestRest() time.Duration {
	if k.shared != nil {
		return time.Second
	}
	return 100 * time.Millisecond
}

// removeExpired makes one pass, and returns how long it spent other than waiting for commits.
func (k *Keyspace) removeExpired() time.Duration {
	k.sweeper.earliest.Store(math.MaxInt64)
	p := pass{k: k, now: k.clock.Now()}
	began := time.Now()
	err := k.fullest.pass(func() error { return cmp.Or(walk(k.ctx, k.store, 0, store.MaxScan, p.visit), p.err) })
	if k.shared != nil && err == nil {
		p.finishShared()
	}
	if p.flush(); err != nil || p.err != nil { // The store has logged why.
		k.sweeper.expect(p.now + clock.Of(clockCheck))
	}
	return time.Since(began) - p.committing
}

// A pass is one reading of all the keys.
type pass struct {
	k              *Keyspace
	now            Time
	keys, expiring int64
	samples        samples
	expired        []string
	committing     time.Duration
	err            error
}

func (p *pass) visit(name string, record Record) bool {
	if record.expiredAt(p.now) {
		p.remove(name)
	} else {
		p.keys, p.expiring = p.keys+oneIf(record.Exists()), p.expiring+oneIf(record.Deadline != Never)
		p.k.sweeper.expect(record.End())
		p.k.fullest.note(name, record)
		p.samples.note(name, Record{}, record)
	}
	return p.err == nil
}

// finishShared allows for what other servers have done. If they removed an expired filter, its home learns it here.
func (p *pass) finishShared() {
	for name, resident := range p.k.eachResident {
		if resident.expiredAt(p.now) {
			p.remove(name)
		}
	}
	p.flush()
	p.k.samples.adopt(&p.samples)
	p.k.keys.Store(p.keys)
	p.k.expiring.Store(p.expiring)
	p.k.sweeper.expect(p.now + sharedPassPeriod)
}

func (p *pass) remove(name string) {
	if p.expired = append(p.expired, name); len(p.expired) == store.MaxOperations {
		p.flush()
	}
}

func (p *pass) flush() {
	if began := time.Now(); len(p.expired) > 0 {
		p.err, p.expired = cmp.Or(p.err, p.k.remove(p.expired)), nil
		p.committing += time.Since(began)
	}
}

// remove deletes those of the keys that are still expired.
func (k *Keyspace) remove(names []string) error {
	var removed uint64
	err := k.Change(k.ctx, names, func(tx *Tx) error {
		removed = 0
		for _, name := range names {
			s := tx.slot(name)
			if s.current.expiredAt(tx.now) {
				tx.Delete([]byte(name))
			}
			removed += uint64(oneIf(s.stored.Exists() && s.stored.expiredAt(tx.now) && !s.current.Exists()))
		}
		tx.Loosen()
		return nil
	})
	if err == nil {
		k.sweeper.removed.Add(removed)
	}
	return err
}
