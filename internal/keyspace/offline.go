package keyspace

import (
	"context"
	"errors"

	"github.com/nextid-project/nextid/internal/store"
)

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
