// Package filterowner lets each of a cluster's filters live on one server, its owner, while any server may change its key.
//
// An owner serves its filters without reading etcd. That is safe because of these invariants.
//
//   - Before another server changes a filter's record, it has the owner invalidate the filter. The owner then
//     reads the record at each use, until that change has landed or can no longer land.
//   - Every such commit compares the owner's contact record. So by rewriting that, the owner fences
//     off all commits that are on their way. The end of its lease does the same.
//   - A lease can be revoked while its owner still trusts it. So an owner that has no contact record keeps
//     its filters' keys as they are until its [peer.Term] has gone too, which another server has then waited out.
//   - After that its filters may be deleted but not renamed, since it would not know where to look. It has
//     stopped trusting its listings by then, and when its next lease epoch begins, it invalidates them all.
//   - The owner's own commits compare its contact record too, and one whose outcome is unknown invalidates its filters.
package filterowner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/syncx"
)

// A Member is this server's place in the cluster.
type Member interface {
	// Epoch numbers an unbroken time during which the others know that this server is up, and gives the earliest that it can end.
	Epoch() (number uint64, until time.Time)
	// Fence rewrites this server's contact record.
	Fence(ctx context.Context) error
	// IsSelf reports whether a contact record is this process's.
	IsSelf(contact engine.Entry) bool
}

// Peers are the other servers, by their data folders.
type Peers interface {
	Forward(call *command.Call, folder uuid.UUID, steps []command.Step, isolated bool) error
	// Tell returns the revision of the contact record that it used, or 0 if the server is down.
	Tell(ctx context.Context, folder uuid.UUID, requests [][]string) (revision int64, err error)
}

// Options set up an Owner.
type Options struct {
	Keys   *keyspace.Keyspace
	Folder uuid.UUID
	Member Member
	Peers  Peers
}

// An Owner is this server's part in the protocol. It implements [catalog.Owner] and [transact.Router].
type Owner struct {
	Options
	catalog atomic.Pointer[catalog.Catalog]

	epoch        uint64       // the one in which the listings were made
	trustedUntil atomic.Int64 // its end, as a keyspace.Time

	routes sync.Map // name to server, for the others' filters that were used lately
	told   sync.Map // invalidation to the revision of the contact record of the owner that has it

	mu      sync.Mutex
	invalid map[wal.ID]*invalidEntry

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New returns an Owner. Call Start once the catalog is open.
func New(options Options) *Owner {
	o := &Owner{Options: options, invalid: map[wal.ID]*invalidEntry{}}
	o.epoch, _ = o.Member.Epoch()
	o.ctx, o.stop = context.WithCancel(context.Background())
	return o
}

// Attach implements [catalog.Owner].
func (o *Owner) Attach(c *catalog.Catalog) { o.catalog.Store(c) }

// Sharing implements [catalog.Owner].
func (o *Owner) Sharing() []byte { return o.Folder[:] }

// Trusts implements [catalog.Owner].
func (o *Owner) Trusts(now time.Time) bool {
	return int64(o.Keys.Clock.At(now)) < o.trustedUntil.Load()
}

// HasHadFilters reports whether any filter has lived on this server since its start.
func (o *Owner) HasHadFilters() bool {
	c := o.catalog.Load()
	return c != nil && c.HasHadFilters()
}

const (
	reviewPeriod = 100 * time.Millisecond
	// Once in so many periods, routes are forgotten and expired filters are looked for.
	periodsToTidy = 20
)

// Start begins to follow the lease, and to review what is invalid.
func (o *Owner) Start() {
	o.followEpoch()
	o.workers.Go(o.endTerms)
	o.workers.Go(func() {
		for round := 1; syncx.Sleep(o.ctx, reviewPeriod); round++ {
			o.followEpoch()
			if round%periodsToTidy == 0 {
				o.tidy()
			}
			_ = o.review() // What fails is tried again.
		}
	})
}

// Close ends the work in the background, and the trust in the listings.
func (o *Owner) Close() error {
	o.stop()
	o.workers.Wait()
	o.trustedUntil.Store(0)
	return nil
}

func (o *Owner) followEpoch() {
	epoch, until := o.Member.Epoch()
	if epoch != o.epoch {
		o.trustedUntil.Store(0)
		// It takes its turn among the updates, so that none of an earlier epoch lists a filter afterwards.
		err := o.Keys.Engine.Update(o.ctx, func(tx *engine.Tx) error {
			tx.OnCommit(func() { o.invalidateListings(func(keyspace.Time) bool { return true }) })
			return nil
		})
		if err != nil {
			return
		}
		o.epoch = epoch
	}
	o.trustedUntil.Store(int64(o.Keys.Clock.At(until)))
}

// tidy also finds the filters whose expired keys another server may have removed, which needs no invalidation.
func (o *Owner) tidy() {
	o.routes.Clear()
	o.told.Clear()
	now := o.Keys.Clock.Now()
	o.invalidateListings(func(deadline keyspace.Time) bool { return deadline != keyspace.Never && deadline < now })
}
