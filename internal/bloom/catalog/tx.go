package catalog

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// quickBytes is the largest filter that is made while other commands wait.
const quickBytes = 256 << 10

var errLost = command.Errorf("the key names a filter that its owner's data folder lacks, as after a restore; " +
	"DEL it and fill it again")

// Lookup returns a key's filter, or nil if the key is absent.
// If the filter is another server's, the whole Tx is run there.
func (c *Catalog) Lookup(tx *transact.Tx, name []byte) (*Filter, error) {
	record := tx.Keys.Get(name)
	switch {
	case !record.Exists():
		return nil, nil
	case record.Kind != keyspace.Filter || record.IsBitmap:
		return nil, keyspace.ErrWrongType
	}
	return c.resolve(tx, name, record)
}

// resolve finds the filter or bitmap that a key's record names.
func (c *Catalog) resolve(tx *transact.Tx, name []byte, record keyspace.Record) (*Filter, error) {
	g, err := c.owner.Locate(tx, name, record)
	if err != nil {
		return nil, err
	}
	if l := c.listed(name); l != nil && l.filter.ID == IDOf(record) && l.filter.Group == g {
		return l.filter, nil
	}
	// The transaction that wrote the record may not have ended yet, and its locks must be taken first.
	if err := tx.Writable(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.filters[IDOf(record)]
	if f == nil || f.Group != g {
		return nil, errLost
	}
	if l := f.listing.Load(); l != nil && l.name == string(name) { // A copy that was behind may have taken the name.
		c.listings.Store(l.name, l)
	}
	return f, nil
}

// Create gives a key a new filter with no bits set. If loading, it is incomplete until it has been given all its bytes.
func (c *Catalog) Create(tx *transact.Tx, name []byte, design bloom.Design, loading bool) (*Filter, error) {
	if err := mayAllocate(tx, design); err != nil {
		return nil, err
	}
	allocate := func(w *wal.WAL) (*wal.Filter, error) { return w.Create(design, loading) }
	return c.create(tx, name, keyspace.Record{}, allocate)
}

// mayAllocate prepares a Tx to make a filter. A large one takes too long to allocate on an event loop.
func mayAllocate(tx *transact.Tx, design bloom.Design) error {
	if design.Bytes() > quickBytes {
		return tx.Exclusive()
	}
	return tx.Writable()
}

// create completes a record with the filter that allocate makes, and stores it. The Tx must be Writable.
func (c *Catalog) create(
	tx *transact.Tx, name []byte, record keyspace.Record, allocate func(*wal.WAL) (*wal.Filter, error),
) (*Filter, error) {
	g, err := c.owner.Place(tx)
	if err != nil {
		return nil, err
	}
	return c.createIn(g, tx, name, record, allocate)
}

func (c *Catalog) createIn(
	g *Group, tx *transact.Tx, name []byte, record keyspace.Record, allocate func(*wal.WAL) (*wal.Filter, error),
) (*Filter, error) {
	err := g.Log.Refusal()
	var made *wal.Filter
	if err == nil {
		made, err = allocate(g.WAL)
	}
	if err != nil {
		// Going on would delete the old filter and leave no new one.
		if slices.ContainsFunc(movesOf(tx.Keys.Changes()), Move.isRemoval) {
			tx.Fail(fmt.Errorf("%w; nothing was done: a filter that a transaction removes counts until it ends", err))
		}
		return nil, err
	}
	c.mu.Lock()
	f := c.add(g, made)
	c.mu.Unlock()
	tx.OnEnd(func(outcome engine.Outcome) {
		if outcome == engine.Aborted {
			c.Drop(f.ID)
		}
	})
	record.Kind, record.Value, record.Sharing = keyspace.Filter, valueOf(f.ID), g.Sharing
	return f, tx.Keys.Put(name, record)
}

// valueOf undoes IDOf.
func valueOf(id wal.ID) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

// A Key is a name and its record, which may be absent.
type Key struct {
	Name string
	keyspace.Record
}

// A Move is all that a transaction does to the key of one filter.
type Move struct {
	ID       wal.ID
	Old, New Key
}

func (m Move) isRemoval() bool { return !m.New.Exists() }

// isRelocation reports whether the key is made, renamed or removed, and not only given a new deadline.
func (m Move) isRelocation() bool {
	return m.Old.Exists() != m.New.Exists() || m.Old.Name != m.New.Name
}

func movesOf(changes []keyspace.Change) (moves []Move) {
	places := map[wal.ID]int{}
	moveOf := func(record keyspace.Record) *Move {
		id := IDOf(record)
		if _, isKnown := places[id]; !isKnown {
			places[id], moves = len(moves), append(moves, Move{ID: id})
		}
		return &moves[places[id]]
	}
	for _, change := range changes {
		if change.Old.Kind == keyspace.Filter {
			m := moveOf(change.Old)
			if !m.Old.Exists() {
				m.Old = Key{change.Name, change.Old}
			}
			if m.New.Name == change.Name { // Otherwise it has just been renamed.
				m.New = Key{}
			}
		}
		if change.New.Kind == keyspace.Filter {
			moveOf(change.New).New = Key{change.Name, change.New}
		}
	}
	return moves
}

// finish sees each transaction that changes a filter's key.
func (c *Catalog) finish(tx *keyspace.Tx, changes []keyspace.Change) error {
	if tx.Engine.Mode() == engine.ReadOnly {
		return nil
	}
	moves := movesOf(changes)
	if err := c.owner.Guard(tx, moves); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	filters := make([]*Filter, len(moves)) // nil for those of other servers
	for i, m := range moves {
		f := c.owned(m.ID)
		filters[i] = f
		if f == nil {
			continue
		}
		f.changes.Add(1)
		f.announce()
		g := f.Group
		if m.isRelocation() {
			tx.Engine.Fail(g.Log.Refusal())
			tx.Engine.SyncFirst(g.Log)
		} else if !g.Copies.IsAlone() {
			tx.Engine.SyncFirst(g.Copies.Barrier())
		}
	}
	tx.Engine.OnEnd(func(outcome engine.Outcome) { c.end(moves, filters, outcome) })
	return nil
}

func (c *Catalog) end(moves []Move, filters []*Filter, outcome engine.Outcome) {
	if outcome == engine.Committed {
		c.publish(moves, filters)
	}
	if outcome != engine.Aborted {
		c.owner.Ended(moves, outcome)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range filters {
		if f != nil {
			f.changes.Add(-1)
			f.announce()
		}
	}
}

// publish adds all the new listings before it removes any,
// so that a name which passes from one filter to another always has one.
func (c *Catalog) publish(moves []Move, filters []*Filter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	listings, filters := make([]*listing, len(moves)), slices.Clone(filters)
	for i, m := range moves {
		if filters[i] != c.owned(m.ID) { // Another server has become its owner, and will say what its key is.
			filters[i] = nil
		}
		if filters[i] != nil && !m.isRemoval() {
			listings[i] = c.addListing(filters[i], m.New)
		}
	}
	for i, m := range moves {
		switch {
		case filters[i] == nil:
		case m.isRemoval():
			c.drop(filters[i])
		default:
			c.setListing(filters[i], listings[i])
		}
	}
}
