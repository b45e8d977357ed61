package store

import (
	"context"
	"encoding/json"
	"fmt"
)

// Encode writes a record that is small and rare enough to be JSON.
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
		return record, fmt.Errorf("the record %s is damaged: %w", entry.Key, err)
	}
	return record, nil
}

// GetJSON reads one record, and its revision.
func GetJSON[T any](ctx context.Context, s Store, key string) (record T, revision int64, err error) {
	entry, err := GetOne(ctx, s, key)
	if err == nil {
		record, err = Decode[T](entry)
	}
	return record, entry.Revision, err
}

// PutJSON stores one record, if the compares hold.
func PutJSON[T any](ctx context.Context, s Store, key string, record T, compares ...Compare) error {
	_, err := s.Commit(ctx, Txn{Compares: compares, Puts: []Put{{key, Encode(record)}}})
	return err
}
