package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/keyspace"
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
	c = &Catalog{keys: keys, owner: options.Owner, filters: map[wal.ID]*Filter{}, groups: map[*Group]bool{}}
	c.aging = newSchedule()
	keys.Register(keyspace.Filter, keyspace.Type{BitmapText: c.bitmapText, Memory: c.memoryOf, Finish: c.finish})
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	if c.owner != nil {
		c.WAL, err = c.owner.Open(c, options.WAL, c.load().live)
	} else {
		err = c.openAlone(options)
	}
	if err != nil {
		return nil, err
	}
	if !options.IsAtRest {
		c.background.Go(func() { c.keepAging(ctx) })
	}
	return c, nil
}

func (c *Catalog) openAlone(options Options) (err error) {
	sole := &Group{Copies: noCopies{options.Address}}
	c.owner = soleOwner{sole}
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
		return err
	}
	sole.WAL, sole.Log = c.WAL, c.WAL.Log()
	restored := c.WAL.Filters()
	c.AddGroup(sole)
	adopt := func() error { return c.adopt(l, restored, options) }
	if !l.isDone() {
		c.background.Go(func() {
			if err := adopt(); err != nil && !errors.Is(err, context.Canceled) {
				options.WAL.Logger.Error("the data folder is damaged; restore a backup", "error", err)
			}
		})
	} else if err := adopt(); err != nil {
		return errors.Join(err, c.WAL.Close())
	}
	return nil
}

func (c *Catalog) load() *loading {
	l := &loading{done: make(chan struct{})}
	outcome := c.keys.Load(context.Background(), func(name string, record keyspace.Record) {
		if record.Kind == keyspace.Filter {
			l.found = append(l.found, Key{name, record})
		}
	})
	go func() {
		l.err = <-outcome
		close(l.done)
	}()
	return l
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
	for missing := range isLive {
		return fmt.Errorf("%s has lost the filter %v, which a key refers to", options.WAL.Dir, missing)
	}
	c.listsAll.Store(true)
	return nil
}
