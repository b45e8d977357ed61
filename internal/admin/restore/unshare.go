package restore

import (
	"bytes"
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/admin/offline"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// unshare makes a cluster's records those of a single server that has some groups of
// filters. It removes the other filters, and returns their names. No server may be using the engine.
func unshare(ctx context.Context, e engine.Engine, groups ...uuid.UUID) (lost []string, err error) {
	isShared := func(r keyspace.Record) bool { return r.Reserved != keyspace.Never || len(r.Sharing) > 0 }
	err = offline.EachPage(ctx, e, isShared, func(page offline.Page) error {
		return offline.Rewrite(ctx, e, page, func(name string, record keyspace.Record) (keyspace.Record, error) {
			isItsGroup := func(id uuid.UUID) bool { return bytes.Equal(record.Sharing, id[:]) }
			if record.Kind == keyspace.Filter && !slices.ContainsFunc(groups, isItsGroup) {
				lost = append(lost, name)
				return keyspace.Record{}, nil
			}
			record.Reserved, record.Sharing = keyspace.Never, nil
			return record, nil
		})
	})
	slices.Sort(lost)
	return lost, err
}
