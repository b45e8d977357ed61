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
	"github.com/nextid-project/nextid/internal/cluster/filterowner"
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

func (a *app) startBackups(dir *datadir.Dir, b backend, filters *bloomcmd.Filters) command.Family {
	backups := backup.NewServer(func(ctx context.Context, file io.Writer) error {
		return a.writeBackup(ctx, dir, b, filters, file)
	})
	a.onStop(backups.Close)
	return backups.Family()
}

func (a *app) writeBackup(
	ctx context.Context, dir *datadir.Dir, b backend, filters *bloomcmd.Filters, file io.Writer,
) error {
	c := newCopy(dir)
	c.InCluster = b.isShared
	if !c.InCluster {
		c.Node = &a.config.Generator.Node
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var shared *filterowner.Backup
	var err error
	if c.InCluster {
		if shared, err = a.filterOwner.Load().BeginBackup(ctx); err != nil {
			return err
		}
	}
	// The keys and the list of filters must agree, so both are taken while no other update runs.
	// The bits are read later, each as it is by then. The update writes nothing, so a full disk does not refuse it.
	var records engine.Snapshot
	err = b.engine.Update(ctx, func(tx *engine.Tx) error {
		err := tx.Exclusive()
		if err != nil || records != nil {
			return err
		}
		c.Taken, c.Filters = b.clock.Wall(), filters.Copy(ctx)
		records, err = b.engine.Snapshot(ctx, engine.Everything)
		return err
	})
	if records != nil {
		defer records.Close()
	}
	if err == nil && c.InCluster {
		err = shared.Cover(ctx, records)
		c.Groups, c.MissingFilters = shared.Groups, &shared.Missing
		c.Filters = func(to io.Writer) error { return shared.Write(ctx, to) }
	}
	if err != nil {
		return err
	}
	c.Format = b.format.Format() // It is read after the snapshot, so that it covers all the records.
	c.Mark, err = b.highWaterMark(ctx)
	if err != nil {
		return err
	}
	c.Records = func(visit func(engine.Entry, error) bool) {
		records.All(func(entry engine.Entry, err error) bool { return cluster.Owns(entry.Key) || visit(entry, err) })
	}
	return c.Write(file)
}

func newCopy(dir *datadir.Dir) backup.Copy {
	return backup.Copy{Header: backup.Header{Format: dir.Format(), Version: Version(), Folder: dir.ID}}
}

// BackUpFolder writes a backup that is dated when the folder was last in use.
func BackUpFolder(ctx context.Context, config *conf.Config, file io.Writer) error {
	a := newQuietApp(config)
	dir, err := a.openExistingFolder()
	if err != nil {
		return err
	}
	defer dir.Close()
	isClusters, err := member.HasFolder(ctx, dir.Engine)
	if err != nil || isClusters {
		return cmp.Or(err, errors.New("the folder is a cluster's, whose data is in etcd; "+
			"take the backup from a running server"))
	}
	s, err := a.loadAtRest(ctx, dir)
	if err != nil {
		return err
	}
	defer s.Close()
	records, err := dir.Engine.Snapshot(ctx, engine.Everything)
	if err != nil {
		return err
	}
	defer records.Close()
	c := newCopy(dir)
	c.Taken, c.Mark, c.Records, c.Filters = s.mark.Clock, s.mark, records.All, s.Copy(ctx)
	return c.Write(file)
}
