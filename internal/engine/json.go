package engine

import (
	"context"
	"encoding/json"
	"fmt"
)

// Encode writes a record in JSON.
func Encode[T any](record T) []byte {
	value, err := json.Marshal(record)
	if err != nil {
		panic(err) // Only a type that is no record can fail.
	}
	return value
}

// Decode undoes Encode. An absent key gives the zero record.
func Decode[T any](entry Entry) (record T, err error) {
	if !entry.Exists() {
		return record, nil
	}
	if err := json.Unmarshal(entry.Value, &record); err != nil {
		return record, fmt.Errorf("%w: %w", Damaged(entry.Key), err)
	}
	return record, nil
}

// Damaged is the error for a record that cannot be decoded.
func Damaged(key string) error { return fmt.Errorf("the record %.120q is damaged", key) }

// Get reads one key in a transaction of its own.
func Get(ctx context.Context, e Engine, key string) (entry Entry, err error) {
	err = e.View(ctx, func(tx *Tx) error {
		entry = tx.Get(key)
		return nil
	})
	return entry, err
}

// Load is Get and Decode.
func Load[T any](ctx context.Context, e Engine, key string) (record T, exists bool, err error) {
	entry, err := Get(ctx, e, key)
	if err == nil {
		record, err = Decode[T](entry)
	}
	return record, entry.Exists(), err
}

// Save stores one record in a transaction of its own.
func Save[T any](ctx context.Context, e Engine, key string, record T) error {
	return e.Update(ctx, func(tx *Tx) error {
		tx.Put(key, Encode(record))
		return nil
	})
}

// Read is Decode for a key in a transaction, which fails if the record is damaged.
func Read[T any](tx *Tx, key string) T {
	record, err := Decode[T](tx.Get(key))
	tx.Fail(err)
	return record
}
