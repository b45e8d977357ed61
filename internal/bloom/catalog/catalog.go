// Package catalog ties filters to their keys.
//
// A filter's bits are in the WAL, and its key's record holds only its ID. The invariants are these.
//
//   - A record that makes, moves or removes a filter becomes durable only after all that the WAL then holds.
//     So a filter that takes another's place is whole after a crash.
//   - The listings are a cache of the committed records, which lets a command find its filter with no transaction.
//     A listing is not used while a transaction is changing its key, or once its deadline is near.
//   - Another server changes a filter's key only after the filter has been invalidated here. It is then
//     not listed again, and each use reads its record, until the Owner says that no such change is pending.
//   - A change to a filter's key is committed only after the filter's copies have given up its listing.
//     They get a new one only once no MULTI has the filter, so they never show one that is still to be filled.
//   - A filter is dropped once it is sure that no key refers to it.
package catalog

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// A Filter is one of this server's. Its Lock guards its changes.
type Filter struct {
	Lock transact.Lock
	*wal.Filter
	Group *Group

	changes   atomic.Int32            // transactions that are changing its key
	listing   atomic.Pointer[listing] // it changes under Catalog.mu
	isInvalid bool                    // guarded by Catalog.mu, as are the next two
	announced *listing                // the one that its copies have
	forgotten uint64                  // if not 0, the number of the ForgetKeys since which its key has not been seen
	claims    *claims                 // on a bitmap, or nil; guarded by the Lock's mutex
	aging     *schedule               // the Catalog's
	round     atomic.Int64            // in which a window is next aged; it changes under the schedule's mutex
}

type listing struct {
	name     string
	deadline keyspace.Time
	filter   *Filter
	isMirror bool
}

// Options set up a Catalog.
type Options struct {
	WAL wal.Options
	// Owner is nil if all the keyspace's filters are in this WAL.
	Owner Owner
	// Address is that of a server which is alone.
	Address string
	// Patience, if set, bounds how long Open waits for the keys.
	// Until they are read, commands find filters by their records.
	Patience time.Duration
	// IsAtRest is for a folder that is only being read, so that its windows are not aged.
	IsAtRest bool
}

// A Catalog is this server's filters.
type Catalog struct {
	// WAL is the folder's first, beside which any others are opened.
	WAL   *wal.WAL
	keys  *keyspace.Keyspace
	owner Owner

	listings   sync.Map    // by name; it changes under mu
	listsAll   atomic.Bool // so a name that has no listing has no filter
	hasHadOwn  atomic.Bool
	aging      *schedule
	background sync.WaitGroup
	stop       context.CancelFunc

	mu          sync.Mutex
	filters     map[wal.ID]*Filter // with those that are not yet committed
	groups      map[*Group]bool
	forgettings uint64
	retentions  []*Retention
}

// Close syncs the filters. The keyspace must be closed first.
func (c *Catalog) Close() error {
	c.stop()
	c.background.Wait()
	var err error
	for _, g := range c.Groups() {
		if g.WAL != c.WAL {
			err = errors.Join(err, g.WAL.Close())
		}
	}
	return errors.Join(err, c.WAL.Close())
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

// Find returns a key's filter, or nil if it has none. It takes no lock and allocates nothing.
// It is not sure where only a transaction can tell.
func (c *Catalog) Find(call *command.Call, name []byte) (f *Filter, isSure bool) {
	f, isSure = c.find(call, name)
	if f != nil && f.Bitmap != nil {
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
	if !c.serves(l, call.Now, call.Command.Flags.Has(command.Writes)) {
		return nil, false
	}
	return l.filter, true
}

// serves reports whether a listing may be used.
func (c *Catalog) serves(l *listing, now time.Time, toChange bool) bool {
	isCurrent := l.filter.changes.Load() == 0 && l.filter.listing.Load() == l // A change may have ended meanwhile.
	return isCurrent && c.keys.IsBefore(l.deadline, now) && l.filter.Group.Copies.Trusts(now, toChange)
}

func (c *Catalog) listed(name []byte) *listing {
	found, _ := c.listings.Load(unsafe.String(unsafe.SliceData(name), len(name)))
	l, _ := found.(*listing)
	return l
}

// list gives a filter the listing of a key. It needs mu.
func (c *Catalog) list(f *Filter, key Key) { c.setListing(f, c.addListing(f, key)) }

// addListing files a listing under its name, where it is not used until setListing.
// It gives an invalid filter none. It needs mu.
func (c *Catalog) addListing(f *Filter, key Key) *listing {
	c.hasHadOwn.Store(true)
	if f.isInvalid {
		return nil
	}
	l := &listing{key.Name, key.Deadline, f, IsMirror(key.Record)}
	c.listings.Store(key.Name, l)
	return l
}

// setListing puts a listing, or nil, in the place of the filter's earlier one. It needs mu.
func (c *Catalog) setListing(f *Filter, l *listing) {
	if old := f.listing.Swap(l); old != nil {
		c.listings.CompareAndDelete(old.name, old)
	}
	f.forgotten = 0
	f.announce()
}

// announce tells the copies of any change to the listing that commands may use. It needs mu.
func (f *Filter) announce() {
	l := f.listing.Load()
	if _, isOpen := f.Lock.Open(); f.changes.Load() != 0 || !isOpen && l != f.announced {
		l = nil
	}
	switch l {
	case f.announced:
	case nil:
		f.Group.Copies.Unlist(f.ID)
	default:
		f.Group.Copies.List(l.exported())
	}
	f.announced = l
}

// drop forgets a filter, here and in its copies. It needs mu.
func (c *Catalog) drop(f *Filter) {
	c.setListing(f, nil)
	if c.filters[f.ID] == f {
		delete(c.filters, f.ID)
	}
	c.aging.remove(f)
	f.Drop()
	f.Group.Copies.Drop(f.ID)
	for _, r := range c.retentions {
		r.dropped = append(r.dropped, f)
	}
}

// Strains visits the listed filters' false-positive rates, each over the one that it was made for.
func (c *Catalog) Strains(visit func(name string, strain float64) bool) {
	for _, found := range c.listings.Range {
		if l := found.(*listing); l.filter.Bitmap == nil && !visit(l.name, l.filter.Strain()) {
			return
		}
	}
}
