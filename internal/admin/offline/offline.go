// Package offline reads and changes the records of keys straight in an engine, without a keyspace and its rules.
package offline

import (
	"bytes"
	"context"

	"github.com/nextid-project/nextid/internal/cluster/rangelease"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ranges"
)

// A page fits in one commit of any engine. It ends at half of etcd's bytes, which leaves room for its last record.
const (
	pageKeys  = 128
	pageBytes = 752 << 10
	// largestHeader bounds what a record stores beside its value.
	largestHeader = 128
)

// A Page is a few records, by name.
type Page map[string]keyspace.Record

// EachPage visits the chosen records of an engine, as they were when it began.
func EachPage(ctx context.Context, e engine.Engine, isChosen func(keyspace.Record) bool, use func(Page) error) error {
	page, size := Page{}, 0
	err := engine.Visit(ctx, e, keyspace.Range, func(entry engine.Entry) error {
		record, err := decode(entry)
		if err != nil || !isChosen(record) {
			return err
		}
		name := keyspace.NameOf(entry.Key)
		page[name], size = record, size+2*len(name)+len(record.Value)+largestHeader
		if len(page) < pageKeys && size <= pageBytes {
			return nil
		}
		full := page
		page, size = Page{}, 0
		return use(full)
	})
	if err != nil || len(page) == 0 {
		return err
	}
	return use(page)
}

// A Change gives the record that a key is to have. It is run again only if another writer has changed one of the keys.
type Change func(name string, old keyspace.Record) (keyspace.Record, error)

// Rewrite changes the keys that a page names, as they now are, in one commit.
func Rewrite(ctx context.Context, e engine.Engine, page Page, change Change) error {
	keys := make([]string, 0, len(page))
	for name := range page {
		keys = append(keys, keyspace.KeyOf(name))
	}
	return e.Update(ctx, func(tx *engine.Tx) error {
		tx.Prefetch(keys...)
		for i := 0; i < len(keys) && !tx.Failed(); i++ {
			if err := rewriteKey(tx, keys[i], change); err != nil {
				return err
			}
		}
		return nil
	})
}

func rewriteKey(tx *engine.Tx, key string, change Change) error {
	old, err := decode(tx.Get(key))
	if err != nil {
		return err
	}
	tx.Rely(key, engine.OnlyIfWritten)
	record, err := change(keyspace.NameOf(key), old)
	if err != nil {
		return err
	}
	switch value := record.Encode(); {
	case bytes.Equal(value, old.Encode()):
	case record.IsStored():
		tx.Put(key, value)
	default:
		tx.Delete(key)
	}
	return nil
}

// decode also checks a sequence's value, so that StateOf need not.
func decode(entry engine.Entry) (keyspace.Record, error) {
	record, err := keyspace.Decode(entry)
	if record.Kind != keyspace.Sequence {
		return record, err
	}
	if _, isSound := ranges.Decode(record.Value); !isSound {
		return record, keyspace.Damaged(keyspace.NameOf(entry.Key))
	}
	return record, nil
}

// StateOf decodes the state in a sequence's record, which this package must have read.
func StateOf(record keyspace.Record) ranges.State {
	state, _ := ranges.Decode(record.Value)
	return state
}

// WithState is a sequence's record with another state. It also ends the ranges that servers hold.
func WithState(record keyspace.Record, state ranges.State) keyspace.Record {
	record.Value = state.Encode()
	rangelease.EndRanges(&record)
	return record
}
