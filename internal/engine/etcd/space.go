package etcd

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// mostInFile is the share of the quota that the file, with its free pages, may take before writes are refused.
	mostInFile = 0.9
	// compactionRoom is for the pages that a compaction copies before it frees any.
	compactionRoom = 256 << 20
	// A server may write this part of the free space before it must measure again,
	// so that several together cannot overrun it.
	unmeasuredPart = 16
	// entryOverhead is what etcd itself reckons for a put, beyond its key and value.
	entryOverhead = 256
	// sizeLag covers the 100 ms for which etcd holds writes back from its file.
	sizeLag        = 125 * time.Millisecond
	measureTimeout = time.Second
	// quotaLife is how long a quota from the metrics page, which is long, is believed.
	quotaLife = 10 * time.Second

	alarmRemedy = "compact etcd, defragment each member, and then run `etcdctl alarm disarm`"
)

// A Space keeps the end of etcd's quota for what is not written through its Engines: the ceilings and the leases.
// A nil Space refuses nothing.
type Space struct {
	client *Client
	usage  atomic.Pointer[Usage]
	// These count the bytes that were sent, and those of them that the usage includes.
	written, measured atomic.Int64

	measuring sync.Mutex
	quotaRead time.Time
}

// NewSpace returns a Space that knows nothing until it has measured.
func NewSpace(client *Client) *Space {
	s := &Space{client: client}
	s.usage.Store(&Usage{})
	return s
}

// Usage is the last that was measured.
func (s *Space) Usage() Usage { return *s.usage.Load() }

// Written rises with each commit.
func (s *Space) Written() int64 { return s.written.Load() }

// Measure asks etcd. What it cannot learn stays as it was.
func (s *Space) Measure(ctx context.Context) error {
	s.measuring.Lock()
	defer s.measuring.Unlock()
	written := s.written.Load()
	if written > s.measured.Load() {
		syncx.Sleep(ctx, sizeLag)
	}
	defer s.measured.Store(written)
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	u, err := s.client.usage(ctx)
	hasStatus := err == nil
	switch {
	case hasStatus && u.Quota != 0:
	case hasStatus && time.Since(s.quotaRead) < quotaLife:
		u.Quota = s.Usage().Quota
	case hasStatus || IsDenial(err):
		var page Usage
		page, err = s.client.usageFromMetrics(ctx)
		u.Quota = s.Usage().Quota
		if err == nil {
			u.Size, u.InUse, u.Quota, s.quotaRead = page.Size, page.InUse, page.Quota, time.Now()
		}
	}
	if hasStatus || err == nil {
		s.usage.Store(&u)
	}
	return err
}

// mostInUse is what data and history may take. It leaves a fifth of the quota, or up to half of a small one.
func (u Usage) mostInUse() int64 { return u.Quota - max(u.Quota/5, min(u.Quota/2, compactionRoom)) }

// Fullness is 1 where writes begin to be refused.
func (u Usage) Fullness() float64 {
	if u.Quota <= 0 {
		return 0
	}
	return max(float64(u.InUse)/float64(u.mostInUse()), float64(u.Size)/float64(u.Quota)/mostInFile)
}

// Refusal is why writes are refused, or nil.
func (u Usage) Refusal() error {
	switch {
	case u.HasAlarm:
		return command.OutOfMemory.Errorf("etcd has reached its quota, and takes no writes; %s", alarmRemedy)
	case u.Fullness() < 1:
		return nil
	case u.InUse < u.mostInUse():
		return command.OutOfMemory.Errorf("etcd's file has %d of its quota of %d bytes, "+
			"and the rest is kept for IDs; defragment each member", u.Size, u.Quota)
	}
	return command.OutOfMemory.Errorf("etcd's data and history have %d of its quota of %d bytes, "+
		"and the rest is kept for IDs; delete what you can and compact etcd, or raise its --quota-backend-bytes",
		u.InUse, u.Quota)
}

// check refuses writes for which there is no room.
// After the alarm, etcd takes not even the puts that go with a deletion.
func (s *Space) check(writes *engine.Writes) error {
	if s == nil {
		return nil
	}
	u := s.Usage()
	refusal := u.Refusal()
	if refusal == nil {
		return nil
	}
	for w := range writes.All {
		if !w.Deleted && (u.HasAlarm || !w.Frees) {
			return refusal
		}
	}
	return nil
}

// spend counts a commit, and measures if this server has written its part. So the next check knows of it.
func (s *Space) spend(writes *engine.Writes) {
	if s == nil || writes.Len() == 0 {
		return
	}
	u := s.Usage()
	unmeasured := s.written.Add(int64(writes.Bytes()+entryOverhead*writes.Len())) - s.measured.Load()
	if u.Quota > 0 && u.Refusal() == nil && unmeasured > (u.Quota-u.InUse)/unmeasuredPart {
		_ = s.Measure(context.Background()) // If etcd is down, the next commit says so.
	}
}
