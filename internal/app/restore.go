package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/admin/backup"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/store"
)

// A Restore makes a new data folder from a backup, with its marks moved past what may have been issued since.
type Restore struct {
	keyspace.Raise
	// Margin is how far beyond the present the old server's IDs may be dated.
	Margin time.Duration
	// Confirm may refuse, and then nothing is left.
	Confirm func(RestorePlan) error
}

// A RestorePlan is what the operator is asked to confirm.
type RestorePlan struct {
	backup.Header
	Now, FirstIDTime time.Time
	// Exhausted are the sequences that the skip uses up, and LostFilters those of a cluster's other servers.
	Exhausted, LostFilters []string
}

// IsDoubtful reports whether the plan looks like a slip that could not be undone.
func (p RestorePlan) IsDoubtful() bool {
	lead := max(0, p.Mark.Ceiling.Sub(p.Taken))
	return len(p.Exhausted) > 0 || p.FirstIDTime.Sub(p.Now)-lead > 24*time.Hour
}

// Run leaves either a whole folder, or one that no server will start on.
func (r Restore) Run(ctx context.Context, config *conf.Config, file io.Reader) error {
	contents, err := backup.Open(file)
	if err != nil {
		return err
	}
	began := time.Now()
	plan := RestorePlan{Header: contents.Header, Now: clock.New(machine()).Wall()}
	if plan.Format > datadir.FormatVersion {
		return fmt.Errorf("the backup has format %d, from a newer nextid; this one reads up to format %d", plan.Format, datadir.FormatVersion)
	}
	mark, err := r.raisedMark(plan, config.Generator.MinID)
	if plan.FirstIDTime = mark.Ceiling; err != nil {
		return err
	}
	a := newQuietApp(config)
	return datadir.Fill(a.disk, config.Dir, a.log, func(dir *datadir.Dir) error {
		if err := a.load(ctx, contents, dir); err != nil {
			return err
		}
		if plan.InCluster {
			if plan.LostFilters, err = keyspace.Unshare(ctx, dir.Store, plan.Folder); err != nil {
				return err
			}
		}
		s, err := a.loadAtRest(ctx, dir)
		if err != nil {
			return err
		}
		plan.Exhausted, err = r.Check(ctx, dir.Store)
		if err = errors.Join(err, s.Close()); err != nil {
			return err
		}
		if err := r.Confirm(plan); err != nil {
			return err
		}
		// The old server may have run for as long as the question stood.
		mark.Ceiling = mark.Ceiling.Add(time.Since(began))
		_, err = r.Apply(ctx, dir.Store)
		return errors.Join(err, skipJobsAhead(r.Raise, r.Margin)(ctx, dir.Store), id.MarkStore(dir.Store).Save(ctx, mark))
	})
}

func (a *app) load(ctx context.Context, contents *backup.Reader, dir *datadir.Dir) error {
	err := contents.Records(func(puts []store.Put) error {
		_, err := dir.Store.Commit(ctx, store.Txn{Puts: puts})
		return err
	})
	if err != nil {
		return err
	}
	return wal.Install(a.walOptions(dir), contents)
}

// raisedMark allows for IDs that were dated ahead of the clock, and have kept their lead ever since.
func (r Restore) raisedMark(plan RestorePlan, minID int64) (generator.Mark, error) {
	mark, age := plan.Mark, plan.Now.Sub(plan.Taken)
	if age < -r.Margin {
		return mark, fmt.Errorf("the backup was taken at %s, and this machine's clock says %s, so it cannot tell how far IDs have got; "+
			"set the clock, or raise --margin past the difference", plan.Taken.UTC().Format(time.RFC3339), plan.Now.UTC().Format(time.RFC3339))
	}
	layout, err := generator.ParseLayout(mark.Layout)
	if err != nil {
		return mark, err
	}
	layout = layout.WithEpoch(mark.Epoch)
	mark.Ceiling, mark.Clock = plan.Now.Add(max(0, mark.Ceiling.Sub(plan.Taken))+max(0, -age)+r.Margin), plan.Now
	inUse, err := layout.Decode(minID)
	if beyond := inUse.Time.Add(time.Second); err == nil && beyond.After(mark.Ceiling) {
		mark.Ceiling = beyond
	}
	if err == nil && !mark.Ceiling.Before(layout.End()) {
		err = errors.New("the margin or --min-id is beyond the end of the layout")
	}
	return mark, err
}
