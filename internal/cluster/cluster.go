// Package cluster has the records in etcd that several of a cluster's protocols share.
// Each protocol has a folder of its own below this one.
package cluster

import (
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// ErrNotYet wraps the errors that may pass, so a server that is starting tries again for a while.
var ErrNotYet = errors.New("gave up waiting")

// Owns reports whether a key is about the cluster's servers, and so no part of its data. Some of those hold passwords.
func Owns(key string) bool { return strings.HasPrefix(key, "cluster/") }

// Stored is a record as it was read from etcd. Its Revision is 0 if the key was absent.
type Stored[T any] struct {
	Value             T
	Revision, Created int64
	Lease             clientv3.LeaseID
}

// Exists reports whether the key was there.
func (s Stored[T]) Exists() bool { return s.Revision != 0 }

// Decode reads a record's JSON.
func Decode[T any](found *mvccpb.KeyValue) (Stored[T], error) {
	value, err := engine.Decode[T](etcd.EntryOf(found))
	return Stored[T]{value, found.ModRevision, found.CreateRevision, clientv3.LeaseID(found.Lease)}, err
}

// A Reply holds the answers to the operations of a transaction.
type Reply struct {
	*clientv3.TxnResponse
	// Err is the first error in decoding them.
	Err error
}

// ReplyOf wraps the results of [etcd.Client.Read] or [etcd.Client.Write].
func ReplyOf(response *clientv3.TxnResponse, err error) (*Reply, error) {
	return &Reply{TxnResponse: response}, err
}

// One decodes the answer to a read of one key.
func One[T any](r *Reply, operation int) (record Stored[T]) {
	for _, record = range All[T](r, operation, "") {
		break
	}
	return record
}

// All decodes the answer to a read of a prefix, by the rest of each key.
func All[T any](r *Reply, operation int, prefix string) map[string]Stored[T] {
	records := map[string]Stored[T]{}
	for _, found := range etcd.Found(r.TxnResponse, operation) {
		if r.Err == nil {
			records[string(found.Key[len(prefix):])], r.Err = Decode[T](found)
		}
	}
	return records
}

// GetAll reads a prefix.
func GetAll(prefix string) clientv3.Op { return clientv3.OpGet(prefix, clientv3.WithPrefix()) }

// Put stores a record, which goes when its lease ends.
func Put[T any](key string, record T, lease clientv3.LeaseID) clientv3.Op {
	return clientv3.OpPut(key, string(engine.Encode(record)), clientv3.WithLease(lease))
}

// CreatedAt holds if a key was made at a revision, or for 0 if it is absent.
func CreatedAt(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(key), "=", revision)
}
