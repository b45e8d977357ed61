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
	"github.com/nextid-project/nextid/internal/admin/offline"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/cluster/filterowner"
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// quietKeyMemory is small, since work at rest reads each record once.
const quietKeyMemory = 32 << 20

// newQuietApp is for work on a data folder that no server is using.
func newQuietApp(config *conf.Config) *app {
	quiet := *config
	quiet.LogLevel, quiet.MaxMemory = max(config.LogLevel, slog.LevelWarn), 0
	quiet.KeyMemory = quietKeyMemory
	return newApp(&quiet, os.Stderr)
}

func (a *app) openExistingFolder() (*datadir.Dir, error) {
	return datadir.OpenExisting(a.disk, a.config.Dir, a.dirOptions())
}

// A restingServer is a single server's data, loaded but not served, so nothing in it expires or fires.
type restingServer struct {
	*bloomcmd.Filters
	keys int64
	mark generator.Mark
}

// loadAtRest fails if a key is damaged, or a filter missing.
func (a *app) loadAtRest(ctx context.Context, dir *datadir.Dir) (s restingServer, err error) {
	s.mark, err = id.MarkStore(dir.Engine).Load(ctx)
	err = errors.Join(err, offline.ResumeClock(ctx, dir.Engine, a.clock), verifyRecords(ctx, dir.Engine))
	if err != nil {
		return s, err
	}
	keys := keyspace.New(keyspace.Options{Engine: dir.Engine, Clock: a.clock, Logger: a.log})
	defer keys.Close()
	s.Filters, err = a.openFilters(dir, keys)
	s.keys, _ = keys.Size()
	return s, err
}

// CheckFolder reads all of a stopped server's data folder, and describes it.
func CheckFolder(ctx context.Context, config *conf.Config) (string, error) {
	a := newQuietApp(config)
	dir, err := a.openExistingFolder()
	if err != nil {
		return "", err
	}
	defer dir.Close()
	if err := dir.Engine.Verify(ctx); err != nil {
		return "", err
	}
	records, err := countRecords(ctx, dir)
	isClusters, clusterErr := member.HasFolder(ctx, dir.Engine)
	if err := errors.Join(err, clusterErr); err != nil {
		return "", err
	}
	if isClusters {
		logs := a.walOptions(dir)
		return "a cluster's folder, whose keys are in etcd", errors.Join(wal.Check(logs), filterowner.Check(logs))
	}
	s, err := a.loadAtRest(ctx, dir)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, including %s, and all their filters; its IDs are dated before %s",
		command.Counted(records, "record", "records"), command.Counted(s.keys, "key", "keys"),
		s.mark.Ceiling.UTC().Format(time.RFC3339)), s.Close()
}

func countRecords(ctx context.Context, dir *datadir.Dir) (count int, err error) {
	err = engine.Visit(ctx, dir.Engine, engine.Everything, func(engine.Entry) error {
		count++
		return nil
	})
	return count, err
}
