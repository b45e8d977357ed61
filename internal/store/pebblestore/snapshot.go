package pebblestore

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/nextid-project/nextid/internal/store"
)

// Snapshot implements [store.Store]. It is an iterator, which outlives the view that it was made from.
func (s *Store) Snapshot(context.Context) (store.Snapshot, error) {
	var taken snapshot
	err := s.read(func(v *view) (err error) {
		all := store.Prefix(dataPrefix)
		taken.iter, err = v.NewIter(&pebble.IterOptions{LowerBound: []byte(all.From), UpperBound: []byte(all.To)})
		return err
	})
	if err != nil {
		return nil, err
	}
	return taken, nil
}

type snapshot struct{ iter *pebble.Iterator }

func (s snapshot) All(visit func(store.Entry, error) bool) {
	for ok := s.iter.First(); ok; ok = s.iter.Next() {
		stored, err := s.iter.ValueAndErr()
		if err != nil {
			break
		}
		if !visit(decode(string(s.iter.Key()[len(dataPrefix):]), stored), nil) {
			return
		}
	}
	if err := s.iter.Error(); err != nil {
		visit(store.Entry{}, errors.Join(store.ErrUnavailable, err))
	}
}

func (s snapshot) Close() error { return s.iter.Close() }
