// Package etcdstore is the cluster's store, on etcd.
package etcdstore

import (
	"context"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/store"
)

var errUntrusted = fmt.Errorf("%w: etcd has changed under this server, which is checking why", store.ErrUnavailable)

// A Guard gives the conditions under which etcd is to be believed, or why it is not.
// They are checked with each read, on which any commit then rests.
type Guard func() ([]clientv3.Cmp, error)

// Store implements [store.Store].
type Store struct {
	client *Client
	guard  Guard
	reads  gatherer
}

// New returns a Store whose Close leaves the client open. The guard may be nil.
func New(client *Client, guard Guard) *Store {
	if guard == nil {
		guard = func() ([]clientv3.Cmp, error) { return nil, nil }
	}
	return &Store{client: client, guard: guard, reads: gatherer{turns: make(chan struct{}, readsAtOnce)}}
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, keys ...string) ([]store.Entry, error) {
	if len(keys) <= store.MaxOperations {
		return s.reads.get(ctx, keys, s.get)
	}
	return s.get(ctx, keys)
}

// get reads all its requests at the revision of the first.
func (s *Store) get(ctx context.Context, keys []string) ([]store.Entry, error) {
	entries := make([]store.Entry, 0, len(keys))
	revision, size := int64(0), 0
	for some := range slices.Chunk(keys, store.MaxOperations) {
		reads := make([]clientv3.Op, len(some))
		for i, key := range some {
			reads[i] = clientv3.OpGet(key, clientv3.WithRev(revision))
		}
		response, err := s.read(ctx, reads...)
		if err != nil {
			return nil, err
		}
		if revision == 0 {
			revision = response.Header.Revision
		}
		for i, key := range some {
			entry := store.Entry{Key: key}
			if found := Found(response, i); len(found) > 0 {
				entry = entryOf(found[0])
			}
			entries, size = append(entries, entry), size+len(key)+len(entry.Value)
		}
		if size > store.MaxReadBytes {
			return nil, store.ErrReadTooLarge
		}
	}
	return entries, nil
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, span store.Range, limit int) ([]store.Entry, error) {
	limit = min(limit, store.SurePage) // etcd cannot limit an answer by its size.
	response, err := s.read(ctx, clientv3.OpGet(span.From, clientv3.WithRange(span.To), clientv3.WithLimit(int64(limit))))
	if err != nil {
		return nil, err
	}
	var entries []store.Entry
	for _, found := range Found(response, 0) {
		entries = append(entries, entryOf(found))
	}
	return entries, nil
}

func (s *Store) read(ctx context.Context, reads ...clientv3.Op) (*clientv3.TxnResponse, error) {
	conditions, err := s.guard()
	if err != nil {
		return nil, err
	}
	response, err := s.client.Read(ctx, conditions, reads...)
	if err == nil && (!response.Succeeded || s.client.WentBack()) {
		return nil, errUntrusted
	}
	return response, err
}

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, txn store.Txn) (int64, error) {
	if err := txn.Check(); err != nil {
		return 0, err
	}
	var conditions []clientv3.Cmp
	var changes []clientv3.Op
	for _, compare := range txn.Compares {
		conditions = append(conditions, AtRevision(compare.Key, compare.Revision))
	}
	for _, put := range txn.Puts {
		changes = append(changes, clientv3.OpPut(put.Key, string(put.Value)))
	}
	for _, key := range txn.Deletes {
		changes = append(changes, clientv3.OpDelete(key))
	}
	response, err := s.client.Write(ctx, conditions, changes)
	if err != nil {
		return 0, err
	}
	if !response.Succeeded {
		return 0, store.ErrConflict
	}
	return response.Header.Revision, nil
}

// Watch implements [store.Store].
func (s *Store) Watch(span store.Range, hint func(key string)) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go s.client.Watch(ctx, span, func(event *clientv3.Event) { hint(string(event.GetKv().GetKey())) })
	return stop
}

// Close implements [store.Store].
func (*Store) Close() error { return nil }

// AtRevision holds if a key was last put at a revision, or for 0 if it is absent.
func AtRevision(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}

// Found is what one of a transaction's operations read.
func Found(response *clientv3.TxnResponse, operation int) []*mvccpb.KeyValue {
	return response.Responses[operation].GetResponseRange().GetKvs()
}

func entryOf(found *mvccpb.KeyValue) store.Entry {
	return store.Entry{Key: string(found.Key), Value: found.Value, Revision: found.ModRevision}
}
