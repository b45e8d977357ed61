package ledger

import (
	"context"
	"fmt"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/store"
)

// A Transfer copies a single server's ledger to a cluster that has never used its own.
type Transfer struct {
	Name               Name
	From, To           store.Store
	FromClock, ToClock *clock.Clock
	// Origin names the data folder, so that a Transfer that was cut short can be run again.
	Origin string
	// Space is the cluster's.
	Space int64
}

// Check fails if Run would.
func (t Transfer) Check(ctx context.Context) error {
	_, _, _, err := t.plan(ctx)
	return err
}

func (t Transfer) plan(ctx context.Context) (source head, revision int64, isNeeded bool, err error) {
	source, _, err = store.GetJSON[head](ctx, t.From, t.Name.headKey())
	if err != nil || source.Bytes == 0 {
		return source, 0, false, err
	}
	there, revision, err := store.GetJSON[head](ctx, t.To, t.Name.headKey())
	switch {
	case err != nil:
	case revision != 0 && there.Origin != t.Origin:
		err = fmt.Errorf("the cluster has had %s of its own, and two sets cannot be merged; move into a new --etcd-prefix", t.Name)
	case source.Bytes > t.Space:
		err = fmt.Errorf("the %s need %d bytes, which is more than --etcd-%[1]s-space", t.Name, source.Bytes)
	}
	return source, revision, err == nil && (revision == 0 || there.Moving), err
}

// Run returns the number of items. The cluster refuses to use the ledger until it has ended.
func (t Transfer) Run(ctx context.Context) (items int64, err error) {
	h, revision, isNeeded, err := t.plan(ctx)
	if !isNeeded {
		return h.Items, err
	}
	t.FromClock.CatchUp(h.Time - h.Shift)
	h.Shift += t.FromClock.Now() - t.ToClock.Now()
	h.Origin, h.Moving = t.Origin, true
	headKey := t.Name.headKey()
	commit := func(puts []store.Put) (err error) {
		revision, err = t.To.Commit(ctx, store.Txn{
			Compares: []store.Compare{{Key: headKey, Revision: revision}},
			Puts:     append(puts, store.Put{Key: headKey, Value: store.Encode(h)}),
		})
		return err
	}
	var puts []store.Put
	bytes := 0
	for entry, err := range store.All(ctx, t.From, store.Prefix(string(t.Name)+"/")) {
		size := len(entry.Key) + len(entry.Value)
		if err == nil && (len(puts) == mostWrites || bytes+size > mostBytes) {
			err, puts, bytes = commit(puts), nil, 0
		}
		if err != nil {
			return 0, err
		}
		if entry.Key != headKey {
			puts, bytes = append(puts, store.Put{Key: entry.Key, Value: entry.Value}), bytes+size
		}
	}
	h.Moving = false
	return h.Items, commit(puts)
}
