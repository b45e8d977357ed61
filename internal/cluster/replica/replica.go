// Package replica keeps the copies of a group of filters the same as its owner's, by streaming the owner's log.
//
// It does not decide who the owner is, or which copies are in sync. Its invariants are these.
//
//   - The stream has the group's WAL records, which it does not look into, and the changes to its listings.
//     Two replicas with the same history and position have applied the same stream.
//   - A position is committed once the owner and every required copy have logged it. No reply that makes
//     or shows a change is sent before that.
//   - Each acknowledgement is a promise not to take over for the length of a [Lease]. The owner trusts its
//     listings only while it has that promise from every required copy.
//   - A copy answers lookups only under a grant from the owner, which never outlasts the owner's own trust.
//     The owner gives a copy up only once its grant has ended.
//   - A change that is made anywhere but at the owner is never committed. It ends that replica's history,
//     and a replica with none must be rebuilt.
package replica

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
)

const (
	// Lease is the length of a copy's promise, and so also how long a silent copy holds up changes.
	Lease = 1500 * time.Millisecond
	// surePart of a Lease has not passed on another server's clock, even if that runs fast.
	surePart  = Lease * 9 / 10
	heartbeat = 250 * time.Millisecond
	never     = time.Duration(math.MaxInt64)
)

// A role is what a replica does.
type role int32

const (
	// following takes changes only from the stream.
	following role = iota
	leading
	// pausing starts no more commands, and paused also refuses the changes of those that have started.
	pausing
	paused
)

// Options set up a Replica.
type Options struct {
	Catalog *catalog.Catalog
	// Sharing marks the records of the group's filters.
	Sharing []byte
	// TrustLeft is how much longer this server may use an owner's listings, as far as etcd goes.
	TrustLeft func(now time.Time) time.Duration
	// Placement describes the group.
	Placement func() catalog.Placement
}

// A Replica is one server's filters of one group. Its times are durations since it was made, on the monotonic clock.
type Replica struct {
	Group   *catalog.Group
	options Options
	born    time.Time

	// These are read with no lock. All but written change under mu.
	role         atomic.Int32
	head         atomic.Uint64 // the position of the latest change
	committed    atomic.Uint64
	written      atomic.Uint64 // to this server's log
	failed       atomic.Uint64 // up to here, what is not committed is not waited for
	isStalled    atomic.Bool
	isAlone      atomic.Bool  // it leads, and no copy is required
	trustedUntil atomic.Int64 // by the copies' promises, or by the owner's grant

	// receiving is held while a message is applied. Lock it before the catalog's locks, and those before mu.
	receiving sync.Mutex
	isDeaf    bool
	isNew     bool // it is being built, and has no position yet
	heardAt   time.Duration
	run       []byte // records that are applied together

	mu       sync.Mutex
	history  uint64 // 0 is none
	past     point  // where the history before this one ended
	backlog  backlog
	copies   map[*Copy]bool
	waiters  []waiter
	progress progress
}

// A point is a place in a history.
type point struct{ history, position uint64 }

// New returns a Replica that follows. The caller gives its Group a WAL, whose Tap is [Replica.Record].
func New(options Options) *Replica {
	r := &Replica{options: options, born: time.Now(), heardAt: -Lease, copies: map[*Copy]bool{}}
	r.Group = &catalog.Group{Sharing: options.Sharing, Log: changeLog{r}, Copies: r}
	return r
}

func (r *Replica) now() time.Duration { return time.Since(r.born) }

func (r *Replica) is(wanted role) bool { return role(r.role.Load()) == wanted }

// IsOwner implements [catalog.Copies].
func (r *Replica) IsOwner() bool { return !r.is(following) }

// IsServing reports whether the replica is the owner's, and is not being handed over.
func (r *Replica) IsServing() bool { return r.is(leading) }

// Trusts implements [catalog.Copies].
func (r *Replica) Trusts(now time.Time, toChange bool) bool {
	switch role := role(r.role.Load()); {
	case int64(now.Sub(r.born)) >= r.trustedUntil.Load():
		return false
	case role == leading:
		return r.options.TrustLeft(now) > 0
	default:
		return role == following && !toChange
	}
}

// IsOrphan reports whether the replica is a copy that has no grant, and has had only its owner's changes.
func (r *Replica) IsOrphan(now time.Time) bool {
	if r.IsOwner() || r.Trusts(now, false) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.history != 0
}

// Placement implements [catalog.Copies].
func (r *Replica) Placement() catalog.Placement { return r.options.Placement() }

// Record is the WAL's Tap.
func (r *Replica) Record(id wal.ID, records []byte) (position uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	position = r.append(recordsEntry, id, records)
	if r.is(following) { // The command began while this server was the owner.
		r.diverge()
	}
	return position
}

// List implements [catalog.Copies].
func (r *Replica) List(l catalog.Listing) { r.announce(listEntry, l.ID, encodeListing(l)) }

// Unlist implements [catalog.Copies].
func (r *Replica) Unlist(id wal.ID) { r.announce(unlistEntry, id, nil) }

// Drop implements [catalog.Copies].
func (r *Replica) Drop(id wal.ID) { r.announce(dropEntry, id, nil) }

func (r *Replica) announce(kind entryKind, id wal.ID, data []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.IsOwner() {
		r.append(kind, id, data)
	}
}

// append needs mu.
func (r *Replica) append(kind entryKind, id wal.ID, data []byte) (position uint64) {
	if r.backlog.isFull(longestEntryHeader + len(data)) {
		r.trim()
	}
	r.backlog.data = appendEntry(r.backlog.data, kind, id, data)
	position = r.backlog.end()
	r.head.Store(position)
	if r.isAlone.Load() {
		r.committed.Store(position)
	}
	return position
}

// diverge needs mu.
func (r *Replica) diverge() {
	r.history = 0
	r.trustedUntil.Store(0)
	r.fail(r.head.Load())
}

// Lead makes the replica the owner's, with some required copies, which may still have the last owner's grants.
// It serves only after Resume.
func (r *Replica) Lead(copies int) []*Copy {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.past, r.history = point{r.history, r.head.Load()}, rand.Uint64()|1
	r.isDeaf, r.isNew = false, false
	required := make([]*Copy, copies)
	for i := range required {
		required[i] = r.addCopy()
		required[i].isRequired, required[i].isInSync, required[i].grantEnds = true, true, r.now()+Lease
	}
	r.trustedUntil.Store(0)
	r.role.Store(int32(paused))
	r.review()
	return required
}

// Follow ends Lead. The Copies must have stopped running.
func (r *Replica) Follow() {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trustedUntil.Store(0)
	r.isAlone.Store(false)
	r.role.Store(int32(following))
	r.heardAt = r.now() // Its own grants may last as long as a promise.
	clear(r.copies)
	r.fail(r.head.Load())
}

// Close fails all that waits for the replica, now or later. It leaves the WAL open.
func (r *Replica) Close() {
	r.Follow()
	r.SetDeaf(true)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fail(math.MaxUint64)
}
