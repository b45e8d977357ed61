// Package bloomcmd is the BF.* commands: RedisBloom's, and a few that it lacks.
// It also has Redis's commands on bitmaps.
package bloomcmd

import (
	"context"
	"errors"
	"io"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

var (
	errNotFound = command.Errorf("not found")
	errExists   = command.Errorf("item exists")
	errIsWindow = command.Errorf("a filter with WINDOW cannot be dumped, exported or merged; a backup has it")
	errLoading  = command.Errorf("the filter is only partly loaded; send the rest with BF.LOADCHUNK, or DEL it")
)

// Filters serves the filters in a keyspace.
type Filters struct {
	runner  *transact.Runner
	catalog *catalog.Catalog
	clock   *clock.Clock
}

type filter = catalog.Filter

// Open loads the runner's keyspace, and restores the filters that it refers to.
func Open(runner *transact.Runner, options catalog.Options) (*Filters, error) {
	c, err := catalog.Open(runner.Keys, options)
	if err != nil {
		return nil, err
	}
	return &Filters{runner, c, runner.Keys.Clock}, nil
}

// Close syncs the filters. The keyspace must be closed first.
func (b *Filters) Close() error { return b.catalog.Close() }

// Copy returns a function that writes out the filters that there are now, for a backup.
func (b *Filters) Copy(ctx context.Context) func(io.Writer) error { return b.catalog.WAL.Copy(ctx) }

// mustBeFree refuses a key that holds anything.
func (b *Filters) mustBeFree(tx *transact.Tx, key []byte) error {
	f, err := b.catalog.Lookup(tx, key)
	if f != nil {
		return errExists
	}
	return err
}

// A reader answers a command from a filter, which is nil if the key has none.
type reader func(*command.Call, *filter) error

// reading makes a reader into a command's handler.
func (b *Filters) reading(strict bool, use reader) func(*command.Call) error {
	return func(call *command.Call) error { return b.read(call, strict, use) }
}

// read runs a reader without a lock, and again in its turn if a transaction had the filter.
// If strict, a key of another type is an error.
func (b *Filters) read(call *command.Call, strict bool, use reader) error {
	f, isSure := b.catalog.Find(call, call.Bytes(keyArg))
	if f == nil && isSure && !strict {
		return use(call, nil)
	}
	if f == nil {
		return b.readInTx(call, strict, use)
	}
	if pass, open := f.Lock.Open(); open {
		start := call.Reply.Len()
		if err := whenLoaded(call, f, use); err != nil {
			return err
		}
		if f.Lock.StillOpen(pass) {
			f.HoldRead(call)
			return nil
		}
		call.Reply.Truncate(start)
	}
	return b.readInTx(call, strict, use)
}

func (b *Filters) readInTx(call *command.Call, strict bool, use reader) error {
	return b.runner.View(call, func(call *command.Call, tx *transact.Tx) error {
		f, err := b.catalog.Lookup(tx, call.Bytes(keyArg))
		switch {
		case err != nil && (strict || !errors.Is(err, keyspace.ErrWrongType)):
			return err
		case f == nil:
			return use(call, nil)
		}
		tx.Then(func(call *command.Call) error {
			defer f.HoldRead(call)
			return whenLoaded(call, f, use)
		}, &f.Lock)
		return nil
	})
}

// whenLoaded keeps a half-loaded filter from giving a false "no".
func whenLoaded(call *command.Call, f *filter, use reader) error {
	if f.IsLoading() {
		return errLoading
	}
	return use(call, f)
}
