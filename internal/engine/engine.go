// Package engine is the interface to durable state: an ordered map that is read
// and changed by functions over a transaction.
//
// Every engine keeps these promises, and enginetest checks them.
//
//   - Transactions are serializable. One sees all that was acknowledged before it began.
//   - No outcome, not even an error, is reported while a crash could undo what it rests on.
//   - A commit is applied, refused or unknown. After [ErrUncertain] it may have
//     been applied, or may yet be. After any other error it was not.
//   - A function may be run more than once, and on another goroutine. A run whose
//     reads are not in memory is a prefetch: they find nothing, the engine fetches
//     them together, and the run is thrown away. So a function must not wait, and
//     must leave every other effect to [Tx.OnCommit] or undo it in [Tx.OnEnd].
//   - One server's updates run one at a time, and end in that order.
package engine

import (
	"context"
	"errors"

	"github.com/nextid-project/nextid/internal/command"
)

// An Engine runs transactions.
type Engine interface {
	// View runs a function that is expected only to read. It waits for no commit,
	// unless the function turns out to need more: see [Tx.Writable].
	View(ctx context.Context, fn Func) error
	// Update runs a function, and returns once what it wrote is durable. If it fails, its writes are dropped.
	Update(ctx context.Context, fn Func) error
	// Try is View or Update for an event loop. It fails with [ErrWouldBlock] where
	// they would wait before the commit, and leaves the wait for the commit to its caller.
	Try(mode Mode, fn Func) (Commit, error)
	// Peek is a View of one key, at a fraction of the cost. It does not wait, so it may not know.
	Peek(key string) (entry Entry, isKnown bool)
	// Watch calls hint, which must not wait or use the Engine, with the keys in a range as their changes become
	// durable. It calls it with "" once it has begun, and whenever it may have missed some. A hint may be late.
	Watch(span Range, hint func(key string)) (stop func())
	// Snapshot is a range as it durably is now. It must be closed before the Engine is.
	Snapshot(ctx context.Context, span Range) (Snapshot, error)
	// Warm brings up to WarmBatch keys that are in memory into the processor's cache.
	// That is quicker for several together than one by one.
	Warm(keys [][]byte)
	// Limits are the same for the life of the Engine.
	Limits() Limits
}

// A LateWatcher is an Engine that may acknowledge a commit before Watch has hinted at it, or even begun.
type LateWatcher interface {
	// SetTripwire watches one key from before it returns.
	SetTripwire(ctx context.Context, key string) (Tripwire, error)
}

// A Tripwire tells whether a key has changed, even if that has left no trace. It is for one goroutine at a time.
type Tripwire interface {
	// IsTripped is false only if it is sure that no commit which was acknowledged before the call has changed the key.
	IsTripped(ctx context.Context) (bool, error)
	Close()
}

// WarmBatch is about as many cache misses as a processor overlaps.
const WarmBatch = 16

// A Func is the body of a transaction. It must not keep the Tx.
type Func func(*Tx) error

// A Mode is what a transaction may do.
type Mode uint8

// Each mode allows all that those before it do.
const (
	// ReadOnly sees the last durable state.
	ReadOnly Mode = iota
	// ReadWrite also sees the updates that are not yet durable, and ends after them.
	ReadWrite
	// Exclusive starts once the server's earlier updates have ended, and shares its commit with
	// none. It may take long, or wait: other updates wait for it, but no event loop and no View does.
	Exclusive
)

// A Commit is what the outcome of a Try rests on. If it has a Log, nobody may be
// told the outcome until that is flushed to the Position, which the caller must ask for.
type Commit struct {
	Log      command.Log
	Position uint64
}

// Limits bound what one transaction may write atomically.
type Limits struct{ Operations, Bytes int }

// A Snapshot is the entries of a range at one moment.
type Snapshot interface {
	// All visits the entries by key. An error ends it.
	All(visit func(Entry, error) bool)
	Close() error
}

// An Entry is a key's value, which must not be changed.
type Entry struct {
	Key   string
	Value []byte
	// Revision differs after each commit that puts the key. It is 0 for a key that
	// is absent, unless the deletion is not yet durable, and may be [Uncommitted].
	Revision int64
	Deleted  bool
}

// Uncommitted is the Revision of a write that has not been given one.
const Uncommitted = -1

// Exists reports whether the key has a value.
func (e Entry) Exists() bool { return e.Revision != 0 && !e.Deleted }

// A Range is the keys from From up to, but not including, To.
type Range struct{ From, To string }

// Everything is the range of all keys, which are never empty and start with ASCII.
var Everything = Range{"\x00", "\x80"}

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

// Has reports whether a key is in the range.
func (r Range) Has(key string) bool { return r.From <= key && key < r.To }

// The ways in which a transaction fails. Match them with [errors.Is].
var (
	// ErrUnavailable means that nothing was done.
	ErrUnavailable = command.TryAgain.Errorf("the store is unavailable")
	// ErrUncertain means that a commit may have been applied, or may yet be.
	ErrUncertain = command.Uncertain.Errorf("the store did not confirm the write, which may have been applied")
	// ErrTooLarge means that a transaction is over the Limits.
	ErrTooLarge = errors.New("the commit is too large")
	// ErrWrongStore means that a database is not one that this server may use, and will not become one by itself.
	ErrWrongStore = errors.New("the database cannot be used")
	// ErrWouldBlock means that Try did nothing, and that View or Update must be used.
	ErrWouldBlock = errors.New("the transaction would have to wait")
)

// Visit shows a function the entries of a range, as they durably are at one moment.
func Visit(ctx context.Context, e Engine, span Range, visit func(Entry) error) error {
	snapshot, err := e.Snapshot(ctx, span)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return VisitAll(ctx, snapshot, visit)
}

// VisitAll is Visit for a Snapshot that has been taken.
func VisitAll(ctx context.Context, snapshot Snapshot, visit func(Entry) error) error {
	for entry, err := range snapshot.All {
		if err == nil {
			err = visit(entry)
		}
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// HeadKey is the key of a collection's head. A collection is the keys that start with its name and a slash.
// A transaction that uses a collection conflicts with all others that change it.
func HeadKey(collection string) string { return collection + "/head" }

// TurnKey is where an engine notes which server may next change a collection. It is no part of the collection's data.
func TurnKey(collection string) string { return collection + "/turn" }
