package catalog

import (
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// Listings visits the filters that were last known under a name, with their deadlines.
func (c *Catalog) Listings(visit func(id wal.ID, deadline keyspace.Time) bool) {
	for _, found := range c.WAL.Filters() {
		if l := c.listingOf(found.ID); l != nil && !visit(found.ID, l.deadline) {
			return
		}
	}
}

func (c *Catalog) listingOf(id wal.ID) *listing {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.filters[id]; f != nil {
		return f.listing.Load()
	}
	return nil
}

// Invalidate keeps a filter from being listed. It returns the name, if any, under which it was.
func (c *Catalog) Invalidate(id wal.ID) (names []string, exists bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.filters[id]
	if f == nil {
		return nil, false
	}
	if l := f.listing.Load(); l != nil {
		names = []string{l.name}
	}
	f.isInvalid = true
	c.setListing(f, nil)
	return names, true
}

// Revalidate undoes Invalidate, for a filter whose key is settled.
func (c *Catalog) Revalidate(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.filters[IDOf(key.Record)]; f != nil {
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
