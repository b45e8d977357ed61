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
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/datadir"
	"github.com/nextid-project/nextid/internal/idcmd"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// newQuietApp is for work on a data folder that no server is using.
func newQuietApp(config *conf.Config) *app {
	quiet := *config
	quiet.LogLevel, quiet.MaxMemory = max(config.LogLevel, slog.LevelWarn), 0
	return newApp(&quiet, os.Stderr)
}

// CheckFolder reads all of a stopped server's data folder, and describes it.
func CheckFolder(ctx context.Context, config *conf.Config) (string, error) {
	a := newQuietApp(config)
	dir, err := datadir.OpenExisting(a.disk, config.Dir, a.log)
	if err != nil {
		return "", err
	}
	description, err := a.inspect(ctx, dir)
	return description, errors.Join(err, dir.Close())
}

func (a *app) inspect(ctx context.Context, dir *datadir.Dir) (string, error) {
	snapshot, err := dir.Store.Snapshot(ctx)
	if err != nil {
		return "", err
	}
	defer snapshot.Close()
	records := 0
	for _, err := range snapshot.All {
		if records++; errors.Join(err, ctx.Err()) != nil {
			return "", errors.Join(err, ctx.Err())
		}
	}
	if cluster.RefuseFolder(ctx, dir.Store) != nil {
		return "a cluster's folder, whose store is whole; its filters are checked when the server starts, since etcd has their keys", nil
	}

	c := clock.New(machine())
	mark, err := idcmd.MarkStore(dir.Store).Load(ctx)
	if err = errors.Join(err, c.Load(ctx, dir.Store)); err != nil {
		return "", err
	}
	space, err := keyspace.Open(ctx, keyspace.Options{Store: dir.Store, Clock: c, Timeout: datadir.CommitTimeout})
	if err != nil {
		return "", err
	}
	filters, err := bloomcmd.Open(space, a.vaultOptions(dir))
	if err != nil {
		return "", err
	}
	keys, _ := space.Size()
	return fmt.Sprintf("%d records, of which %d are keys, and all their filters; its IDs are dated before %s",
		records, keys, mark.Ceiling.UTC().Format(time.RFC3339)), filters.Close()
}
