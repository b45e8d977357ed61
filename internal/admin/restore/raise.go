package restore

import (
	"context"
	"fmt"
	"time"

	"github.com/nextid-project/nextid/internal/admin/offline"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/lock"
	"github.com/nextid-project/nextid/internal/feature/series"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ranges"
)

// largestTokenSkip keeps a generous Skip from using the tokens up.
const largestTokenSkip = 1 << 40

// A Raise moves sequences and tokens past values that a restored engine has forgotten.
// The sequences lose their deadlines, which may have been put off since.
type Raise struct {
	// Skip is how many values each stored sequence skips.
	Skip uint64
	// Past has the highest value in use of some sequences, which the engine may lack.
	Past map[string]int64
	// SeriesSkips replace the Skip for some series.
	SeriesSkips map[string]uint64
}

// series is the Raise of the series, where the old servers' clocks can have been ahead by lead.
func (r Raise) series(now time.Time, lead time.Duration) series.Raise {
	return series.Raise{Skip: r.Skip, Skips: r.SeriesSkips, Now: now, Until: now.Add(lead)}
}

// Check fails if Apply would, and otherwise returns the sequences that the Skip would use up.
func (r Raise) Check(ctx context.Context, e engine.Engine) (exhausted []string, err error) {
	err = r.rewriteAll(ctx, e, func(name string, record keyspace.Record) (keyspace.Record, error) {
		raised, err := r.raise(name, record)
		_, isGiven := r.Past[name]
		if err == nil && !isGiven && hasValuesLeft(record) && !hasValuesLeft(raised) {
			exhausted = append(exhausted, name)
		}
		return record, err
	})
	return exhausted, err
}

func hasValuesLeft(record keyspace.Record) bool {
	return record.Kind == keyspace.Sequence && offline.StateOf(record).Left() > 0
}

// Apply returns the number of sequences that it has raised. No server may be using the engine.
func (r Raise) Apply(ctx context.Context, e engine.Engine) (count int, err error) {
	if err := lock.SkipTokens(ctx, e, r.Token); err != nil {
		return 0, err
	}
	err = r.rewriteAll(ctx, e, func(name string, record keyspace.Record) (keyspace.Record, error) {
		count++
		return r.raise(name, record)
	})
	return count, err
}

// Token is above all that a counter of tokens may have reached since it was stored.
func (r Raise) Token(stored int64) int64 {
	// After a wipe nothing says how far tokens had got, but no counter has risen by one every microsecond.
	return max(stored+int64(min(r.Skip, largestTokenSkip)), min(time.Now().UnixMicro(), command.MaxExact/2))
}

// rewriteAll visits the stored sequences and the keys in Past, each once.
func (r Raise) rewriteAll(ctx context.Context, e engine.Engine, change offline.Change) error {
	isSequence := func(record keyspace.Record) bool { return record.Kind == keyspace.Sequence }
	err := offline.EachPage(ctx, e, isSequence, func(page offline.Page) error {
		for name := range r.Past {
			delete(page, name)
		}
		return offline.Rewrite(ctx, e, page, change)
	})
	for name := range r.Past {
		if err == nil {
			err = offline.Rewrite(ctx, e, offline.Page{name: {}}, change)
		}
	}
	return err
}

func (r Raise) raise(name string, record keyspace.Record) (keyspace.Record, error) {
	past, isGiven := r.Past[name]
	stored, isInteger := command.ParseInt(record.Value)
	var state ranges.State
	switch {
	case len(name) > keyspace.MaxName:
		return record, keyspace.ErrNameTooLong
	case record.Kind == keyspace.Sequence:
		state = offline.StateOf(record)
	case !isGiven: // It has been replaced meanwhile.
		return record, nil
	case record.Exists() && (record.Kind != keyspace.String || !isInteger):
		return record, fmt.Errorf("the key %.80q is neither a sequence nor an integer", name)
	default:
		record = keyspace.Record{Kind: keyspace.Sequence, Reserved: record.Reserved}
		state = ranges.After(max(past, stored))
	}
	record.Deadline = keyspace.Never
	if isGiven {
		return offline.WithState(record, state.ReserveThrough(past)), nil
	}
	return offline.WithState(record, state.Reserve(r.Skip)), nil
}
