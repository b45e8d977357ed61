package migrate

import (
	"bytes"
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/admin/offline"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster/rangelease"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/lock"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// A keyTransfer copies a single server's keys to a cluster.
type keyTransfer struct {
	from, to           engine.Engine
	fromClock, toClock *clock.Clock
	// folder keeps the filters.
	folder uuid.UUID
}

// Check fails if the cluster has a key of the same name.
func (t keyTransfer) Check(ctx context.Context) error {
	var clashes []string
	err := t.eachPage(ctx, func(page offline.Page) error {
		return offline.Rewrite(ctx, t.to, page, func(name string, there keyspace.Record) (keyspace.Record, error) {
			if t.isTaken(there) {
				clashes = append(clashes, name)
			}
			return there, nil
		})
	})
	if err == nil && len(clashes) > 0 {
		err = fmt.Errorf("the cluster already has %d of the keys, such as %.80q; rename or delete them on one side",
			len(clashes), clashes[:min(3, len(clashes))])
	}
	return err
}

// Run returns the number of keys.
func (t keyTransfer) Run(ctx context.Context) (keys int64, err error) {
	if err := lock.CarryTokens(ctx, t.from, t.to); err != nil {
		return 0, err
	}
	shift := t.toClock.Now() - t.fromClock.Now()
	err = t.eachPage(ctx, func(page offline.Page) error {
		keys += int64(len(page))
		return offline.Rewrite(ctx, t.to, page, func(name string, there keyspace.Record) (keyspace.Record, error) {
			if t.isTaken(there) {
				return t.merge(name, page[name], there)
			}
			return t.share(page[name], there, shift), nil
		})
	})
	return keys, err
}

// merge passes over a key that has been copied before, and raises a sequence that the cluster has.
func (t keyTransfer) merge(name string, record, there keyspace.Record) (keyspace.Record, error) {
	switch {
	case there.Kind != record.Kind:
	case there.Kind == keyspace.Sequence:
		return offline.WithState(there, offline.StateOf(there).ReserveThrough(offline.StateOf(record).Mark)), nil
	case bytes.Equal(there.Value, record.Value) && (there.Kind.IsInline() || bytes.Equal(there.Sharing, t.folder[:])):
		return there, nil
	}
	return there, fmt.Errorf("the cluster has another value under the key %.80q; rename or delete that", name)
}

// share is a record as the cluster is to have it, in the place of one that is absent or expired.
func (t keyTransfer) share(record, there keyspace.Record, shift keyspace.Time) keyspace.Record {
	if record.Deadline != keyspace.Never {
		record.Deadline += shift
	}
	record.Reserved = there.Reserved
	if there.Kind == keyspace.Sequence {
		record.Reserved = max(there.Reserved, rangelease.Until(there))
	}
	if record.Kind == keyspace.Filter {
		record.Sharing = t.folder[:]
	}
	if record.Kind == keyspace.Sequence {
		rangelease.EndRanges(&record)
	}
	return record
}

func (t keyTransfer) isTaken(there keyspace.Record) bool {
	return there.Exists() && !there.ExpiredAt(t.toClock.Now())
}

func (t keyTransfer) eachPage(ctx context.Context, use func(offline.Page) error) error {
	return offline.EachPage(ctx, t.from, func(r keyspace.Record) bool { return !r.ExpiredAt(t.fromClock.Now()) }, use)
}
