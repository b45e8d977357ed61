package etcdstore

import (
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/store"
)

// etcd counts all the rest of a range at each read, so keys are listed in long strides, and their values read in short ones.
const (
	keysAtOnce   = 16384
	valuesAtOnce = 128
	firstKey     = "\x00"
)

// Snapshot implements [store.Store]. It lasts until etcd compacts its revision.
func (s *Store) Snapshot(ctx context.Context) (store.Snapshot, error) {
	response, err := s.read(ctx, clientv3.OpGet(firstKey))
	if err != nil {
		return nil, err
	}
	return snapshot{s, ctx, clientv3.WithRev(response.Header.Revision)}, nil
}

type snapshot struct {
	store *Store
	ctx   context.Context
	at    clientv3.OpOption
}

func (s snapshot) All(visit func(store.Entry, error) bool) {
	for from := firstKey; ; {
		listed, err := s.store.read(s.ctx, clientv3.OpGet(from, s.at, clientv3.WithFromKey(), clientv3.WithKeysOnly(), clientv3.WithLimit(keysAtOnce)))
		if err != nil {
			visit(store.Entry{}, err)
			return
		}
		keys := Found(listed, 0)
		for some := range slices.Chunk(keys, valuesAtOnce) {
			from = string(some[len(some)-1].Key) + "\x00"
			page, err := s.store.read(s.ctx, clientv3.OpGet(string(some[0].Key), s.at, clientv3.WithRange(from)))
			if err != nil {
				visit(store.Entry{}, err)
				return
			}
			for _, found := range Found(page, 0) {
				if !visit(entryOf(found), nil) {
					return
				}
			}
		}
		if len(keys) < keysAtOnce {
			return
		}
	}
}

func (snapshot) Close() error { return nil }
