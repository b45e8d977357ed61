package catalog

import (
	"context"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"
)

const agingPeriod = time.Second

// keepAging frees what idle windows have forgotten, and logs that, so that a reboot does not bring it back.
// No answer waits for this: each command leaves out what has expired by its own time.
func (c *Catalog) keepAging(ctx context.Context) {
	for syncx.Sleep(ctx, agingPeriod) {
		for each := range c.windows.Range {
			c.age(each.(*Filter))
		}
	}
}

func (c *Catalog) age(f *Filter) {
	f.Lock.Lock()
	defer f.Lock.Unlock()
	if l := f.listing.Load(); l != nil && c.serves(l, time.Now(), true) && f.Group.Log.Refusal() == nil {
		f.Age(c.keys.Clock)
	}
}
