package app

import (
	"context"
	"io"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/bloom/wal"
)

// Restore makes the data folder that the settings name from a backup.
func Restore(ctx context.Context, config *conf.Config, r restore.Restore, file io.Reader) error {
	a := newQuietApp(config)
	return r.Run(ctx, file, restore.Target{
		Wall: a.clock.Wall,
		Fill: func(fill func(*datadir.Dir) error) error {
			return datadir.Fill(a.disk, config.Dir, a.dirOptions(), fill)
		},
		InstallFilters: func(dir *datadir.Dir, snapshot io.Reader) error {
			return wal.Install(a.walOptions(dir), snapshot)
		},
		Verify:    a.verifyAtRest,
		RaiseMore: skipAhead(r.Token, r.Margin),
	})
}

func (a *app) verifyAtRest(ctx context.Context, dir *datadir.Dir) error {
	s, err := a.loadAtRest(ctx, dir)
	if err != nil {
		return err
	}
	return s.Close()
}
