package keyspace

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/store"
)

// In a cluster, a server serves a range only for a time that the sequence's
// record states. So a change to the key reaches every server within that time.
const (
	leaseLife   Time = 3000
	renewalAge       = leaseLife / 3
	mostPending      = 4096
)

// holders says which servers may be serving a sequence's ranges. It names only
// the latest, which is enough for a server that is alone to know it.
type holders struct {
	// incarnation changes whenever the ranges given so far must end.
	incarnation              int64
	latest                   int64
	latestUntil, othersUntil Time
}

func newIncarnation() int64 { return 1 + rand.Int64N(1<<62) }

func (h holders) with(server int64, until Time) holders {
	if h.latest != server {
		h.latest, h.latestUntil, h.othersUntil = server, Never, h.until()
	}
	h.latestUntil = max(h.latestUntil, until)
	return h
}

func (h holders) without(server int64) holders {
	if h.latest == server {
		h.latestUntil = Never
	}
	return h
}

func (h holders) until() Time { return max(h.latestUntil, h.othersUntil) }

// A lease is this server's right to serve its range of a sequence.
type lease struct {
	name           string
	renewAt, until Time
	renewing       atomic.Bool
}

func (l *lease) isDue(now Time) bool { return l == nil || now >= l.renewAt }

// grant gives this server a lease on a record, once that is committed.
func (tx *Tx) grant(name []byte, record *Record) {
	if tx.k.shared == nil {
		return
	}
	until := tx.now + leaseLife
	if record.Deadline != Never {
		until = min(until, record.Deadline)
	}
	record.sharing.holders = record.sharing.holders.with(tx.k.shared.server(), until)
	record.lease = &lease{name: string(name), renewAt: min(tx.now+renewalAge, until-clock.MaxLag), until: until - clock.MaxLag}
}

// successor is a record as it must be stored in place of another key's, or of another value's.
func (k *Keyspace) successor(s *slot, record Record, now Time) Record {
	if k.shared == nil {
		return record
	}
	k.freeze(s) // This server's own range ends with the commit.
	old := s.current.sharing
	if record.sharing.quiet = max(old.quiet, old.holders.without(k.shared.server()).until()); record.sharing.quiet < now {
		record.sharing.quiet = Never
	}
	if record.Kind == Sequence {
		record.Object, record.lease, record.sharing.holders = nil, nil, holders{incarnation: newIncarnation()}
	}
	return record
}

// notBefore is the detour of a sequence whose name's earlier ranges may still be served.
type notBefore Time

func (notBefore) Error() string { return "an earlier sequence of this name may still be served" }

func (t notBefore) take(ctx context.Context, k *Keyspace, _ *change) error {
	syncx.Sleep(ctx, min(Time(t)-k.clock.Now()+1, leaseLife).Duration())
	return ctx.Err()
}

// askToRenew does not wait. If the request is dropped, the lease lapses and the next INCR renews it.
func (s *shared) askToRenew(l *lease) {
	if !l.renewing.Load() && !l.renewing.Swap(true) {
		select {
		case s.renewals <- l:
		default:
		}
	}
}

// renewLeases renews those that are in use, before they lapse.
func (k *Keyspace) renewLeases() {
	for {
		var due []*lease
		select {
		case l := <-k.shared.renewals:
			due = append(due, l)
		case <-k.ctx.Done():
			return
		}
		for len(due) < store.MaxOperations && len(k.shared.renewals) > 0 {
			due = append(due, <-k.shared.renewals)
		}
		if k.renew(due) != nil {
			time.Sleep(settlePause)
			for _, l := range due {
				l.renewing.Store(false)
			}
		}
	}
}

func (k *Keyspace) renew(due []*lease) error {
	var names []string
	for _, l := range due {
		names = append(names, l.name)
	}
	return k.Change(k.ctx, names, func(tx *Tx) error {
		for _, name := range names {
			if record, s := tx.Get([]byte(name)), tx.slot(name); record.Counter() != nil {
				tx.grant([]byte(name), &record)
				tx.change(s, record, true)
				s.routine = true
			}
		}
		return nil
	})
}
