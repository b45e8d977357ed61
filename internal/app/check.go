package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/nextid-project/nextid/bloomcmd"
	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// newQuietApp is for work on a data folder that no server is using.
func newQuietApp(config *conf.Config) *app {
	quiet := *config
	quiet.LogLevel, quiet.MaxMemory = max(config.LogLevel, slog.LevelWarn), 0
	return newApp(&quiet, os.Stderr)
}

// A restingServer is a single server's data, loaded but not served, so nothing in it expires or fires.
type restingServer struct {
	*bloomcmd.Filters
	keys int64
	mark generator.Mark
}

// loadAtRest fails if a key is damaged, or a filter missing.
func (a *app) loadAtRest(ctx context.Context, dir *datadir.Dir) (s restingServer, err error) {
	c := clock.New(machine())
	s.mark, err = id.MarkStore(dir.Store).Load(ctx)
	if err = errors.Join(err, c.Load(ctx, dir.Store)); err != nil {
		return s, err
	}
	space, err := keyspace.Open(ctx, keyspace.Options{Store: dir.Store, Clock: c, Timeout: datadir.CommitTimeout})
	if err != nil {
		return s, err
	}
	s.keys, _ = space.Size()
	s.Filters, err = bloomcmd.Open(space, a.walOptions(dir))
	return s, err
}

// CheckFolder reads all of a stopped server's data folder, and describes it.
func CheckFolder(ctx context.Context, config *conf.Config) (string, error) {
	a := newQuietApp(config)
	dir, err := datadir.OpenExisting(a.disk, config.Dir, a.log)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	records, err := countRecords(ctx, dir)
	isClusters, clusterErr := cluster.HasFolder(ctx, dir.Store)
	if err = errors.Join(err, clusterErr); err != nil {
		return "", err
	}
	if isClusters {
		return "a cluster's folder, whose keys are in etcd", wal.Check(a.walOptions(dir))
	}
	s, err := a.loadAtRest(ctx, dir)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d records, of which %d are keys, and all their filters; its IDs are dated before %s",
		records, s.keys, s.mark.Ceiling.UTC().Format(time.RFC3339)), s.Close()
}

func countRecords(ctx context.Context, dir *datadir.Dir) (count int, err error) {
	snapshot, err := dir.Store.Snapshot(ctx)
	if err != nil {
		return 0, err
	}
	defer snapshot.Close()
	for _, err := range snapshot.All {
		if count++; err != nil || ctx.Err() != nil {
			return count, errors.Join(err, ctx.Err())
		}
	}
	return count, nil
}
