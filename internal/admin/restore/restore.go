// Package restore brings old data back into use: a backup as a new data folder, or a cluster whose etcd has lost data.
//
// Its invariants are these.
//
//   - Old data has forgotten what was issued since. So no server can use it until the
//     high-water marks of its IDs, sequences and tokens have been raised past that.
//   - No high-water mark is ever lowered, so whatever was cut short can be run again.
//   - What looks like a slip, and could not be undone, is done only if the operator insists.
package restore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/admin/backup"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/feature/series"
)

// A Restore makes a new data folder from a backup.
type Restore struct {
	Raise
	// Margin is how far beyond the present the old server's IDs may be dated.
	Margin time.Duration
	// MinID is the largest ID in use, if that is known.
	MinID int64
	// Confirm may refuse, and then nothing is left.
	Confirm func(Plan) error
}

// A Target is the folder to be made, and the steps that need the rest of the server.
type Target struct {
	// Wall reads the wall clock.
	Wall func() time.Time
	// Fill is [datadir.Fill] for the folder.
	Fill func(fill func(*datadir.Dir) error) error
	// InstallFilters gives the folder the backup's snapshot of the filters.
	InstallFilters func(*datadir.Dir, io.Reader) error
	// Verify fails if a key is damaged, or a filter missing.
	Verify func(context.Context, *datadir.Dir) error
	// RaiseMore raises the high-water marks that a Raise does not.
	RaiseMore func(context.Context, engine.Engine) error
}

// A Plan is what the operator is asked to confirm.
type Plan struct {
	backup.Header
	Now, FirstIDTime time.Time
	// Exhausted are the sequences that the skip uses up, and LostFilters those of a cluster's that the backup lacks.
	Exhausted, LostFilters []string
	Series                 series.Effects
}

// LooksMistaken reports whether the plan looks like a slip that could not be undone.
func (p Plan) LooksMistaken() bool {
	lead := max(0, p.Mark.Ceiling.Sub(p.Taken))
	return len(p.Exhausted)+len(p.Series.Exhausted) > 0 || p.FirstIDTime.Sub(p.Now)-lead > farAhead
}

// Run leaves either a whole folder, or one that no server will start on.
func (r Restore) Run(ctx context.Context, file io.Reader, target Target) error {
	contents, err := backup.Open(file)
	if err != nil {
		return err
	}
	began := time.Now()
	plan := Plan{Header: contents.Header, Now: target.Wall()}
	if plan.Format > datadir.FormatVersion {
		return fmt.Errorf("the backup has format %d, from a newer nextid; "+
			"this one reads up to format %d, so upgrade nextid", plan.Format, datadir.FormatVersion)
	}
	mark, err := r.raisedMark(plan)
	if err != nil {
		return err
	}
	plan.FirstIDTime = mark.Ceiling
	return target.Fill(func(dir *datadir.Dir) (err error) {
		plan.LostFilters, err = target.load(ctx, contents, dir)
		if err != nil {
			return err
		}
		plan.Exhausted, err = r.Check(ctx, dir.Engine)
		if err != nil {
			return err
		}
		plan.Series, err = r.series(plan.Now, 0).Check(ctx, dir.Engine)
		if err != nil {
			return err
		}
		if err := r.Confirm(plan); err != nil {
			return err
		}
		// The old server may have run for as long as the question stood.
		mark.Ceiling = mark.Ceiling.Add(time.Since(began))
		_, err = r.Apply(ctx, dir.Engine)
		err = errors.Join(err, r.series(plan.Now, mark.Ceiling.Sub(plan.Now)).Apply(ctx, dir.Engine))
		return errors.Join(err, dir.RaiseFormat(ctx, plan.Format),
			target.RaiseMore(ctx, dir.Engine), id.MarkStore(dir.Engine).Save(ctx, mark))
	})
}

// load gives a folder the backup's data, as a single server's.
func (t Target) load(ctx context.Context, contents *backup.Reader, dir *datadir.Dir) (lostFilters []string, err error) {
	err = contents.Records(func(entries []engine.Entry) error {
		return dir.Engine.Update(ctx, func(tx *engine.Tx) error {
			for _, entry := range entries {
				tx.Put(entry.Key, bytes.Clone(entry.Value)) // The Reader reuses its buffer.
			}
			return nil
		})
	})
	if err == nil {
		err = t.InstallFilters(dir, contents)
	}
	if err == nil && contents.InCluster {
		lostFilters, err = unshare(ctx, dir.Engine, contents.FilterGroups()...)
	}
	if err != nil {
		return nil, err
	}
	return lostFilters, t.Verify(ctx, dir)
}

// raisedMark allows for IDs that were dated ahead of the clock, and have kept their lead ever since.
func (r Restore) raisedMark(plan Plan) (generator.Mark, error) {
	mark, age := plan.Mark, plan.Now.Sub(plan.Taken)
	if age < -r.Margin {
		return mark, fmt.Errorf("the backup was taken at %s, and this machine's clock says %s, "+
			"so it cannot tell how far IDs have got; set the clock, or raise --margin past the difference",
			plan.Taken.UTC().Format(time.RFC3339), plan.Now.UTC().Format(time.RFC3339))
	}
	layout, err := generator.ParseLayout(mark.Layout)
	if err != nil {
		return mark, err
	}
	layout = layout.WithEpoch(mark.Epoch)
	lead, clockLag := max(0, mark.Ceiling.Sub(plan.Taken)), max(0, -age)
	mark.Ceiling, mark.Clock = plan.Now.Add(lead+clockLag+r.Margin), plan.Now
	inUse, err := layout.Decode(r.MinID)
	if beyond := inUse.Time.Add(time.Second); err == nil && beyond.After(mark.Ceiling) {
		mark.Ceiling = beyond
	}
	if err == nil && !mark.Ceiling.Before(layout.End()) {
		err = errors.New("the margin or --min-id is beyond the end of the layout")
	}
	return mark, err
}
