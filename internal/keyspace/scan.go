package keyspace

import (
	"context"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

// Scan visits about count keys from a cursor on, and returns the next cursor,
// which is 0 at the end. A key that exists throughout a full scan is visited once.
func (k *Keyspace) Scan(ctx context.Context, cursor uint64, count int, visit func(name string, kind Kind)) (next uint64, err error) {
	now, last := k.clock.Now(), cursor
	err = walk(ctx, k.store, cursor, count+1, func(name string, record Record) bool {
		at := cursorOf(name)
		if count <= 0 && at != last { // A cursor cannot point between two names with one hash.
			next = at
			return false
		}
		if count, last = count-1, at; record.Exists() && !record.expiredAt(now) {
			visit(name, record.Kind)
		}
		return true
	})
	return next, err
}

// Count is the number of keys. In a cluster it must read them all.
func (k *Keyspace) Count(call *command.Call) (keys int64, err error) {
	if k.shared == nil {
		return k.keys.Load(), nil
	}
	ctx, err := call.Block()
	if err != nil {
		return 0, err
	}
	err = walk(ctx, k.store, 0, store.MaxScan, func(_ string, record Record) bool {
		keys += oneIf(record.Exists())
		return true
	})
	return keys, err
}

// walk visits the stored records from a cursor on, until visit returns false.
//
// etcd counts all the keys in a range, whatever the limit, which would make a
// walk quadratic. So each range is twice as wide as the last page turned out to be.
func walk(ctx context.Context, s store.Store, cursor uint64, pageSize int, visit func(name string, record Record) bool) error {
	from, width := storeKeyAt(cursor), uint64(cursorLimit>>10)
	for cursor < cursorLimit && ctx.Err() == nil {
		span := store.Range{From: from, To: storeKeyAt(cursor + width)}
		entries, err := s.Scan(ctx, span, pageSize)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			record, err := decode(entry)
			if err != nil || !visit(nameOf(entry.Key), record) {
				return err
			}
		}
		if len(entries) == 0 {
			from, cursor, width = span.To, cursor+width, 32*width
			continue
		}
		last := entries[len(entries)-1].Key
		reached := cursorOf(nameOf(last))
		from, cursor, width = span.After(last).From, reached, max(2*(reached-cursor), width/2, 1)
	}
	return ctx.Err()
}
