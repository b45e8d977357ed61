package app

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/nextid-project/nextid/bloomcmd"
	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/backup"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/store"
)

func (a *app) startBackups(dir *datadir.Dir, b backend, space *keyspace.Keyspace, filters *bloomcmd.Filters) command.Family {
	backups := backup.NewServer(func(ctx context.Context, file io.Writer) error {
		c := newCopy(dir)
		if c.InCluster = b.cluster != nil; !c.InCluster {
			c.Node = &a.config.Generator.Node
		}
		var records store.Snapshot
		// The keys and the list of filters must agree. Bits are only ever set, so those can be read later.
		err := space.Pause(ctx, func() (err error) {
			c.Taken, c.Filters = b.clock.Wall(), filters.Copy(ctx)
			records, err = b.store.Snapshot(ctx)
			return err
		})
		if records != nil {
			defer records.Close()
		}
		if err != nil {
			return err
		}
		if c.Mark, err = b.mark(ctx); err != nil {
			return err
		}
		c.Records = func(visit func(store.Entry, error) bool) {
			records.All(func(entry store.Entry, err error) bool { return cluster.Owns(entry.Key) || visit(entry, err) })
		}
		return c.Write(file)
	})
	a.onStop(backups.Close)
	return backups.Family()
}

func newCopy(dir *datadir.Dir) backup.Copy {
	return backup.Copy{Header: backup.Header{Format: datadir.FormatVersion, Version: Version(), Folder: dir.ID}}
}

// BackUpFolder writes a backup that is dated when the folder was last in use.
func BackUpFolder(ctx context.Context, config *conf.Config, file io.Writer) error {
	a := newQuietApp(config)
	dir, err := datadir.OpenExisting(a.disk, config.Dir, a.log)
	if err != nil {
		return err
	}
	defer dir.Close()
	if isClusters, err := cluster.HasFolder(ctx, dir.Store); err != nil || isClusters {
		return cmp.Or(err, errors.New("the folder is a cluster's, whose data is in etcd; take the backup from a running server"))
	}
	s, err := a.loadAtRest(ctx, dir)
	if err != nil {
		return err
	}
	defer s.Close()
	records, err := dir.Store.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer records.Close()
	c := newCopy(dir)
	c.Taken, c.Mark, c.Records, c.Filters = s.mark.Clock, s.mark, records.All, s.Copy(ctx)
	return c.Write(file)
}
