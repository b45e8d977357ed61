package link

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store"
)

const (
	cacheBytes    = 32 << 20
	entryOverhead = 250
	// freshFor bounds how long a change takes to arrive if etcd loses its hint.
	freshFor = 5 * time.Second
	// Only so many lookups of keys that are not cached use the store at once, and the others wait only so long.
	coldLookups  = 8
	coldPatience = time.Second
)

var errFlooded = errors.New("too many lookups of keys that are not cached")

// A cache holds hot links. It holds no unknown keys, so a flood of those evicts nothing.
type cache struct {
	ledger *ledger.Ledger
	links  *otter.Cache[string, *cached]
	cold   chan struct{}
	// era ends whenever hints may have been missed.
	era    atomic.Int64
	misses atomic.Uint64
	close  func()
}

type cached struct {
	link
	key    string
	shift  clock.Time
	readAt time.Time
	era    int64
}

func newCache(records *ledger.Ledger) *cache {
	c := &cache{ledger: records, cold: make(chan struct{}, coldLookups), links: otter.Must(&otter.Options[string, *cached]{
		MaximumWeight: cacheBytes,
		Weigher:       func(_ string, entry *cached) uint32 { return uint32(entryOverhead + len(entry.url)) },
	})}
	c.close = records.Store.Watch(store.Prefix(linkPrefix), func(key string) {
		if key == "" {
			c.era.Add(1)
		} else {
			c.forget(strings.TrimPrefix(key, linkPrefix))
		}
	})
	return c
}

// forget also keeps a read that is under way from being cached.
func (c *cache) forget(key string) { c.links.Invalidate(key) }

// find returns nil for an unknown key. It does not keep the key's bytes.
func (c *cache) find(key string, now time.Time) (*cached, error) {
	entry, isCached := c.links.GetIfPresent(key)
	if isCached && entry.era == c.era.Load() && (!c.ledger.Shared || now.Sub(entry.readAt) < freshFor) {
		return entry, nil
	}
	c.misses.Add(1)
	if key = strings.Clone(key); isCached { // A link that is known to be real does not queue behind a flood.
		c.links.ComputeIfPresent(key, func(current *cached) (*cached, otter.ComputeOp) {
			if current == entry {
				return nil, otter.InvalidateOp
			}
			return nil, otter.CancelOp
		})
	}
	entry, err := c.links.Get(context.Background(), key, otter.LoaderFunc[string, *cached](func(ctx context.Context, key string) (*cached, error) {
		if !isCached {
			select {
			case c.cold <- struct{}{}:
				defer func() { <-c.cold }()
			case <-time.After(coldPatience):
				return nil, errFlooded
			}
		}
		return c.read(ctx, key)
	}))
	if errors.Is(err, otter.ErrNotFound) {
		return nil, nil
	}
	return entry, err
}

func (c *cache) read(ctx context.Context, key string) (*cached, error) {
	entry := &cached{key: key, readAt: time.Now(), era: c.era.Load()}
	err := c.ledger.View(ctx, func(tx *ledger.Tx) error {
		if entry.link, entry.shift = loadLink(tx, key), tx.Shift(); !entry.exists() {
			return otter.ErrNotFound
		}
		return nil
	})
	return entry, err
}
