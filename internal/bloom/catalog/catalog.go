// Package catalog ties filters to their keys.
//
// A filter's bits are in the WAL, and its key's record holds only its ID. The invariants are these.
//
//   - A record that makes, moves or removes a filter becomes durable only after all that the WAL then holds.
//     So a filter that takes another's place is whole after a crash.
//   - The listings are a cache of the committed records, which lets a command find its filter with no transaction.
//     A listing is not used while a transaction is changing its key, or once its deadline is near.
//   - Another server changes a filter's key only after the filter has been invalidated here. It is then
//     not listed again, and each use reads its record, until the Owner says that the record is settled.
//   - A filter is dropped once it is sure that no key refers to it.
package catalog

import (
	"bytes"
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// A Filter is one of this server's. Its Lock guards its changes.
type Filter struct {
	Lock transact.Lock
	*wal.Filter

	changes   atomic.Int32            // transactions that are changing its key
	listing   atomic.Pointer[listing] // it changes under Catalog.mu
	isInvalid bool                    // guarded by Catalog.mu
	claims    *claims                 // on a bitmap, or nil; guarded by the Lock's mutex
}

type listing struct {
	name     string
	deadline keyspace.Time
	filter   *Filter
	isMirror bool
}

// An Owner decides which server has a filter, and keeps the other servers from changing its key unnoticed.
type Owner interface {
	// Attach is called before the keys are read.
	Attach(*Catalog)
	// Sharing marks the records of this server's filters.
	Sharing() []byte
	// Locate is for a record that has another Sharing.
	Locate(name []byte, record keyspace.Record) transact.Server
	// Trusts reports whether listings may be used.
	Trusts(now time.Time) bool
	// Guard may refuse a transaction's moves, or add to what their commit rests on.
	Guard(tx *keyspace.Tx, moves []Move) error
	// Ended follows moves that were committed, or may have been.
	Ended(moves []Move, outcome engine.Outcome)
}

// soleOwner is that of a server which is alone.
type soleOwner struct{}

func (soleOwner) Attach(*Catalog)                                {}
func (soleOwner) Sharing() []byte                                { return nil }
func (soleOwner) Locate([]byte, keyspace.Record) transact.Server { return nil }
func (soleOwner) Trusts(time.Time) bool                          { return true }
func (soleOwner) Guard(*keyspace.Tx, []Move) error               { return nil }
func (soleOwner) Ended([]Move, engine.Outcome)                   {}

// Options set up a Catalog.
type Options struct {
	WAL wal.Options
	// Owner is nil if all the keyspace's filters are in this WAL.
	Owner Owner
	// Patience, if set, bounds how long Open waits for the keys. Until they are read, commands find filters by their records.
	Patience time.Duration
	// IsAtRest is for a folder that is only being read, so that its windows are not aged.
	IsAtRest bool
}

// A Catalog is this server's filters.
type Catalog struct {
	WAL   *wal.WAL
	keys  *keyspace.Keyspace
	owner Owner

	listings   sync.Map    // by name; it changes under mu
	listsAll   atomic.Bool // so a name that has no listing has no filter
	hasHadOwn  atomic.Bool
	windows    sync.Map // the set of the filters that forget
	background sync.WaitGroup
	stop       context.CancelFunc

	mu      sync.Mutex
	filters map[wal.ID]*Filter // with those that are not yet committed
}

// Close syncs the filters. The keyspace must be closed first.
func (c *Catalog) Close() error {
	c.stop()
	c.background.Wait()
	return c.WAL.Close()
}

// HasHadFilters reports whether any filter has lived on this server since its start.
func (c *Catalog) HasHadFilters() bool { return c.hasHadOwn.Load() }

// IDOf reads a filter's record. It is 0, which no filter has, for any other.
func IDOf(record keyspace.Record) wal.ID {
	if record.Kind != keyspace.Filter || len(record.Value) != 8 {
		return 0
	}
	return wal.ID(binary.BigEndian.Uint64(record.Value))
}

// IsOwn reports whether a record is that of a filter on this server.
func (c *Catalog) IsOwn(record keyspace.Record) bool {
	return record.Kind == keyspace.Filter && bytes.Equal(record.Sharing, c.owner.Sharing())
}

// Find returns a key's filter, or nil if it has none. It takes no lock and allocates nothing.
// It is not sure where only a transaction can tell.
func (c *Catalog) Find(call *command.Call, name []byte) (f *Filter, isSure bool) {
	if f, isSure = c.find(call, name); f != nil && f.Bitmap != nil {
		return nil, true
	}
	return f, isSure
}

// find is Find for filters and bitmaps alike.
func (c *Catalog) find(call *command.Call, name []byte) (f *Filter, isSure bool) {
	if call.FollowsWrites {
		return nil, false
	}
	listsAll := c.listsAll.Load()
	l := c.listed(name)
	if l == nil {
		return nil, listsAll
	}
	if !c.serves(l, call.Now) {
		return nil, false
	}
	return l.filter, true
}

// serves reports whether a listing may be used.
func (c *Catalog) serves(l *listing, now time.Time) bool {
	isCurrent := l.filter.changes.Load() == 0 && l.filter.listing.Load() == l // A change may have ended meanwhile.
	return isCurrent && c.keys.IsBefore(l.deadline, now) && c.owner.Trusts(now)
}

func (c *Catalog) listed(name []byte) *listing {
	found, _ := c.listings.Load(unsafe.String(unsafe.SliceData(name), len(name)))
	l, _ := found.(*listing)
	return l
}

// list needs mu.
func (c *Catalog) list(f *Filter, key Key) { c.setListing(f, c.addListing(f, key)) }

// addListing needs mu. It gives an invalid filter none. The listing is not used until setListing.
func (c *Catalog) addListing(f *Filter, key Key) *listing {
	c.hasHadOwn.Store(true)
	if f.isInvalid {
		return nil
	}
	l := &listing{key.Name, key.Deadline, f, IsMirror(key.Record)}
	c.listings.Store(key.Name, l)
	return l
}

// setListing needs mu. It removes the filter's earlier listing.
func (c *Catalog) setListing(f *Filter, l *listing) {
	if old := f.listing.Swap(l); old != nil {
		c.listings.CompareAndDelete(old.name, old)
	}
}

// drop needs mu.
func (c *Catalog) drop(f *Filter) {
	c.setListing(f, nil)
	delete(c.filters, f.ID)
	c.windows.Delete(f)
	f.Drop()
}

// Strains visits the listed filters' false-positive rates, each over the one that it was made for.
func (c *Catalog) Strains(visit func(name string, strain float64) bool) {
	for _, found := range c.listings.Range {
		if l := found.(*listing); l.filter.Bitmap == nil && !visit(l.name, l.filter.Strain()) {
			return
		}
	}
}
