package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
)

// MaxReadBytes bounds the values that one transaction may get.
const MaxReadBytes = 128 << 20

var (
	// ErrReadTooLarge means that a transaction has passed MaxReadBytes.
	ErrReadTooLarge = fmt.Errorf("a command or transaction may read at most %d MiB", MaxReadBytes>>20)

	errRunAgain = errors.New("the transaction must be run again")
)

// A Tx reads and changes keys, at one moment.
//
// Its reads return no errors. One that fails finds nothing and fails the whole Tx, so its user need not check.
type Tx struct {
	source Source
	limits Limits
	mode   Mode
	now    clock.Time

	effects   Effects
	readBytes int
	err       error
	missed    bool // it is a prefetch
	needs     Mode
}

// Now is the time of the Tx.
func (tx *Tx) Now() clock.Time { return tx.now }

// Mode is what the Tx may do without being run again.
func (tx *Tx) Mode() Mode { return tx.mode }

// Get reads a key, which it does not keep.
func (tx *Tx) Get(key string) Entry {
	if w, isWritten := tx.effects.Writes.Find(key); isWritten {
		return w.Entry
	}
	if tx.readBytes > MaxReadBytes {
		return Entry{Key: key}
	}
	entry, err := tx.source.Get(key)
	tx.noteRead(err)
	if entry.Key == "" { // The source has not found it.
		entry.Key = key
	}
	tx.readBytes += len(entry.Value)
	if tx.readBytes > MaxReadBytes {
		tx.Fail(ErrReadTooLarge)
	}
	return entry
}

// Prefetch names keys that will be read, so that those which are not in memory are fetched together.
func (tx *Tx) Prefetch(keys ...string) {
	for _, key := range keys {
		// A key that the Tx has written may be drawn afresh in each run, so no fetch would ever bring it.
		if _, isWritten := tx.effects.Writes.Find(key); isWritten {
			continue
		}
		_, err := tx.source.Get(key)
		tx.noteRead(err)
	}
}

// Scan returns the first entries in a range. It returns fewer than the limit only at the end.
//
// Where several servers write, the commit relies only on those of the entries
// that the Tx writes, unless the range is in a collection with a head.
func (tx *Tx) Scan(span Range, limit int) []Entry {
	if tx.err != nil {
		return nil
	}
	found, err := tx.effects.Writes.Over(span, limit, tx.source.Scan)
	tx.noteRead(err)
	return found
}

func (tx *Tx) noteRead(err error) {
	switch {
	case err == nil:
	case errors.Is(err, ErrNotInMemory):
		tx.missed = true
	default:
		tx.Fail(err)
	}
}

// Put gives a key a value. The Tx keeps both.
func (tx *Tx) Put(key string, value []byte) { tx.Write(key, value, Atomic) }

// Delete removes a key.
func (tx *Tx) Delete(key string) { tx.Remove(key, Atomic) }

// Write is Put with a Placement.
func (tx *Tx) Write(key string, value []byte, placement Placement) {
	tx.write(Write{Entry: Entry{Key: key, Value: value, Revision: Uncommitted}, Placement: placement})
}

// Remove is Delete with a Placement.
func (tx *Tx) Remove(key string, placement Placement) {
	tx.write(Write{Entry: Entry{Key: key, Revision: Uncommitted, Deleted: true}, Placement: placement})
}

func (tx *Tx) write(w Write) {
	tx.needs = max(tx.needs, ReadWrite)
	tx.effects.Writes.Add(w)
}

// Create is Put for a random key, unless that exists. It spares the prefetch, which could not
// name a key that is drawn afresh in each run. If a clash shows only at the commit, the function is run again.
func (tx *Tx) Create(key string, value []byte) (created bool) {
	if _, isWritten := tx.effects.Writes.Find(key); isWritten {
		return false
	}
	entry, err := tx.source.AssumeAbsent(key)
	tx.noteRead(err)
	if entry.Exists() {
		return false
	}
	tx.Put(key, value)
	return true
}

// IsStable reports whether it is sure that no update which has begun will put a key. If so, a View
// may conclude something from the time, such as that a deadline has passed and will not be moved.
func (tx *Tx) IsStable(key string) bool { return tx.source.IsStable(key) }

// Rely says how far the commit relies on a key that the Tx has read being unchanged.
func (tx *Tx) Rely(key string, reliance Reliance) { tx.source.Rely(key, reliance) }

// AllowSplit lets an engine divide the writes among commits as it likes, and rely on no key that is only read.
func (tx *Tx) AllowSplit() { tx.effects.MaySplit = true }

// HasRoom reports whether so many more keys, and half a commit's bytes, are sure to fit in one commit.
// A collection's head and turn count as keys.
func (tx *Tx) HasRoom(keys int) bool {
	writes := &tx.effects.Writes
	return max(writes.Len(), tx.source.Compares())+keys <= tx.limits.Operations && writes.Bytes() <= tx.limits.Bytes/2
}

