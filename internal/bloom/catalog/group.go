package catalog

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// A Group is the filters of one WAL, which have the same owner and copies. A server that is alone has one.
type Group struct {
	// Sharing is stored in its filters' records, and names the Group there.
	Sharing []byte
	WAL     *wal.WAL
	// Log is what a change to its filters must wait for. Their positions are in it.
	Log    Log
	Copies Copies
}

// A Log has the methods of [wal.Log], but may also wait for copies.
type Log interface {
	command.Log
	engine.Syncer
	Refusal() error
	Position() uint64
	Pace() error
	Sync() error
}

// Copies ties a Group to the other servers that hold it.
type Copies interface {
	// IsOwner reports whether changes are made here, and IsAlone whether they also wait for no other server.
	IsOwner() bool
	IsAlone() bool
	// Trusts reports whether the Group's listings may be used.
	Trusts(now time.Time, toChange bool) bool
	// List, Unlist and Drop pass an owner's changes on, in order with the Log. They must not wait.
	List(Listing)
	Unlist(id wal.ID)
	Drop(id wal.ID)
	// Barrier is a Syncer that waits until the copies have all that was passed on.
	Barrier() engine.Syncer
	// Pending is nil if no failover can undo the changes up to a position. Otherwise a lookup's reply must wait for it.
	Pending(position uint64) command.Log
	Placement() Placement
}

// A Placement says where a Group is. Its counts include the owner.
type Placement struct {
	Owner          string
	Copies, InSync int
}

// An Owner decides which servers have a filter, and keeps the other servers from changing its key unnoticed.
type Owner interface {
	// Open adds the Groups that the folder has, and returns the WAL that has the folder itself.
	Open(c *Catalog, options wal.Options, live wal.Live) (*wal.WAL, error)
	// Locate gives the Group of a filter's record. It fails if the Tx cannot use that here.
	Locate(tx *transact.Tx, name []byte, record keyspace.Record) (*Group, error)
	// Place gives the Group for a new filter.
	Place(tx *transact.Tx) (*Group, error)
	// Guard may refuse a transaction's moves, or add to what their commit rests on.
	Guard(tx *keyspace.Tx, moves []Move) error
	// Ended follows moves that were committed, or may have been.
	Ended(moves []Move, outcome engine.Outcome)
}

// soleOwner is that of a server which is alone. Its Group is opened for it.
type soleOwner struct{ group *Group }

func (o soleOwner) Open(*Catalog, wal.Options, wal.Live) (*wal.WAL, error) { return o.group.WAL, nil }
func (o soleOwner) Place(*transact.Tx) (*Group, error)                     { return o.group, nil }
func (soleOwner) Guard(*keyspace.Tx, []Move) error                         { return nil }
func (soleOwner) Ended([]Move, engine.Outcome)                             {}

func (o soleOwner) Locate(*transact.Tx, []byte, keyspace.Record) (*Group, error) { return o.group, nil }

type noCopies struct{ address string }

func (noCopies) IsOwner() bool               { return true }
func (noCopies) IsAlone() bool               { return true }
func (noCopies) Trusts(time.Time, bool) bool { return true }
func (noCopies) List(Listing)                {}
func (noCopies) Unlist(wal.ID)               {}
func (noCopies) Drop(wal.ID)                 {}
func (noCopies) Barrier() engine.Syncer      { return nil }
func (noCopies) Pending(uint64) command.Log  { return nil }
func (c noCopies) Placement() Placement      { return Placement{c.address, 1, 1} }

// HoldRead follows a read of the filter. It holds the reply until no failover can undo what was read.
func (f *Filter) HoldRead(call *command.Call) {
	copies := f.Group.Copies
	if copies.IsAlone() {
		return
	}
	f.Lock.Lock() // A change that was seen has its position once this is free.
	position := f.Position()
	f.Lock.Unlock()
	log := copies.Pending(position)
	if log != nil && transact.IsIsolated(call) { // The same reply may also answer the transaction's changes.
		log = f.Group.Log
	}
	if log != nil {
		call.After(log, position)
	}
}

// AddGroup takes in a Group's filters, and lists none.
func (c *Catalog) AddGroup(g *Group) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.groups[g] = true
	for _, f := range g.WAL.Filters() {
		c.add(g, f)
	}
}

// add takes in a filter of a Group's WAL. It needs mu.
func (c *Catalog) add(g *Group, made *wal.Filter) *Filter {
	f := &Filter{Filter: made, Group: g, Lock: transact.Lock{Log: g.Log}, aging: c.aging}
	f.Lock.AfterMulti = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		f.announce()
	}
	c.filters[f.ID] = f
	c.hasHadOwn.Store(true)
	f.resumeAging()
	return f
}

// RemoveGroup drops a Group's filters. It leaves the WAL open.
func (c *Catalog) RemoveGroup(g *Group) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.groups, g)
	for _, f := range c.filters {
		if f.Group == g {
			c.drop(f)
		}
	}
}

// Groups are those that there are now.
func (c *Catalog) Groups() []*Group {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.groups))
}

// Status is the state of all the Groups. Its Filters are those that this server owns.
type Status struct {
	wal.Status
	// Copied counts the other servers' filters, and Short the owned ones that have too few copies in sync.
	Copied, Short int
}

// Status reports on the filters.
func (c *Catalog) Status() (all Status) {
	all.MaxMemory = c.WAL.Status().MaxMemory
	for _, g := range c.Groups() {
		status := g.WAL.Status()
		all.Memory, all.LogBytes = all.Memory+status.Memory, all.LogBytes+status.LogBytes
		all.Snapshots, all.Err = all.Snapshots+status.Snapshots, cmp.Or(all.Err, status.Err)
		if !g.Copies.IsOwner() {
			all.Copied += status.Filters
			continue
		}
		all.Filters += status.Filters
		if p := g.Copies.Placement(); p.InSync < p.Copies {
			all.Short += status.Filters
		}
	}
	return all
}
