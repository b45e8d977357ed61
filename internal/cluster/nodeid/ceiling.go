package nodeid

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// CeilingsPrefix starts the keys of the Ceilings, which never go.
const CeilingsPrefix = "cluster/ceilings/"

// CeilingKey holds a node ID's Ceiling.
func CeilingKey(node int64) string { return CeilingsPrefix + strconv.FormatInt(node, 10) }

// A Ceiling is above every ID that a node ID has been used for, by any server.
type Ceiling struct {
	Time time.Time `json:"ceiling"`
	By   uuid.UUID `json:"by"` // a process
	// Window is how far ahead of its clock that process keeps it.
	Window time.Duration `json:"window_ns"`
}

// HighWaterMark is above all the IDs that a cluster has issued.
func HighWaterMark(ctx context.Context, client *etcd.Client, layout generator.Layout) (generator.Mark, error) {
	r, err := cluster.ReplyOf(client.Read(ctx, nil, clientv3.OpGet(cluster.FloorKey), cluster.GetAll(CeilingsPrefix)))
	if err != nil {
		return generator.Mark{}, err
	}
	lowest, err := layout.Decode(cluster.One[cluster.Floor](r, 0).Value.MinID)
	mark := generator.Mark{Layout: layout.String(), Epoch: layout.Epoch(), Ceiling: lowest.Time}
	for _, each := range cluster.All[Ceiling](r, 1, CeilingsPrefix) {
		mark.Ceiling = cluster.Later(mark.Ceiling, each.Value.Time)
	}
	return mark, errors.Join(err, r.Err)
}

var errConfigChanged = fmt.Errorf("%w: the cluster's config has changed, and this server is checking why",
	engine.ErrUnavailable)

// A ceilingStore keeps a generator's ceiling under its node ID, for as long as this server owns that.
type ceilingStore struct {
	holder       *Holder
	claim        atomic.Pointer[claim] // nil while the node ID is not held
	start, clock time.Time
	last         time.Time // the last ceiling that it was given, saved or not
	ahead        savedAhead
	written      int64 // Options.Written, as of the last save
}

// An idle server saves its ceiling further ahead by this part of the window, and then need not save for that long.
// A busy one saves each time, since the ceiling's revision is what shows that etcd has lost its commits.
const idlePart = 8

// savedAhead is a ceiling that etcd has acknowledged under a claim, with no write since.
type savedAhead struct {
	claim *claim
	until time.Time
}

func (s *ceilingStore) Load(context.Context) (generator.Mark, error) {
	if s.start.IsZero() {
		return generator.Mark{}, nil
	}
	layout := s.holder.options.Generator.Layout
	return generator.Mark{Layout: layout.String(), Epoch: layout.Epoch(), Ceiling: s.start, Clock: s.clock}, nil
}

func (s *ceilingStore) Save(ctx context.Context, mark generator.Mark) error {
	options := &s.holder.options
	written := options.Written()
	// A ceiling that is handed back is lower than the last, and is saved as it is.
	isIdle := written == s.written && !s.last.IsZero() && mark.Ceiling.After(s.last)
	s.last, s.written = mark.Ceiling, written
	if held := s.claim.Load(); isIdle && held != nil && held == s.ahead.claim && !mark.Ceiling.After(s.ahead.until) {
		options.OnCeiling(held.node, held.ceiling.Revision, mark)
		return nil
	}
	s.ahead = savedAhead{}
	ceiling := Ceiling{mark.Ceiling, s.holder.process, options.Generator.Window}
	if isIdle {
		extra := (ceiling.Window / idlePart).Truncate(time.Second)
		ceiling.Time, ceiling.Window = ceiling.Time.Add(extra), ceiling.Window+extra
	}
	return s.write(ctx, ceiling, mark)
}

// write stores a ceiling under the claim. It tries again for as long as the node ID is still this server's.
func (s *ceilingStore) write(ctx context.Context, ceiling Ceiling, mark generator.Mark) error {
	options := &s.holder.options
	for held := s.claim.Load(); held != nil; held = s.claim.Load() {
		key := CeilingKey(held.node)
		r, err := cluster.ReplyOf(options.Client.Write(ctx, held.holds(),
			[]clientv3.Op{cluster.Put(key, ceiling, clientv3.NoLease)},
			clientv3.OpGet(ownerKey(held.node)), clientv3.OpGet(key)))
		if err != nil {
			return err
		}
		next := *held
		if r.Succeeded {
			next.ceiling.Revision = r.Header.Revision
			s.claim.CompareAndSwap(held, &next)
			s.ahead = savedAhead{&next, ceiling.Time}
			options.OnCeiling(next.node, next.ceiling.Revision, mark)
			return nil
		}
		// While the owner is the same, only a save of ours whose reply was lost can have moved the ceiling on.
		next.ceiling = cluster.One[Ceiling](r, 1)
		isOwner := cluster.One[owner](r, 0).Created == held.created
		if !isOwner || next.ceiling.Revision < held.ceiling.Revision {
			s.claim.CompareAndSwap(held, nil)
			break
		}
		if next.ceiling.Revision == held.ceiling.Revision {
			// Only the config can have changed, as when the format is raised. The Standing has its new revision
			// once a round has either stopped the generator or found that it may go on.
			next.configRevision = options.Standing().ConfigRevision
			if next.configRevision == held.configRevision {
				options.Recheck()
				return errConfigChanged
			}
		}
		s.claim.CompareAndSwap(held, &next)
	}
	return ErrNotOwner
}
