// Package filterowner decides which servers hold each of a cluster's filters, and which of them is its owner.
//
// A filter belongs for life to one group, which its record names. The group's record in etcd lists the servers
// that are in sync, the owner first, so a failover is one write for any number of filters. A group with no record
// is on the folder that it is named after, and has no copies. Package replica streams the changes.
//
// No acknowledged change is lost while one server that is in sync survives, because of these invariants.
//
//   - The owner waits for a copy from before it asks etcd to list that, until etcd has answered a later write
//     that leaves it out. So every server that etcd lists, or may yet list, has all that was acknowledged.
//   - Only a listed server becomes the owner, by a write that raises the group's epoch. Either the owner makes that
//     write once it has stopped serving, or a copy does once the owner's process has no lease.
//   - That copy has first stopped acknowledging, and waited out its promises. So the old owner, even if it still
//     runs, can neither commit a change nor trust its listings, and its other copies' grants have ended.
//   - A server that has restarted may have lost the end of its log, so it gives way to one that has not.
//   - A copy is taken off the list only after its grant has ended, and is emptied only once it has seen that in etcd.
//   - A command that cannot go by a listing reads the group's record along with the key, and goes by that.
//
// An owner serves its filters without reading etcd, while any server may change their keys. These
// invariants make that safe.
//
//   - Before another server changes a filter's record, it has the owner invalidate the filter, there and at the
//     copies. The owner then reads the record at each use, until that change has landed or can no longer land.
//   - Every such commit compares the owner's contact record. So by rewriting that, the owner fences off all commits
//     that are on their way. The end of its lease does the same.
//   - One of the two comes between an owner's last invalidation and the next owner. So the commit compares the group's
//     record too only if the owner has no contact record.
//   - A lease can be revoked while its owner still trusts it. So an owner that has no contact record keeps
//     its filters' keys as they are until its [peer.Term] has gone too, which another server has then waited out.
//   - After that its filters may be deleted but not renamed. It has stopped trusting its listings by then,
//     and whoever serves them next, in a new lease epoch or as a new owner, first reads all the keys again.
//   - The owner's own commits compare the same records, and one whose outcome is unknown invalidates its filters.
package filterowner

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/syncx"
	"github.com/nextid-project/nextid/internal/transact"
)

// A Member is this server's place in the cluster.
type Member interface {
	// Epoch numbers an unbroken time during which the others know that this server is up, and gives
	// the earliest that it can end.
	Epoch() (number uint64, until time.Time)
	// Fence rewrites this server's contact record.
	Fence(ctx context.Context) error
	transact.Format
}

// Peers are the other servers, by their data folders.
type Peers interface {
	Forward(call *command.Call, folder uuid.UUID, steps []command.Step, isolated bool) error
	Relay(call *command.Call, folder uuid.UUID) bool
	// Tell returns the revision of the contact record that it used, or 0 if the server is down.
	Tell(ctx context.Context, folder uuid.UUID, requests [][]string) (revision int64, err error)
	// Connect gives a connection of its own to a process, which lasts as long as the context.
	Connect(ctx context.Context, to peer.Contact) peer.Asker
}

// Options set up an Owner.
type Options struct {
	Keys *keyspace.Keyspace
	// Engine is on the same data as that of the Keys. It has its own writer, since that one may be waiting for a copy.
	Engine  engine.Engine
	Folder  uuid.UUID
	Contact peer.Contact
	// Copies is how many servers should hold each filter.
	Copies int
	Member Member
	Peers  Peers
	Logger *slog.Logger
}

