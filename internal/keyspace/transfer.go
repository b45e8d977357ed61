package keyspace

import (
	"bytes"
	"context"
	"errors"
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

// eachPage visits the chosen records of a store, a few at a time.
func eachPage(ctx context.Context, s store.Store, chosen func(Record) bool, use func(map[string]Record) error) error {
	page, size := map[string]Record{}, 0
	var useErr error
	err := walk(ctx, s, 0, store.MaxScan, func(name string, record Record) bool {
		if !chosen(record) {
			return true
		}
		page[name], size = record, size+2*len(name)+len(record.Value)+largestHeader
		if !fits(len(page)+1, 2*size) {
			useErr, page, size = use(page), map[string]Record{}, 0
		}
		return useErr == nil
	})
	if err = errors.Join(err, useErr); err != nil || len(page) == 0 {
		return err
	}
	return use(page)
}

// rewrite changes some records in one commit, without a Keyspace.
func rewrite(ctx context.Context, s store.Store, names []string, change func(name string, old Record) (Record, error)) error {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = storeKey(name)
	}
	for {
		entries, err := s.Get(ctx, keys...)
		changed := slots{}
		for i := 0; i < len(entries) && err == nil; i++ {
			var old, record Record
			if old, err = decode(entries[i]); err == nil {
				record, err = change(names[i], old)
			}
			if !record.storesAs(old) {
				changed[names[i]] = &slot{stored: old, current: record}
			}
		}
		if err == nil && len(changed) > 0 {
			_, err = s.Commit(ctx, new(batch).txn(changed, true))
		}
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}
