package catalog

import (
	"iter"

	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// A Listing is what a copy knows of a filter's key.
type Listing struct {
	ID       wal.ID
	Name     string
	Deadline keyspace.Time
	IsMirror bool
}

func (l *listing) exported() Listing { return Listing{l.filter.ID, l.name, l.deadline, l.isMirror} }

// Announced visits the listings that a Group's copies should have.
func (c *Catalog) Announced(g *Group) iter.Seq[Listing] {
	return func(visit func(Listing) bool) {
		for _, found := range g.WAL.Filters() {
			var l *listing
			c.mu.Lock()
			if f := c.filters[found.ID]; f != nil {
				l = f.announced
			}
			c.mu.Unlock()
			if l != nil && !visit(l.exported()) {
				return
			}
		}
	}
}

// Lists reports whether a name is listed with the filter that a record gives it.
func (c *Catalog) Lists(name []byte, record keyspace.Record) bool {
	l := c.listed(name)
	return l != nil && l.filter.ID == IDOf(record)
}

// A Follower makes an owner's changes in this server's copy of a Group. It passes over filters that have gone.
type Follower struct {
	Catalog *Catalog
	Group   *Group

	last *Filter // since changes to one filter often come in a row
}

// Apply is [wal.WAL.Apply].
func (w *Follower) Apply(id wal.ID, records []byte, position uint64) error {
	c := w.Catalog
	if w.last == nil || w.last.ID != id {
		w.last = nil
		w.with(id, func(f *Filter) { w.last = f })
	}
	if w.last != nil {
		w.last.Lock.Lock()
	}
	made, err := w.Group.WAL.Apply(id, records, position)
	if w.last != nil {
		w.last.Anchor(c.keys.Clock)
		w.last.Lock.Unlock()
		w.last.resumeAging()
	}
	for _, f := range made {
		f.Anchor(c.keys.Clock)
		c.mu.Lock()
		c.add(w.Group, f)
		c.mu.Unlock()
	}
	return err
}

// List follows [Copies.List].
func (w *Follower) List(l Listing) {
	key := Key{l.Name, keyspace.Record{Deadline: l.Deadline}}
	if l.IsMirror {
		key.Tag = mirrorTag
	}
	w.with(l.ID, func(f *Filter) { w.Catalog.list(f, key) })
}

// Unlist follows [Copies.Unlist].
func (w *Follower) Unlist(id wal.ID) { w.with(id, func(f *Filter) { w.Catalog.setListing(f, nil) }) }

// Drop follows [Copies.Drop].
func (w *Follower) Drop(id wal.ID) { w.with(id, w.Catalog.drop) }

func (w *Follower) with(id wal.ID, use func(*Filter)) {
	w.Catalog.mu.Lock()
	defer w.Catalog.mu.Unlock()
	if f := w.Catalog.filters[id]; f != nil && f.Group == w.Group {
		use(f)
	}
}
