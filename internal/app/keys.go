package app

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nextid-project/nextid/bloomcmd"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/kv"
	"github.com/nextid-project/nextid/internal/feature/lock"
	"github.com/nextid-project/nextid/internal/feature/script"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/seqcmd"
	"github.com/nextid-project/nextid/internal/store"
)

// startKeys opens the keyspace, and the families whose state lives in it.
func (a *app) startKeys(ctx context.Context, dir *datadir.Dir, b backend) (*keyspace.Keyspace, []command.Family, error) {
	space, err := keyspace.Open(ctx, keyspace.Options{Store: b.store, Clock: b.clock, Cluster: b.cluster, Timeout: datadir.CommitTimeout})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the keys: %w", err)
	}
	options := a.walOptions(dir)
	options.MayLack = b.cluster != nil
	a.config.Shown["maxmemory"] = strconv.FormatInt(options.MaxMemory, 10)
	filters, err := bloomcmd.Open(space, options)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot restore the filters: %w", err)
	}
	a.onStop(filters.Close)
	a.space.Store(space)
	space.Start()
	a.onStop(space.Close)

	sequences := seqcmd.Start(space)
	a.onStop(sequences.Close)

	keys, locks := kv.New(space), lock.New(space)
	var shared store.Store
	if b.cluster != nil {
		shared = b.store
	}
	scripts := script.New(space, shared, keys.Family(), keys.StringFamily(), sequences.Family())
	return space, []command.Family{
		sequences.Family(), filters.Family(), keys.Family(), keys.StringFamily(), locks.Family(), scripts.Family(), a.startBackups(dir, b, space, filters),
	}, nil
}

func (a *app) walOptions(dir *datadir.Dir) wal.Options {
	return wal.Options{FS: a.disk, Dir: dir.FiltersPath(), MaxMemory: a.maxMemory(), SyncAlways: a.config.BloomSyncAlways, Logger: a.log}
}
