// Package bloomcmd is the BF.* commands: RedisBloom's, and a few that it lacks.
package bloomcmd

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
)

var (
	errNotFound = command.Errorf("not found")
	errExists   = command.Errorf("item exists")
	errLoading  = command.Errorf("the filter is only partly loaded; send the rest with BF.LOADCHUNK, or DEL it")
)

// Filters serves the filters in a keyspace.
type Filters struct {
	space *keyspace.Keyspace
	wal   *wal.WAL
	log   *wal.Log
}

// A filter is the Object of a key. The gate's mutex is its lock.
type filter struct {
	keyspace.Gate
	*wal.Filter
}

// Open restores the filters that the keyspace refers to.
func Open(space *keyspace.Keyspace, options wal.Options) (*Filters, error) {
	b := &Filters{space: space}
	err := space.Adopt(keyspace.Filter, func(values map[string][]byte) (map[string]keyspace.Object, error) {
		var names []string
		var ids []wal.ID
		for name, value := range values {
			if len(value) != 8 {
				return nil, fmt.Errorf("the record of the filter %.80q is damaged", name)
			}
			names, ids = append(names, name), append(ids, wal.ID(binary.BigEndian.Uint64(value)))
		}
		var err error
		if b.wal, err = wal.Open(options, ids); err != nil {
			return nil, err
		}
		objects := make(map[string]keyspace.Object, len(ids))
		for i, id := range ids {
			if f := b.wal.Filter(id); f != nil {
				objects[names[i]] = &filter{Filter: f}
			}
		}
		return objects, nil
	})
	if err != nil {
		return nil, err
	}
	b.log = b.wal.Log()
	return b, nil
}

// Close syncs the filters. The keyspace must be closed first.
func (b *Filters) Close() error { return b.wal.Close() }

// Copy returns a function that writes out the filters that there are now, for a backup.
func (b *Filters) Copy(ctx context.Context) func(io.Writer) error { return b.wal.Copy(ctx) }

// find returns nil if the key is absent.
func find(tx *keyspace.Tx, key []byte) (*filter, error) {
	object, err := tx.Filter(key)
	f, _ := object.(*filter)
	return f, err
}

// create gives a key a new, empty filter.
func (b *Filters) create(tx *keyspace.Tx, key []byte, design bloom.Design, loading bool) (*filter, error) {
	if err := tx.Writable(); err != nil {
		return nil, err
	}
	made, err := b.wal.Create(design, loading)
	if err != nil && tx.RemovedFilter() { // Going on would delete the old filter and leave no new one.
		tx.Fail(fmt.Errorf("%w; nothing was done: a filter that a transaction removes counts until it ends", err))
	}
	if err != nil {
		return nil, err
	}
	f := &filter{Filter: made}
	return f, tx.Create(key, keyspace.Record{Kind: keyspace.Filter, Value: binary.BigEndian.AppendUint64(nil, uint64(f.ID)), Object: f})
}

// mustBeFree refuses a key that holds anything.
func mustBeFree(tx *keyspace.Tx, key []byte) error {
	f, err := find(tx, key)
	if f != nil {
		return errExists
	}
	return err
}

// A reader answers a command from a filter, which is nil if the key has none.
type reader func(*command.Call, *filter) error

// read runs a reader without a lock, and again in its turn if a transaction had the filter.
// If strict, a key of another type is an error.
func (b *Filters) read(call *command.Call, strict bool, use reader) error {
	object, direct := b.space.Resident(call, call.Bytes(keyArg))
	f, _ := object.(*filter)
	if direct && f == nil && !strict {
		return use(call, nil)
	}
	if f != nil {
		if pass, open := f.Open(); open {
			start := call.Reply.Len()
			if err := f.whenLoaded(call, use); err != nil || f.StillOpen(pass) {
				return err
			}
			call.Reply.Truncate(start)
		}
	}
	return b.readInTurn(call, strict, use)
}

func (b *Filters) readInTurn(call *command.Call, strict bool, use reader) error {
	return b.space.View(call, func(tx *keyspace.Tx) error {
		f, err := find(tx, call.Bytes(keyArg))
		switch {
		case err != nil && (strict || !errors.Is(err, keyspace.ErrWrongType)):
			return err
		case f == nil:
			return use(call, nil)
		}
		tx.Then(func(call *command.Call) error { return f.whenLoaded(call, use) }, &f.Gate)
		return nil
	})
}

// whenLoaded keeps a half-loaded filter from giving a false "no".
func (f *filter) whenLoaded(call *command.Call, use reader) error {
	if f.IsLoading() {
		return errLoading
	}
	return use(call, f)
}
