package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nextid-project/nextid/bloomcmd"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster/filterowner"
	"github.com/nextid-project/nextid/internal/cluster/rangelease"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/kv"
	"github.com/nextid-project/nextid/internal/feature/lock"
	"github.com/nextid-project/nextid/internal/feature/node"
	"github.com/nextid-project/nextid/internal/feature/publish"
	"github.com/nextid-project/nextid/internal/feature/script"
	"github.com/nextid-project/nextid/internal/feature/sequence"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/once"
	"github.com/nextid-project/nextid/internal/transact"
	"github.com/nextid-project/nextid/internal/web/console"
)

const (
	// loadWait is how long a single server's start waits for its keys to be read.
	// Damage that is found within that time stops the start.
	loadWait = 500 * time.Millisecond
	// recountPeriod is how often a server in a cluster reads all the keys, to learn what the others have changed.
	recountPeriod = time.Minute
)

// keyParts are what the features on keys need, and differ between a single server and a cluster.
type keyParts struct {
	keys       *keyspace.Keyspace
	router     transact.Router
	leases     sequence.Leases
	filters    catalog.Options
	filterPeer node.Filters
	locks      lock.Options
	scripts    script.Store
}

func (a *app) soleKeyParts(b backend) keyParts {
	return keyParts{
		keys:   keyspace.New(keyspace.Options{Engine: b.engine, Clock: b.clock, Logger: a.log}),
		leases: sequence.Exclusive{}, filters: catalog.Options{Address: a.addresses[0], Patience: loadWait},
		locks: lock.Options{Counters: lock.OneCounter{}}, scripts: script.NoStore{},
	}
}

func (a *app) sharedKeyParts(b backend) keyParts {
	keys := keyspace.New(keyspace.Options{
		Engine: b.engine, Clock: b.clock, ClockSkew: clock.MaxLag, RecountPeriod: recountPeriod,
		Space: a.config.Etcd.KeysSpace, Logger: a.log,
	})
	a.metrics.MustRegister(keys.Metrics()...)
	owner := filterowner.New(filterowner.Options{
		Keys: keys, Engine: b.member.Engine().Fork(), Folder: b.member.FolderID, Contact: b.member.Contact,
		Copies: a.config.FilterCopies, Member: b.member, Peers: b.member.Peers(), Logger: a.log,
	})
	a.filterOwner.Store(owner)
	a.metrics.MustRegister(owner.Metrics()...)
	return keyParts{
		keys: keys, router: owner, leases: rangelease.New(), filters: catalog.Options{Owner: owner}, filterPeer: owner,
		locks: lock.Options{Counters: lock.SpreadCounters{}, Grace: clock.MaxLag}, scripts: script.SharedStore{},
	}
}

// resign runs while the server still serves, since its filters' new owners and copies need it to.
func (a *app) resign(owner *filterowner.Owner) {
	ctx, cancel := context.WithTimeout(context.Background(), a.config.ShutdownTimeout)
	defer cancel()
	owner.Resign(ctx)
	if ctx.Err() != nil {
		a.log.Warn("some filters could not be handed over in time", "after", a.config.ShutdownTimeout)
	}
}

func (a *app) hasHadFilters() bool {
	owner := a.filterOwner.Load()
	return owner != nil && owner.HasHadFilters()
}

// keyFeatures are the features whose state is in the keyspace.
type keyFeatures struct {
	runner     *transact.Runner
	tokens     *once.Tokens
	families   []command.Family
	filterPeer node.Filters
	page       console.Source
}

func (a *app) startKeys(dir *datadir.Dir, b backend) (keyFeatures, error) {
	newParts := a.soleKeyParts
	if b.isShared {
		newParts = a.sharedKeyParts
	}
	parts := newParts(b)
	keys := parts.keys
	runner := transact.New(transact.Options{
		Keys: keys, Engines: b.engines, Separate: b.database != nil, Router: parts.router, Format: b.format,
		AwaitMessages: b.relay.Flush,
	})
	sequences := sequence.New(sequence.Options{Runner: runner, Leases: parts.leases, CounterKeys: a.config.CounterKeys})

	parts.filters.WAL, parts.locks.Runner = a.walOptions(dir), runner
	filters, err := bloomcmd.Open(runner, parts.filters)
	if err != nil {
		return keyFeatures{}, errors.Join(fmt.Errorf("cannot restore the keys and filters: %w", err), keys.Close())
	}
	a.onStop(filters.Close)
	keys.Start()
	a.onStop(keys.Close)
	if owner := a.filterOwner.Load(); owner != nil {
		owner.Start()
		a.onStop(owner.Close)
	}
	sequences.Start()
	a.onStop(sequences.Close)

	tokens := a.startTokens(b, runner)
	publisher := publish.New(runner, a.broker, b.relay)
	values := kv.New(runner)
	callable := []command.Family{values.Family(), values.StringFamily(), values.HashFamily(), sequences.Family()}
	callable = append(callable, filters.BitmapFamily(), publisher.Family())
	scripts := script.New(script.Options{Runner: runner, Store: parts.scripts, Callable: tokens.Offer(callable...)})
	return keyFeatures{
		runner: runner, tokens: tokens, filterPeer: parts.filterPeer,
		families: []command.Family{
			sequences.Family(), filters.Family(), filters.BitmapFamily(), values.Family(), values.StringFamily(),
			values.HashFamily(), lock.New(parts.locks).Family(), scripts.Family(), a.startBackups(dir, b, filters),
			a.startSeries(b, runner),
			publisher.Family(), publisher.PeerFamily(), runner.PeerFamily(),
		},
		page: console.Source{Keys: &console.Keys{Keyspace: keys, SequenceUsage: sequences.UsageOfRecords}},
	}, nil
}

// openFilters is for a single server's folder at rest. It waits until all the keys are read.
func (a *app) openFilters(dir *datadir.Dir, keys *keyspace.Keyspace) (*bloomcmd.Filters, error) {
	runner := transact.New(transact.Options{Keys: keys})
	return bloomcmd.Open(runner, catalog.Options{WAL: a.walOptions(dir), IsAtRest: true})
}

func (a *app) walOptions(dir *datadir.Dir) wal.Options {
	return wal.Options{
		FS: dir.Disk(), Dir: dir.FiltersPath(), MaxMemory: a.memory.filters,
		SyncAlways: a.config.BloomSyncAlways, Logger: a.log,
	}
}
