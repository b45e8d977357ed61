package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// A loading is the reading of the keys at the start. Its other fields are set once done is closed.
type loading struct {
	done  chan struct{}
	found []Key
	err   error
}

func (l *loading) isDone() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// live is a [wal.Live].
func (l *loading) live(wait bool) (map[wal.ID]bool, error) {
	if !wait && !l.isDone() {
		return nil, nil
	}
	<-l.done
	ids := make(map[wal.ID]bool, len(l.found))
	for _, key := range l.found {
		ids[IDOf(key.Record)] = true
	}
	return ids, l.err
}

// Open loads the keyspace, which must have its Observers, and restores its filters.
func Open(keys *keyspace.Keyspace, options Options) (c *Catalog, err error) {
	c = &Catalog{keys: keys, owner: cmp.Or[Owner](options.Owner, soleOwner{}), filters: map[wal.ID]*Filter{}}
	c.owner.Attach(c)
	keys.Register(keyspace.Filter, keyspace.Type{BitmapText: c.bitmapText, Finish: c.finish})
	l := c.load()
	var giveUp <-chan time.Time
	if options.Patience > 0 {
		giveUp = time.After(options.Patience)
	}
	select {
	case <-l.done:
	case <-giveUp:
	}
	if c.WAL, err = wal.Open(options.WAL, l.live); err != nil {
		return nil, err
	}
	restored := c.WAL.Filters()
	for _, f := range restored {
		c.filters[f.ID] = c.newFilter(f)
	}
	adopt := func() error { return c.adopt(l, restored, options) }
	if !l.isDone() {
		c.background.Go(func() {
			if err := adopt(); err != nil && !errors.Is(err, context.Canceled) {
				options.WAL.Logger.Error("the data folder is damaged; restore a backup", "error", err)
			}
		})
	} else if err := adopt(); err != nil {
		return nil, errors.Join(err, c.WAL.Close())
	}
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	if !options.IsAtRest {
		c.background.Go(func() { c.keepAging(ctx) })
	}
	return c, nil
}

func (c *Catalog) load() *loading {
	l := &loading{done: make(chan struct{})}
	outcome := c.keys.Load(context.Background(), func(name string, record keyspace.Record) {
		if c.IsOwn(record) {
			l.found = append(l.found, Key{name, record})
		}
	})
	go func() {
		l.err = <-outcome
		close(l.done)
	}()
	return l
}

func (c *Catalog) newFilter(f *wal.Filter) *Filter {
	made := &Filter{Filter: f, Lock: transact.Lock{Log: c.WAL.Log()}}
	if f.IsWindow() {
		c.windows.Store(made, true)
	}
	return made
}

// adopt lists the restored filters that keys referred to at the start, and drops the others.
func (c *Catalog) adopt(l *loading, restored []*wal.Filter, options Options) error {
	isLive, err := l.live(true)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range restored {
		if !isLive[f.ID] {
			c.drop(c.filters[f.ID])
		}
		delete(isLive, f.ID)
	}
	for _, key := range l.found {
		// A filter that has a listing, or has gone, was changed after the start.
		if f := c.filters[IDOf(key.Record)]; f != nil && f.listing.Load() == nil {
			c.list(f, key)
		}
	}
	if options.Owner != nil { // A key may be from a restored etcd, and then only its filter is refused.
		return nil
	}
	for missing := range isLive {
		return fmt.Errorf("%s has lost the filter %v, which a key refers to", options.WAL.Dir, missing)
	}
	c.listsAll.Store(true)
	return nil
}
