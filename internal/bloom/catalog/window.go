package catalog

import (
	"context"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/syncx"
)

// keepAging frees what idle windows have forgotten, and logs that, so that a reboot does not bring it back.
// No answer waits for this: each command leaves out what has expired by its own time.
func (c *Catalog) keepAging(ctx context.Context) {
	for syncx.Sleep(ctx, agingPeriod) {
		for _, f := range c.aging.takeDue() {
			c.age(f)
		}
	}
}

// age schedules the window again, unless it has nothing left to forget. If it cannot be aged now, it stays due.
func (c *Catalog) age(f *Filter) {
	f.Lock.Lock()
	defer f.Lock.Unlock()
	if l := f.listing.Load(); l != nil && c.serves(l, time.Now(), true) && f.Group.Log.Refusal() == nil {
		f.Age(c.keys.Clock)
	}
	if wait, isAging := f.UntilAging(c.keys.Clock); isAging {
		c.aging.add(f, wait)
	}
}

// Extend is that of the WAL's filter, and also has a window aged again.
func (f *Filter) Extend(lock sync.Locker, design bloom.Design) error {
	defer f.resumeAging()
	return f.Filter.Extend(lock, design)
}

// resumeAging follows whatever may have given a window a layer. A window that is
// scheduled can stay so, since a new layer is never due before an older one.
func (f *Filter) resumeAging() {
	if f.IsWindow() && f.round.Load() == unscheduled {
		f.aging.add(f, 0)
	}
}
