package keyspace

import (
	"context"

	"github.com/nextid-project/nextid/internal/engine"
)

const largestPage = 256

// Scan visits about count keys from a cursor on, and returns the next cursor,
// which is 0 at the end. A key that exists throughout a full scan is visited once.
func (tx *Tx) Scan(cursor uint64, count int, visit func(name string, kind Kind)) (next uint64) {
	last := cursor
	tx.walk(cursor, min(max(count, 0), largestPage-1)+1, func(key string, record Record) bool {
		at := cursorOf(key)
		if count <= 0 && at != last { // A cursor cannot point between two names with one hash.
			next = at
			return false
		}
		count, last = count-1, at
		if tx.kindOf(record) != Absent {
			visit(NameOf(key), record.ShownKind())
		}
		return true
	})
	return next
}

// Each visits the keys that exist, as of one moment, and holds up no transaction.
func (k *Keyspace) Each(ctx context.Context, visit func(name string, record Record)) error {
	k.readers.RLock()
	defer k.readers.RUnlock()
	if err := k.ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(k.ctx, cancel)()
	snapshot, err := k.Engine.Snapshot(ctx, Range)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	now := k.Clock.Now()
	return engine.VisitAll(ctx, snapshot, func(entry engine.Entry) error {
		record, err := Decode(entry)
		if err == nil && record.Exists() && !record.ExpiredAt(now) {
			visit(NameOf(entry.Key), record)
		}
		return err
	})
}

// Count is the number of keys. It reads them all, unless the Keyspace is sure of its own count.
func (tx *Tx) Count() (keys int64) {
	if !tx.k.isCounted.Load() {
		tx.walk(0, largestPage, func(_ string, record Record) bool {
			keys += oneIf(record.Exists())
			return true
		})
		return keys
	}
	if tx.Engine.Mode() == engine.ReadWrite { // The count leaves out updates that are not yet durable.
		_ = tx.Engine.Exclusive()
	}
	for _, c := range tx.changes {
		keys += oneIf(c.New.Exists()) - oneIf(c.Old.Exists())
	}
	return tx.k.keys.Load() + keys
}

// walk visits the records from a cursor on, until visit returns false.
//
// etcd counts all the keys in a range, whatever the limit, which would make a
// walk quadratic. So each range is twice as wide as the last page turned out to be.
func (tx *Tx) walk(cursor uint64, pageSize int, visit func(key string, record Record) bool) {
	from, width := keyAt(cursor), uint64(cursorLimit>>10)
	for cursor < cursorLimit && !tx.Engine.Failed() {
		span := engine.Range{From: from, To: keyAt(cursor + width)}
		entries := tx.Engine.Scan(span, pageSize)
		for _, entry := range entries {
			record, err := Decode(entry)
			tx.Engine.Fail(err)
			if err != nil || !visit(entry.Key, record) {
				return
			}
		}
		if len(entries) < pageSize {
			from, cursor, width = span.To, cursor+width, width*uint64(min(32, 2*pageSize/(len(entries)+1)+1))
			continue
		}
		last := entries[len(entries)-1].Key
		from, cursor, width = span.After(last).From, cursorOf(last), max(2*(cursorOf(last)-cursor), width/2, 1)
	}
}
