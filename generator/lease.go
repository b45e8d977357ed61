package generator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// A Lease is a node ID that may be used only for a span of time, as nextid's WORKER.LEASE grants it.
type Lease struct {
	Worker int64
	// IDs may carry the times from From up to, but not including, Until.
	From, Until time.Time
	// Renew extends the lease to at least ttl from now, and returns its new Until.
	Renew func(ctx context.Context, ttl time.Duration) (until time.Time, err error)
	// Release, which may be nil, ends the lease. No ID has a time at or after until.
	Release func(ctx context.Context, until time.Time) error
}

const (
	// defaultLeaseWindow is longer than a Store's, since a lease is renewed over a network.
	defaultLeaseWindow = 30 * time.Second
	// longestTTL is the server's limit.
	longestTTL = time.Hour
)

// NewOnLease is [New] with a Lease in the place of the Config's Node and Store. The Generator renews the lease in the
// background, and releases it in [Generator.Close]. Whatever the clock does, no ID has a time outside the lease.
//
// [Config.Window] is how long renewals may fail unnoticed, and defaults to 30 seconds. Beyond that, IDs fail with an
// [ErrCeiling] that wraps Renew's error. If that says that the lease is lost, close the Generator and get a new lease.
func NewOnLease(ctx context.Context, config Config, lease Lease) (*Generator, error) {
	if config.Node != 0 || config.Store != nil || lease.Renew == nil || !lease.From.Before(lease.Until) {
		return nil, errors.New("a lease needs a From before its Until, a Renew, " +
			"and a Config with neither Node nor Store")
	}
	if config.Window == 0 {
		config.Window = defaultLeaseWindow + max(0, config.MaxAhead)
	}
	store := &leaseStore{lease: lease, config: config.withDefaults()}
	config.Node, config.Store = lease.Worker, store
	g, err := New(ctx, config)
	if err != nil {
		return nil, err
	}
	g.close = sync.OnceValue(func() error {
		_ = g.ceiling.close() // The release says the same, and needs no renewal.
		return store.release()
	})
	return g, nil
}

// A leaseStore takes the end of a lease for the durable ceiling.
type leaseStore struct {
	lease  Lease
	config Config
	last   time.Time     // the latest ceiling that it was given
	skew   time.Duration // how far the server's clock is behind ours
}

// Load begins at the first whole tick, since the holder before may have used the one in which the span begins.
func (s *leaseStore) Load(context.Context) (Mark, error) {
	layout := s.config.Layout
	first := layout.tickAt(micros(s.lease.From.UnixMicro()) + layout.tickLength() - 1)
	return Mark{Layout: layout.String(), Epoch: layout.Epoch(), Ceiling: layout.timeOf(first)}, nil
}

func (s *leaseStore) Save(ctx context.Context, mark Mark) error {
	s.last = mark.Ceiling
	// A renewal shows how far the server's clock is behind ours, which the next one makes up for.
	for try := 0; try < 3 && s.lease.Until.Before(mark.Ceiling); try++ {
		spare := s.config.Window / 4 // makes one renewal last for several ceilings
		ttl := min(max(mark.Ceiling.Sub(mark.Clock), s.config.Window)+spare+s.skew, longestTTL)
		until, err := s.lease.Renew(ctx, ttl)
		if err != nil {
			return fmt.Errorf("renewing the lease: %w", err)
		}
		s.lease.Until, s.skew = until, max(0, mark.Clock.Sub(until.Add(-ttl)))
	}
	if s.lease.Until.Before(mark.Ceiling) {
		return fmt.Errorf("the lease ends at %s, and was not extended to %s",
			formatTime(s.lease.Until), formatTime(mark.Ceiling))
	}
	return nil
}

func (s *leaseStore) release() error {
	if s.lease.Release == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
	defer cancel()
	return s.lease.Release(ctx, s.last)
}
