package link

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
)

// A Finder looks links up for redirects. It is [Direct] or [Cached].
type Finder interface {
	// find does not keep the key's bytes. An unknown key gives a link that does not exist.
	find(key string, now time.Time) (found, error)
	// peek is find for an event loop. It gives up where find would wait.
	peek(key string, now time.Time) (f found, isAtHand bool)
	// forget hears of this server's changes before they are acknowledged. It must not wait.
	forget(key string)
	// misses counts the lookups that memory could not answer.
	misses() uint64
	// stale counts the lookups that were given an old answer, because the store gave none.
	stale() uint64
	close()
}

// found is a link, and the shift of the time that its deadline is in.
type found struct {
	link
	shift clock.Time
}

// Direct is the Finder for an engine that works from memory, and so is a cache itself.
func Direct(records *collection.Collection) Finder { return &direct{records: records} }

type direct struct {
	records *collection.Collection
	missed  atomic.Uint64
}

func (d *direct) peek(key string, _ time.Time) (f found, isAtHand bool) {
	commit, err := d.records.Engine.Try(engine.ReadOnly, func(inner *engine.Tx) error {
		return d.records.Run(inner, func(tx *collection.Tx) error {
			f = found{loadLink(tx, key), tx.Shift()}
			return nil
		})
	})
	return f, err == nil && commit.Log == nil
}

func (d *direct) find(key string, _ time.Time) (found, error) {
	f, wasCold, err := lookUp(d.records, key)
	if wasCold {
		d.missed.Add(1)
	}
	return f, err
}

func (d *direct) misses() uint64 { return d.missed.Load() }
func (*direct) stale() uint64    { return 0 }
func (*direct) forget(string)    {}
func (*direct) close()           {}

func lookUp(records *collection.Collection, key string) (f found, wasCold bool, err error) {
	err = records.View(context.Background(), func(tx *collection.Tx) error {
		f = found{loadLink(tx, key), tx.Shift()}
		wasCold = wasCold || tx.IsPrefetch()
		return nil
	})
	return f, wasCold, err
}
