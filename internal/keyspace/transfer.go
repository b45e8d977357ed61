package keyspace

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/sequence"
	"github.com/nextid-project/nextid/internal/store"
)

// A Transfer copies a single server's keys to a cluster's store.
type Transfer struct {
	From, To           store.Store
	FromClock, ToClock *clock.Clock
	// Home keeps the filters.
	Home Home
}

// Check fails if the cluster has a key of the same name.
func (t Transfer) Check(ctx context.Context) error {
	var clashes []string
	err := t.eachPage(ctx, func(page map[string]Record) error {
		return rewrite(ctx, t.To, slices.Collect(maps.Keys(page)), func(name string, there Record) (Record, error) {
			if there.Exists() && !there.expiredAt(t.ToClock.Now()) {
				clashes = append(clashes, name)
			}
			return there, nil
		})
	})
	if err == nil && len(clashes) > 0 {
		err = fmt.Errorf("the cluster already has %d of the keys, such as %.80q; rename or delete them on one side", len(clashes), clashes[:min(3, len(clashes))])
	}
	return err
}

// Run returns the number of keys. It passes over those that it has copied before, and raises a sequence that the cluster has.
func (t Transfer) Run(ctx context.Context) (keys int64, err error) {
	lastToken, _, err := store.GetJSON[int64](ctx, t.From, tokensKey)
	if err == nil {
		err = raiseTokens(ctx, t.To, func(stored int64) int64 { return max(stored, lastToken) })
	}
	if err != nil {
		return 0, err
	}
	shift := t.ToClock.Now() - t.FromClock.Now()
	err = t.eachPage(ctx, func(page map[string]Record) error {
		keys += int64(len(page))
		return rewrite(ctx, t.To, slices.Collect(maps.Keys(page)), func(name string, there Record) (Record, error) {
			record := page[name]
			switch {
			case there.Exists() && there.expiredAt(t.ToClock.Now()), !there.Exists():
			case there.Kind == Sequence && record.Kind == Sequence:
				return there.raised(there.sequence.ReserveThrough(record.sequence.Mark)), nil
			case there.Kind == record.Kind && bytes.Equal(there.Value, record.Value) && (there.Kind == String || there.sharing.home == t.Home):
				return there, nil
			default:
				return there, fmt.Errorf("the cluster has another value under the key %.80q; rename or delete that", name)
			}
			if record.Deadline != Never {
				record.Deadline += shift
			}
			record.sharing.quiet = max(there.sharing.quiet, there.sharing.holders.until())
			if record.Kind == Filter {
				record.sharing.home = t.Home
			}
			if record.Kind == Sequence {
				record.sharing.holders.incarnation = newIncarnation()
			}
			return record, nil
		})
	})
	return keys, err
}

func (t Transfer) eachPage(ctx context.Context, use func(map[string]Record) error) error {
	return eachPage(ctx, t.From, func(r Record) bool { return !r.expiredAt(t.FromClock.Now()) }, use)
}

// raised also ends the ranges that servers hold.
func (r Record) raised(state sequence.State) Record {
	r.sequence, r.sharing.holders.incarnation = state.AtMark(), newIncarnation()
	return r
}
