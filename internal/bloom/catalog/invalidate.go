package catalog

import (
	"context"

	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// Listings visits the owned filters that were last known under a name, with their deadlines.
func (c *Catalog) Listings(visit func(id wal.ID, deadline keyspace.Time) bool) {
	for _, found := range c.listings.Range {
		if l := found.(*listing); l.filter.Group.Copies.IsOwner() && !visit(l.filter.ID, l.deadline) {
			return
		}
	}
}

// owned finds a filter, but gives nil if this server has only a copy of it. It needs mu.
func (c *Catalog) owned(id wal.ID) *Filter {
	if f := c.filters[id]; f != nil && f.Group.Copies.IsOwner() {
		return f
	}
	return nil
}

// Invalidate keeps a filter from being listed. It returns the name, if any, under which it was,
// and its Group, which is nil unless this server owns such a filter.
func (c *Catalog) Invalidate(id wal.ID) (names []string, g *Group) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.owned(id)
	if f == nil {
		return nil, nil
	}
	if l := f.listing.Load(); l != nil {
		names = []string{l.name}
	}
	f.isInvalid = true
	c.setListing(f, nil)
	return names, f.Group
}

// Revalidate undoes Invalidate, once no change to the filter's key is pending.
func (c *Catalog) Revalidate(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.owned(IDOf(key.Record)); f != nil {
		f.isInvalid = false
		c.list(f, key)
	}
}

// Drop frees a filter that no key refers to, or ever will. Commands that are using it may go on.
func (c *Catalog) Drop(id wal.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.filters[id]; f != nil {
		c.drop(f)
	}
}

// ForgetKeys notes that the keys of a Group's filters are unknown, and leaves it to FindKeys to find them.
// Unless all is set, it passes over the filters that have a listing.
func (c *Catalog) ForgetKeys(g *Group, all bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgettings++
	for _, f := range c.filters {
		if f.Group == g && !f.isInvalid && (all || f.listing.Load() == nil) {
			c.setListing(f, nil)
			f.forgotten = c.forgettings
		}
	}
}

// Disown forgets all that only the owner of a Group needs to know.
func (c *Catalog) Disown(g *Group) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.filters {
		if f.Group != g {
			continue
		}
		f.isInvalid, f.forgotten = false, 0
		if f.announced == nil { // The next owner will not take back a listing that it does not know of.
			c.setListing(f, nil)
		}
	}
}

// FindKeys reads all the keys. It lists the filters that ForgetKeys has left, and drops those that have no key.
// No commit that was begun before ForgetKeys may still be on its way. A later one is safe, since it lists or
// invalidates its own filter, which FindKeys then leaves alone.
func (c *Catalog) FindKeys(ctx context.Context) error {
	wanted, found := map[wal.ID]bool{}, map[wal.ID]Key{}
	c.mu.Lock()
	latest := c.forgettings
	for id, f := range c.filters {
		if f.forgotten != 0 {
			wanted[id] = true
		}
	}
	c.mu.Unlock()
	if len(wanted) == 0 {
		return nil
	}
	err := engine.Visit(ctx, c.keys.Engine, keyspace.Range, func(entry engine.Entry) error {
		record, err := keyspace.Decode(entry)
		if wanted[IDOf(record)] {
			found[IDOf(record)] = Key{keyspace.NameOf(entry.Key), record}
		}
		return err
	})
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range wanted {
		switch f := c.owned(id); {
		case f == nil || f.forgotten == 0 || f.forgotten > latest:
		case found[id].Exists():
			c.list(f, found[id])
		default:
			c.drop(f)
		}
	}
	return nil
}
