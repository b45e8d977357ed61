package catalog

import (
	"bytes"
	"maps"
	"slices"

	"github.com/nextid-project/nextid/internal/bloom/wal"
)

// A Retention keeps the filters that are dropped while a backup is taken, whose keys that may still have.
type Retention struct {
	c       *Catalog
	dropped []*Filter // guarded by Catalog.mu
}

// Retain begins a Retention, which must be ended.
func (c *Catalog) Retain() *Retention {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &Retention{c: c}
	c.retentions = append(c.retentions, r)
	return r
}

// End lets the filters go.
func (r *Retention) End() {
	r.c.mu.Lock()
	defer r.c.mu.Unlock()
	r.c.retentions = slices.DeleteFunc(r.c.retentions, func(each *Retention) bool { return each == r })
}

// Filters are those that a Group has, or has had since Retain.
func (r *Retention) Filters(g *Group) []*wal.Filter {
	r.c.mu.Lock()
	defer r.c.mu.Unlock()
	all := map[wal.ID]*wal.Filter{}
	for _, f := range r.dropped {
		if bytes.Equal(f.Group.Sharing, g.Sharing) {
			all[f.ID] = f.Filter
		}
	}
	for _, f := range g.WAL.Filters() {
		all[f.ID] = f
	}
	return slices.Collect(maps.Values(all))
}
