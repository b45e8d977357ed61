package keyspace

import (
	"context"

	"github.com/nextid-project/nextid/internal/store"
)

// Scan visits about count keys from a cursor on, and returns the next cursor,
// which is 0 at the end. A key that exists throughout a full scan is visited once.
func (k *Keyspace) Scan(ctx context.Context, cursor uint64, count int, visit func(name string, kind Kind)) (next uint64, err error) {
	now, last := k.clock.now(), cursor
	err = k.walk(ctx, cursor, count+1, func(name string, record Record) bool {
		at := cursorOf(name)
		if count <= 0 && at != last { // A cursor cannot point between two names with one hash.
			next = at
			return false
		}
		if count, last = count-1, at; !record.expiredAt(now) {
			visit(name, record.Kind)
		}
		return true
	})
	return next, err
}

// walk visits the stored records from a cursor on, until visit returns false.
func (k *Keyspace) walk(ctx context.Context, cursor uint64, pageSize int, visit func(name string, record Record) bool) error {
	if cursor >= cursorLimit {
		return nil
	}
	for span := (store.Range{From: storeKeyAt(cursor), To: store.Prefix(storePrefix).To}); ctx.Err() == nil; {
		entries, err := k.store.Scan(ctx, span, pageSize)
		if err != nil || len(entries) == 0 {
			return err
		}
		for _, entry := range entries {
			record, err := decode(entry)
			if err != nil || !visit(nameOf(entry.Key), record) {
				return err
			}
		}
		span = span.After(entries[len(entries)-1].Key)
	}
	return ctx.Err()
}
