package catalog

import (
	"bytes"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// A mirror gets the adds of another filter, its source. The invariants are these.
//
//   - A mirror is in its source's Group, so the two always have the same owner and copies.
//   - The source names its mirror in the WAL, before the mirror's key is committed. So whoever has the source,
//     after a crash or on another server, knows of the mirror before it takes an add.
//   - The mirror's record has a Tag, which a rename on any server removes. That decides whether it is still one.
//   - An add that is not sure of the mirror reads both keys in one transaction. So one that races the
//     rename of the mirror over its source goes to both filters, or else finds the mirror under the source's name.

// mirrorTag is the Tag of a mirror's record.
const mirrorTag = 1

// IsMirror reports whether a filter's record is that of a mirror.
func IsMirror(record keyspace.Record) bool { return record.Tag == mirrorTag }

// CreateMirror is Create for a filter that gets the adds of a source, which has no other mirror.
func (c *Catalog) CreateMirror(tx *transact.Tx, name []byte, design bloom.Design, source *Filter) error {
	if err := mayAllocate(tx, design); err != nil {
		return err
	}
	allocate := func(w *wal.WAL) (*wal.Filter, error) { return w.Create(design, false) }
	f, err := c.createIn(source.Group, tx, name, keyspace.Record{Tag: mirrorTag}, allocate)
	if err != nil {
		return err
	}
	source.Lock.Lock()
	defer source.Lock.Unlock()
	replaced := source.Mirror()
	source.SetMirror(wal.Mirror{ID: f.ID, Name: bytes.Clone(name)})
	tx.SyncFirst(source.Lock.Log)
	if replaced != nil { // This Tx may be what ends the earlier mirror, so an abort must bring that back.
		tx.OnEnd(func(outcome engine.Outcome) {
			source.Lock.Lock()
			defer source.Lock.Unlock()
			if outcome == engine.Aborted && source.Group.Copies.IsOwner() {
				source.SetMirror(*replaced)
			}
		})
	}
	return nil
}

// FindMirror is Find for the mirror of a filter that Find gave for a name.
func (c *Catalog) FindMirror(call *command.Call, source *Filter, name []byte) (f *Filter, isSure bool) {
	link := source.Mirror()
	switch {
	case link == nil:
		return nil, true
	case link.ID == 0: // The mirror may have taken the name since.
		return nil, source.isAt(name)
	}
	f, _ = c.Find(call, link.Name)
	if f == nil || f.ID != link.ID {
		return nil, false
	}
	l := f.listing.Load()
	return f, l != nil && l.isMirror
}

// LookupMirror is Lookup for a filter's mirror. It also gives the mirror's name.
func (c *Catalog) LookupMirror(tx *transact.Tx, source *Filter) (f *Filter, name []byte, err error) {
	if source.Mirror() == nil {
		return nil, nil, nil
	}
	if err := tx.Writable(); err != nil { // It must be in order with any Tx that begins or ends a mirror.
		return nil, nil, err
	}
	link := source.Mirror()
	if link.ID == 0 {
		return nil, nil, nil
	}
	if record := tx.Keys.Get(link.Name); IDOf(record) == link.ID && IsMirror(record) {
		f, err = c.resolve(tx, link.Name, record)
		return f, link.Name, err
	}
	if !tx.IsPrefetch() {
		tx.OnCommit(func() { c.endMirror(source, link) })
	}
	return nil, nil, nil
}

// endMirror lets a source's adds do without a transaction again. It does nothing while the mirror's key is
// in question, since a commit whose outcome is unknown may yet make it.
func (c *Catalog) endMirror(source *Filter, link *wal.Mirror) {
	c.mu.Lock()
	f := c.filters[link.ID]
	c.mu.Unlock()
	if f != nil {
		if l := f.listing.Load(); l == nil || l.isMirror {
			return
		}
	}
	source.Lock.Lock()
	defer source.Lock.Unlock()
	if source.Mirror() == link && source.Group.Copies.IsOwner() {
		source.SetMirror(wal.Mirror{})
	}
}
