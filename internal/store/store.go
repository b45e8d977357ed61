// Package store is the interface to durable state: a small subset of etcd.
// Features are written once, against it.
package store

import (
	"context"
	"errors"
	"fmt"
)

// The limits of one call. Those of a commit are etcd's, and all hold on every backend.
const (
	MaxOperations = 128
	MaxBytes      = 1536<<10 - MaxOperations*256 // less room for each operation's framing and key prefix
	MaxScan       = 1000
	MaxReadBytes  = 128 << 20
)

// A Store is an ordered map whose changes are atomic and durable. Reads see
// only what is durable, and all that was acknowledged before they began.
type Store interface {
	// Get reads keys at one moment. It returns an Entry for each, in order, whose Value must not be changed.
	Get(ctx context.Context, keys ...string) ([]Entry, error)
	// Scan returns the first entries in a range, by key. It may return fewer
	// than the limit to keep the answer small: see MayHaveMore.
	Scan(ctx context.Context, span Range, limit int) ([]Entry, error)
	// Commit applies a Txn whole or not at all, and returns the store's revision.
	// After ErrUncertain it may have been applied; after any other error it was not.
	Commit(ctx context.Context, txn Txn) (revision int64, err error)
	// Watch calls hint, which must not wait, with the keys in a range as they change,
	// and with "" once it has begun and whenever it may have missed some. It is only a hint: it may be late.
	Watch(span Range, hint func(key string)) (stop func())
	// Snapshot is the whole store as it is now. It must be closed before the Store is.
	Snapshot(ctx context.Context) (Snapshot, error)
	Close() error
}

// A Snapshot does not change.
type Snapshot interface {
	// All visits the entries by key. An error ends it.
	All(visit func(Entry, error) bool)
	Close() error
}

// An Entry is a key's value, and the revision of the commit that put it.
// An absent key has revision 0.
type Entry struct {
	Key      string
	Value    []byte
	Revision int64
}

// Exists reports whether the key has a value.
func (e Entry) Exists() bool { return e.Revision != 0 }

// A Range is the keys from From up to, but not including, To.
type Range struct{ From, To string }

// Prefix is the range of the keys that start with a prefix, whose last byte must be below 0xff.
func Prefix(prefix string) Range {
	to := []byte(prefix)
	to[len(to)-1]++
	return Range{prefix, string(to)}
}

// Only is the range of one key.
func Only(key string) Range { return Range{key, key + "\x00"} }

// After is the rest of the range beyond key.
func (r Range) After(key string) Range { return Range{key + "\x00", r.To} }

// A Txn is a set of changes, made only if every compared key is still at its revision.
type Txn struct {
	Compares []Compare
	Puts     []Put
	Deletes  []string
}

// A Compare holds if the key's Entry has this Revision.
type Compare struct {
	Key      string
	Revision int64
}

// A Put gives a key a value.
type Put struct {
	Key   string
	Value []byte
}

// Check refuses a Txn that etcd would.
func (t Txn) Check() error {
	if count := max(len(t.Compares), len(t.Puts)+len(t.Deletes)); count > MaxOperations {
		return fmt.Errorf("%w: it has %d operations, and the limit is %d", ErrTooLarge, count, MaxOperations)
	}
	size, changed := 0, make(map[string]struct{}, len(t.Puts)+len(t.Deletes))
	for _, compare := range t.Compares {
		size += len(compare.Key)
	}
	for _, put := range t.Puts {
		size += len(put.Key) + len(put.Value)
		changed[put.Key] = struct{}{}
	}
	for _, key := range t.Deletes {
		size += len(key)
		changed[key] = struct{}{}
	}
	if size > MaxBytes {
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, size, MaxBytes)
	}
	if len(changed) < len(t.Puts)+len(t.Deletes) {
		return errors.New("a commit changes one key twice")
	}
	return nil
}

// GetOne reads one key.
func GetOne(ctx context.Context, s Store, key string) (Entry, error) {
	entries, err := s.Get(ctx, key)
	if err != nil {
		return Entry{}, err
	}
	return entries[0], nil
}