// An Owner is this server's part in the protocol. It implements [catalog.Owner] and [transact.Router].
type Owner struct {
	Options
	self    holder
	catalog atomic.Pointer[catalog.Catalog]
	store   store
	census  census

	epoch        uint64       // the one in which the listings were made
	trustedUntil atomic.Int64 // its end, as a keyspace.Time

	view       atomic.Pointer[view]
	refreshing sync.Mutex
	holdings   atomic.Pointer[map[uuid.UUID]*holding] // it is replaced under refreshing
	mustRelist syncx.Signal
	isStopping atomic.Bool

	open       atomic.Pointer[holding] // the group for new filters
	opening    sync.Mutex
	lastRaise  atomic.Pointer[failedRaise]
	sessions   atomic.Uint64
	rebuilding *rate.Limiter

	exports sync.Map // token to export
	routes  sync.Map // name to group, for the others' filters that were used lately
	told    sync.Map // invalidation to the revision of the contact record of the owner that has it

	mu      sync.Mutex
	invalid map[wal.ID]*invalidEntry
	fencing sync.Mutex

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New returns an Owner. Call Start once the catalog is open.
func New(options Options) *Owner {
	o := &Owner{
		Options: options, self: holder{options.Folder, options.Contact.Process()}, invalid: map[wal.ID]*invalidEntry{},
		mustRelist: syncx.NewSignal(), rebuilding: rate.NewLimiter(rebuildRate, rebuildBurst),
	}
	o.Keys.Observe(&o.census)
	o.view.Store(new(view))
	o.holdings.Store(&map[uuid.UUID]*holding{})
	o.epoch, _ = o.Member.Epoch()
	o.ctx, o.stop = context.WithCancel(context.Background())
	return o
}

func (o *Owner) trustLeft(now time.Time) time.Duration {
	return (keyspace.Time(o.trustedUntil.Load()) - o.Keys.Clock.At(now)).Duration()
}

// HasHadFilters reports whether any filter has been on this server since its start.
func (o *Owner) HasHadFilters() bool {
	c := o.catalog.Load()
	return c != nil && c.HasHadFilters()
}

const (
	reviewPeriod = 100 * time.Millisecond
	// Once in so many periods, routes are forgotten and expired filters are looked for.
	periodsToTidy = 20
	// viewPeriod is for the changes that a watch misses.
	viewPeriod = time.Second
	awaitPoll  = 2 * time.Millisecond
)

// Start begins to follow the lease and the groups, and to review what is invalid.
func (o *Owner) Start() {
	o.followEpoch()
	for _, h := range *o.holdings.Load() {
		o.workers.Go(h.keep)
	}
	o.workers.Go(o.keepView)
	o.workers.Go(o.keepListed)
	o.workers.Go(o.endTerms)
	o.workers.Go(o.tick)
	o.workers.Go(o.keepReviewing)
	o.workers.Go(o.keepEpoch)
}

func (o *Owner) keepReviewing() {
	for round := 1; syncx.Sleep(o.ctx, reviewPeriod); round++ {
		if round%periodsToTidy == 0 {
			o.tidy()
		}
		_ = o.review() // What fails is tried again.
	}
}

// keepEpoch has its own goroutine, since a review may wait for a copy, and the trust must not run out meanwhile.
func (o *Owner) keepEpoch() {
	for syncx.Sleep(o.ctx, reviewPeriod) {
		o.followEpoch()
	}
}

// Close ends the work in the background, and the trust in the listings.
func (o *Owner) Close() error {
	o.stop()
	o.refreshing.Lock() // A refresh may be starting a worker.
	holdings := *o.holdings.Load()
	o.refreshing.Unlock()
	for _, h := range holdings {
		h.close()
	}
	o.workers.Wait()
	o.trustedUntil.Store(0)
	return nil
}

// tick never waits for etcd, so that replies are not held for ever while that is away.
func (o *Owner) tick() {
	for syncx.Sleep(o.ctx, reviewPeriod) {
		for _, h := range *o.holdings.Load() {
			if r := h.replica.Load(); r != nil {
				r.Tick()
			}
			h.wake.Send()
		}
	}
}

func (o *Owner) keepView() {
	changed := syncx.NewSignal()
	for _, prefix := range []string{groupsPrefix, peer.Prefix, leavingPrefix} {
		defer o.Engine.Watch(engine.Prefix(prefix), func(string) { changed.Send() })()
	}
	for {
		pause := viewPeriod
		if _, err := o.refresh(o.ctx); err != nil {
			pause = reviewPeriod
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-o.ctx.Done():
			return
		}
	}
}

// refresh returns a view that was read after it was called. Views never go back.
func (o *Owner) refresh(ctx context.Context) (*view, error) {
	stale := o.view.Load()
	o.refreshing.Lock()
	defer o.refreshing.Unlock()
	if v := o.view.Load(); v.number > stale.number+1 { // Its read began after stale's successor had ended.
		return v, nil
	}
	v, err := readView(ctx, o.Engine)
	if err != nil {
		return nil, err
	}
	v.number, v.others = o.view.Load().number+1, map[uuid.UUID]transact.Server{}
	for folder := range v.servers {
		if folder != o.Folder {
			v.others[folder] = server{o, folder}
		}
	}
	o.view.Store(v)
	for id, g := range v.groups {
		if g.has(o.Folder) {
			o.holdLocked(id)
		}
	}
	o.wakeAll()
	return v, nil
}

func (o *Owner) wakeAll() {
	for _, h := range *o.holdings.Load() {
		h.wake.Send()
	}
}

// holding is nil for a group in which this server has no part.
func (o *Owner) holding(id uuid.UUID) *holding { return (*o.holdings.Load())[id] }

func (o *Owner) hold(id uuid.UUID) *holding {
	if h := o.holding(id); h != nil {
		return h
	}
	o.refreshing.Lock()
	defer o.refreshing.Unlock()
	return o.holdLocked(id)
}

func (o *Owner) holdLocked(id uuid.UUID) *holding {
	if h := o.holding(id); h != nil {
		return h
	}
	h, all := o.newHolding(id), maps.Clone(*o.holdings.Load())
	all[id] = h
	o.holdings.Store(&all)
	if o.ctx.Err() == nil {
		o.workers.Go(h.keep)
	}
	return h
}

// owned are the groups whose changes are made here.
func (o *Owner) owned() []*catalog.Group {
	return slices.DeleteFunc(o.catalog.Load().Groups(), func(g *catalog.Group) bool { return !g.Copies.IsOwner() })
}

// await reports whether a condition comes to hold in time.
func await(ctx context.Context, patience time.Duration, holds func() bool) bool {
	return syncx.Poll(ctx, awaitPoll, patience, holds)
}

// inTurn runs some work among the updates of the keys, so that none which began earlier ends later.
func (o *Owner) inTurn(work func()) error {
	return o.Keys.Engine.Update(o.ctx, func(tx *engine.Tx) error {
		tx.OnCommit(work)
		return tx.Exclusive()
	})
}

// followEpoch extends the trust in the listings to the end of the lease. In a new lease epoch it first gives them up.
func (o *Owner) followEpoch() {
	epoch, until := o.Member.Epoch()
	if epoch != o.epoch {
		o.trustedUntil.Store(0)
		err := o.inTurn(func() {
			for _, g := range o.owned() {
				o.catalog.Load().ForgetKeys(g, true)
			}
		})
		if err != nil {
			return
		}
		o.mustRelist.Send()
		o.epoch = epoch
	}
	o.trustedUntil.Store(max(0, int64(o.Keys.Clock.At(until))))
}

// keepListed reads all the keys again whenever the listings of a group have been given up.
func (o *Owner) keepListed() {
	for {
		select {
		case <-o.mustRelist:
		case <-o.ctx.Done():
			return
		}
		if o.catalog.Load().FindKeys(o.ctx) != nil && syncx.Sleep(o.ctx, reviewPeriod) {
			o.mustRelist.Send()
		}
	}
}

// tidy also finds the filters whose expired keys another server may have removed, which needs no invalidation.
func (o *Owner) tidy() {
	o.routes.Clear()
	o.told.Clear()
	now := o.Keys.Clock.Now()
	for id, deadline := range o.catalog.Load().Listings {
		if deadline != keyspace.Never && deadline < now {
			o.mu.Lock()
			o.invalidate(id)
			o.mu.Unlock()
		}
	}
}