// CheckSize fails if the Tx, as it is now, would be refused as too large, or for lack of space.
func (tx *Tx) CheckSize() error {
	err := tx.source.CheckSize(&tx.effects)
	tx.missed = tx.missed || errors.Is(err, ErrNotInMemory)
	return err
}

// Writable fails unless this run's writes can be committed. If the Tx is ReadOnly, it is
// then run again as ReadWrite. Ask before doing what is costly, or to see what is not yet durable.
func (tx *Tx) Writable() error { return tx.need(ReadWrite) }

// Exclusive is like Writable, but asks for the Mode [Exclusive].
func (tx *Tx) Exclusive() error { return tx.need(Exclusive) }

func (tx *Tx) need(mode Mode) error {
	tx.needs = max(tx.needs, mode)
	if tx.missed || tx.needs > tx.mode {
		return errRunAgain
	}
	return tx.err
}

// Fail makes an error, if it is not nil, the outcome of the whole Tx. No Rollback undoes that.
func (tx *Tx) Fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// Failed reports whether this run will be thrown away, so that a loop may as well end.
func (tx *Tx) Failed() bool { return tx.missed || tx.err != nil || tx.needs > tx.mode }

// IsPrefetch reports whether a read has found nothing only because its key was not in memory.
func (tx *Tx) IsPrefetch() bool { return tx.missed }

// OnCommit leaves work for the moment at which the Tx becomes durable. It must not wait, or use the Engine.
// After [ErrUncertain] that moment may still come, so the work must keep nothing that its caller reuses.
func (tx *Tx) OnCommit(work func()) {
	tx.effects.Hooks = append(tx.effects.Hooks, hook{onCommit: work})
}

// OnEnd is OnCommit for every Outcome of this run. Hooks that hear of an
// abort do so in reverse order, before the server's next update runs.
func (tx *Tx) OnEnd(work func(Outcome)) {
	tx.effects.Hooks = append(tx.effects.Hooks, hook{onEnd: work})
}

// SyncFirst keeps the writes from becoming durable before all that another log now holds.
func (tx *Tx) SyncFirst(log Syncer) { tx.effects.SyncFirst.Add(log) }

// A Savepoint is a state of a Tx.
type Savepoint struct{ writes, hooks int }

// Savepoint returns the present state, for Rollback, WroteSince and FreesSince.
func (tx *Tx) Savepoint() Savepoint {
	return Savepoint{len(tx.effects.Writes.log), len(tx.effects.Hooks)}
}

// WroteSince reports whether any write follows a Savepoint. The zero Savepoint is the start.
func (tx *Tx) WroteSince(point Savepoint) bool { return len(tx.effects.Writes.log) > point.writes }

// FreesSince says that the writes since a Savepoint are part of a deletion,
// so an engine that is short of space still takes them.
func (tx *Tx) FreesSince(point Savepoint) {
	for i := point.writes; i < len(tx.effects.Writes.log); i++ {
		tx.effects.Writes.log[i].Frees = true
	}
}

// Rollback undoes the writes since a Savepoint, and aborts the hooks.
func (tx *Tx) Rollback(point Savepoint) {
	hooks := tx.effects.Hooks
	hooks[point.hooks:].End(Aborted)
	tx.effects.Hooks = slices.Delete(hooks, point.hooks, len(hooks))
	tx.effects.Writes.truncate(point.writes)
}

// A Result is how a run of a function ended.
type Result struct {
	// Missed means that it must run again once what it read is in memory. The other fields then say nothing.
	Missed bool
	// Needs, if it is above the run's Mode, is the one in which it must run again.
	Needs Mode
	Err   error
}

// IsFinal reports whether the function need not be run again.
func (r Result) IsFinal(mode Mode) bool { return !r.Missed && r.Needs <= mode }

// Run is for engines. It starts the Tx afresh. The Effects of a function that fails are rolled back;
// the others, and those of a prefetch, are for the engine to end. They are valid until the next Run.
func (tx *Tx) Run(source Source, limits Limits, mode Mode, now clock.Time, fn Func) (Result, *Effects) {
	tx.effects.reset()
	tx.source, tx.limits, tx.mode, tx.now = source, limits, mode, now
	tx.readBytes, tx.err, tx.missed, tx.needs = 0, nil, false, mode
	tx.Fail(tx.call(fn))
	if tx.err == nil && !tx.missed {
		tx.err = tx.CheckSize()
	}
	if !tx.missed && tx.Failed() {
		tx.Rollback(Savepoint{})
	}
	return Result{tx.missed, tx.needs, tx.err}, &tx.effects
}

func (tx *Tx) call(fn Func) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = command.NewPanic(cause)
		}
	}()
	return fn(tx)
}
