package link

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
)

const (
	entryOverhead = 250
	// freshFor bounds how long a change takes to arrive if its hint is lost.
	freshFor = 5 * time.Second
	// Only so many lookups of keys that are not cached use the engine at once, and the others wait only so long.
	coldLookups  = 8
	coldPatience = time.Second
)

var errFlooded = errors.New("too many lookups of keys that are not cached")

// A cache holds hot links. Its invariants are these.
//
//   - An entry is used only for freshFor from when its read began, and only if no hint can have been missed since.
//     While the store does not answer, it is used for staleFor from then.
//   - A change drops the link's entry, and keeps a read that is under way from being cached.
//   - It holds no unknown keys, so a flood of those evicts nothing.
type cache struct {
	records  *collection.Collection
	links    *otter.Cache[string, *cached]
	cold     chan struct{}
	staleFor time.Duration
	// generation ends whenever hints may have been missed.
	generation           atomic.Int64
	missed, staleAnswers atomic.Uint64
	stopWatching         func()
}

type cached struct {
	found
	readAt     time.Time
	generation int64
	reload     atomic.Pointer[reload]
}

// Cached is the Finder for an engine that is a trip away. Its cache takes up to cacheBytes.
func Cached(records *collection.Collection, cacheBytes int64, staleFor time.Duration) Finder {
	links := otter.Must(&otter.Options[string, *cached]{
		MaximumWeight: uint64(cacheBytes),
		Weigher: func(_ string, entry *cached) uint32 {
			return uint32(entryOverhead + len(entry.url) + len(entry.tags))
		},
	})
	c := &cache{records: records, links: links, cold: make(chan struct{}, coldLookups), staleFor: staleFor}
	c.stopWatching = records.Engine.Watch(engine.Prefix(linkPrefix), func(key string) {
		if key == "" {
			c.generation.Add(1)
		} else {
			c.forget(strings.TrimPrefix(key, linkPrefix))
		}
	})
	return c
}

func (c *cache) forget(key string) { c.links.Invalidate(key) }
func (c *cache) misses() uint64    { return c.missed.Load() }
func (c *cache) stale() uint64     { return c.staleAnswers.Load() }
func (c *cache) close()            { c.stopWatching() }

func (c *cache) isFresh(entry *cached, now time.Time) bool {
	return entry.generation == c.generation.Load() && now.Sub(entry.readAt) < freshFor
}

func (c *cache) peek(key string, now time.Time) (f found, isAtHand bool) {
	if entry, isCached := c.links.GetIfPresent(key); isCached && c.isFresh(entry, now) {
		return entry.found, true
	}
	return found{}, false
}

func (c *cache) find(key string, now time.Time) (found, error) {
	entry, isCached := c.links.GetIfPresent(key)
	if isCached && c.isFresh(entry, now) {
		return entry.found, nil
	}
	c.missed.Add(1)
	key = strings.Clone(key)
	if isCached && c.mayBeStale(entry, now) {
		return c.reloadOrKeep(key, entry), nil
	}
	load := c.readInTurn
	if isCached {
		load = c.read // A link that is known to be real does not queue behind a flood.
		c.replace(key, entry, new(cached))
	}
	entry, err := c.links.Get(context.Background(), key, otter.LoaderFunc[string, *cached](load))
	switch {
	case errors.Is(err, otter.ErrNotFound):
		return found{}, nil
	case err != nil:
		return found{}, err
	}
	return entry.found, nil
}

func (c *cache) readInTurn(ctx context.Context, key string) (*cached, error) {
	select {
	case c.cold <- struct{}{}:
		defer func() { <-c.cold }()
		return c.read(ctx, key)
	case <-time.After(coldPatience):
		return nil, errFlooded
	}
}

func (c *cache) read(_ context.Context, key string) (entry *cached, err error) {
	entry = &cached{readAt: time.Now(), generation: c.generation.Load()}
	entry.found, _, err = lookUp(c.records, key)
	if err == nil && !entry.exists() {
		err = otter.ErrNotFound
	}
	return entry, err
}
