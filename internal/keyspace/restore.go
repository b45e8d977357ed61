package keyspace

import (
	"context"
	"maps"
	"slices"

	"github.com/nextid-project/nextid/internal/store"
)

// Unshare makes a cluster's records those of a single server that has one home's
// filters. It removes the other filters, and returns their names. No server may be using the store.
func Unshare(ctx context.Context, s store.Store, home Home) (lost []string, err error) {
	err = eachPage(ctx, s, func(r Record) bool { return r.sharing != sharing{} }, func(page map[string]Record) error {
		return rewrite(ctx, s, slices.Collect(maps.Keys(page)), func(name string, record Record) (Record, error) {
			if record.Kind == Filter && record.sharing.home != home {
				lost = append(lost, name)
				return Record{}, nil
			}
			record.sharing = sharing{}
			return record, nil
		})
	})
	slices.Sort(lost)
	return lost, err
}
