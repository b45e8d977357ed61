package app

import (
	"context"
	"io"

	"github.com/nextid-project/nextid/bloomcmd"
	"github.com/nextid-project/nextid/internal/backup"
	"github.com/nextid-project/nextid/internal/backupcmd"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/datadir"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/store"
)

func (a *app) startBackups(dir *datadir.Dir, b backend, space *keyspace.Keyspace, filters *bloomcmd.Filters) command.Family {
	backups := backupcmd.New(func(ctx context.Context, file io.Writer) error {
		c := backup.Copy{Header: backup.Header{Format: datadir.FormatVersion, Version: Version(), Folder: dir.ID, InCluster: b.cluster != nil}}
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
