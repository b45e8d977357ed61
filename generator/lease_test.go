package generator

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

var errLeaseLost = errors.New("the lease is lost")

// A lessor is a server whose clock is right.
type lessor struct {
	until, released atomic.Int64
	renewals        atomic.Int64
	isLost          atomic.Bool
}

func (s *lessor) lease(from time.Time) Lease {
	s.until.Store(from.Add(time.Second).UnixMilli())
	return Lease{
		Worker: 7, From: from, Until: time.UnixMilli(s.until.Load()),
		Renew: func(_ context.Context, ttl time.Duration) (time.Time, error) {
			s.renewals.Add(1)
			if s.isLost.Load() {
				return time.Time{}, errLeaseLost
			}
			raise(&s.until, time.Now().Add(ttl).UnixMilli())
			return time.UnixMilli(s.until.Load()), nil
		},
		Release: func(_ context.Context, until time.Time) error {
			s.released.Store(until.UnixMilli())
			return nil
		},
	}
}

func TestIDsStayWithinTheLease(t *testing.T) {
	for _, offset := range []time.Duration{0, -time.Hour, 10 * time.Minute} {
		for _, lead := range []time.Duration{3 * time.Millisecond, time.Minute} {
			synctest.Test(t, func(t *testing.T) { checkLease(t, offset, lead) })
		}
	}
}

// checkLease has a holder whose clock is off, and a span that begins ahead of the server's.
func checkLease(t *testing.T, offset, lead time.Duration) {
	var server lessor
	from, layout := time.Now().Add(lead), mustLayout(t, "sonyflake").WithEpoch(time.Now().Add(-day))
	config := Config{
		Layout:    layout,
		WallClock: func() time.Time { return time.Now().Add(offset) },
		Logger:    slog.New(slog.DiscardHandler),
	}
	g, err := NewOnLease(t.Context(), config, server.lease(from))
	testkit.Must(t, err)
	var last Parts
	use := func() error {
		ids := make([]int64, 300)
		if err := g.Lane(0).Fill(t.Context(), ids); err != nil {
			return err
		}
		first, _ := layout.Decode(ids[0])
		last, _ = layout.Decode(ids[len(ids)-1])
		endMs := last.Time.Add(layout.Tick()).UnixMilli()
		if first.Node != 7 || first.Time.Before(from) || endMs > server.until.Load() {
			t.Fatalf("IDs from %+v to %+v, in a span from %v to %d", first, last, from, server.until.Load())
		}
		time.Sleep(time.Second)
		return nil
	}
	for range 120 {
		testkit.Must(t, use())
	}
	if count := server.renewals.Load(); count > 25 {
		t.Errorf("two minutes took %d renewals", count)
	}

	server.isLost.Store(true)
	for i := 0; err == nil && i < 10_000; i++ {
		err = use()
	}
	testkit.Is(t, err, ErrCeiling)
	testkit.Is(t, err, errLeaseLost)
	testkit.Must(t, g.Close())
	if released := server.released.Load(); released <= last.Time.UnixMilli() || released > server.until.Load() {
		t.Errorf("it was released from %d on, and the last ID is dated %d", released, last.Time.UnixMilli())
	}
}

func TestEncodeUndoesDecode(t *testing.T) {
	layout := mustLayout(t, "time:39@10ms,shard:4,seq:8,node:12")
	parts, err := layout.Decode(0x1234_5678_9abc_def0)
	testkit.Must(t, err)
	id, err := layout.Encode(parts)
	testkit.Must(t, err)
	testkit.Equal(t, id, 0x1234_5678_9abc_def0)
	at := parts.Time
	for _, bad := range []Parts{{Time: at, Node: 4096}, {Time: at, Seq: -1}, {Time: at, Shard: 16}, {}} {
		if id, err := layout.Encode(bad); err == nil {
			t.Errorf("%+v gave %d", bad, id)
		}
	}
}
