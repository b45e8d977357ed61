package keyspace

import (
	"bytes"
	"slices"
	"strings"
	"unsafe"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
)

// A Change is one write of a key. Old may have expired.
type Change struct {
	Name     string
	Old, New Record
	Cause    Cause
	// From is the name that New had before a Rename. That key is deleted next.
	From string
}

// A Cause is the method that made a Change.
type Cause uint8

// The causes.
const (
	ByPut Cause = iota // or by Delete
	ByRename
	BySetDeadline
	ByAmend
)

// A Tx is the keys within an engine's transaction, whose rules it follows.
//
// All that it changes is one commit, except changes that involve no inline kind, which may be made after the rest.
type Tx struct {
	Engine *engine.Tx
	// Outer is the command's transaction, if any, of which this is a part. See transact.Of.
	Outer any
	k     *Keyspace

	changes  []Change
	log      *changeLog // where changes has its memory
	expired  []string   // the names that Get has found expired
	isAtomic bool
	key      []byte // reused, so that a read allocates nothing
}

// Begin starts the Tx afresh. It must end with Finish.
func (tx *Tx) Begin(k *Keyspace, inner *engine.Tx) { *tx = Tx{Engine: inner, k: k, key: tx.key} }

// Now is the time of the Tx.
func (tx *Tx) Now() Time { return tx.Engine.Now() }

// UnixMs converts a deadline to Unix milliseconds.
func (tx *Tx) UnixMs(t Time) int64 { return int64(t) - tx.k.Clock.Offset() }

// keyOf is the engine's key for a name. The result is valid only until the next call.
func (tx *Tx) keyOf(name []byte) string {
	if len(name) > MaxName {
		tx.Engine.Fail(ErrNameTooLong)
		name = nil
	}
	tx.key = AppendKey(tx.key[:0], name)
	return unsafe.String(unsafe.SliceData(tx.key), len(tx.key))
}

// Stored is Get that also gives a record which has expired.
func (tx *Tx) Stored(name []byte) Record {
	record, err := Decode(tx.Engine.Get(tx.keyOf(name)))
	tx.Engine.Fail(err)
	return record
}

// Get returns what a key holds. An expired key is absent.
func (tx *Tx) Get(name []byte) Record {
	record := tx.Stored(name)
	switch {
	case !record.Exists():
		return Record{}
	case record.ExpiredAt(tx.Now()):
		// An update that is not yet durable may be moving the deadline.
		if !tx.Engine.IsStable(tx.keyOf(name)) {
			_ = tx.Engine.Writable()
		}
		if tx.k.ClockSkew > 0 {
			tx.expired = append(tx.expired, string(name))
		}
		return Record{}
	case record.Kind == Filter:
		tx.RelyOnlyIfWritten(name)
	}
	return record
}

// RelyOnlyIfWritten says that the commit does not rest on a key that has been read, unless it writes it.
func (tx *Tx) RelyOnlyIfWritten(name []byte) {
	if !tx.isAtomic {
		tx.Engine.Rely(tx.keyOf(name), engine.OnlyIfWritten)
	}
}

// Put gives a key a record, which it copies. The key's Type may refuse.
func (tx *Tx) Put(name []byte, record Record) error {
	old := tx.Stored(name)
	kind := tx.kindOf(old)
	isHandled, err := tx.overwrite(kind, name, record, nil)
	if !isHandled {
		tx.write(name, Change{Old: old, New: record}, kind.IsInline() || record.Kind.IsInline())
	}
	return err
}

func (tx *Tx) overwrite(kind Kind, name []byte, with Record, from []byte) (isHandled bool, err error) {
	if overwrite := tx.k.types[kind].Overwrite; overwrite != nil {
		return overwrite(tx, name, with, from)
	}
	return false, nil
}

func (tx *Tx) kindOf(stored Record) Kind {
	if stored.ExpiredAt(tx.Now()) {
		return Absent
	}
	return stored.Kind
}

// Delete removes a key, even one that has expired.
func (tx *Tx) Delete(name []byte) {
	if old := tx.Stored(name); old.Exists() || old.ExpiredAt(tx.Now()) {
		tx.write(name, Change{Old: old}, tx.kindOf(old).IsInline())
	}
}

// SetDeadline changes when an existing key expires.
func (tx *Tx) SetDeadline(name []byte, deadline Time) {
	c := Change{Old: tx.Stored(name), Cause: BySetDeadline}
	c.New = c.Old
	c.New.Deadline = deadline
	tx.write(name, c, c.Old.Kind.IsInline())
}

// Amend is Put for a Type's own changes to one of its records.
func (tx *Tx) Amend(name []byte, record Record, isAtomic bool) {
	tx.write(name, Change{Old: tx.Stored(name), New: record, Cause: ByAmend}, isAtomic)
}

// Rename moves an existing record to another key, in one commit.
func (tx *Tx) Rename(from, to []byte) error {
	if bytes.Equal(from, to) {
		return nil
	}
	source, target := tx.Stored(from), tx.Stored(to)
	moved := source
	moved.Tag, moved.Grace = 0, 0
	isHandled, err := tx.overwrite(tx.kindOf(target), to, moved, from)
	if err != nil {
		return err
	}
	if !isHandled {
		tx.write(to, Change{Old: target, New: moved, Cause: ByRename, From: string(from)}, true)
	}
	tx.write(from, Change{Old: source}, true)
	return nil
}

func (tx *Tx) write(name []byte, change Change, isAtomic bool) {
	key := strings.Clone(tx.keyOf(name))
	if tx.log == nil {
		tx.log = tx.k.changeLogs.Get().(*changeLog)
		tx.changes = tx.log.changes
	}
	tx.changes = append(tx.changes, change)
	c := &tx.changes[len(tx.changes)-1]
	c.Name, c.New.Reserved, c.New.Revision = NameOf(key), c.Old.Reserved, engine.Uncommitted
	for i := range tx.k.types {
		if changing := tx.k.types[i].Changing; changing != nil {
			changing(tx, c)
		}
	}
	if c.New.Reserved < tx.Now() {
		c.New.Reserved = Never
	}
	placement := engine.After
	if isAtomic || tx.isAtomic {
		placement = engine.Atomic
	}
	if !c.New.IsStored() {
		tx.Engine.Remove(key, placement)
		return
	}
	encoded := c.New.Encode()
	c.New.Value = encoded[len(encoded)-len(c.New.Value):]
	before := tx.Engine.Savepoint()
	tx.Engine.Write(key, encoded, placement)
	if !c.New.Exists() {
		tx.Engine.FreesSince(before)
	}
}

// Atomically runs a function whose changes, and the keys that it names, must all be in one commit.
func (tx *Tx) Atomically(names [][]byte, fn func() error) error {
	for _, name := range names {
		tx.Engine.Rely(tx.keyOf(name), engine.InAtomicCommit)
		tx.Engine.Prefetch(tx.keyOf(name))
	}
	was := tx.isAtomic
	tx.isAtomic = true
	defer func() { tx.isAtomic = was }()
	return fn()
}

// Changes are those so far, in order.
func (tx *Tx) Changes() []Change { return tx.changes }

// Forget drops all but the first changes, whose writes the engine has rolled back.
func (tx *Tx) Forget(kept int) { tx.changes = tx.changes[:kept] }

// Finish removes the keys that were found expired, and lets the Types judge the changes.
func (tx *Tx) Finish() error {
	if len(tx.expired) > 0 && !tx.Engine.WroteSince(engine.Savepoint{}) {
		tx.Engine.AllowSplit() // It is still only a read, which may have any number of keys.
	}
	for _, name := range tx.expired {
		if tx.Stored([]byte(name)).ExpiredAt(tx.Now()) {
			tx.Delete([]byte(name))
		}
	}
	k, changes := tx.k, tx.changes
	if len(changes) == 0 {
		return nil
	}
	tx.Engine.Fail(k.checkSpace(changes))
	for kind := range kinds {
		finish := k.types[kind].Finish
		involves := func(c Change) bool { return c.Old.Kind == kind || c.New.Kind == kind }
		if finish != nil && slices.ContainsFunc(changes, involves) {
			tx.Engine.Fail(finish(tx, changes))
		}
	}
	if slices.ContainsFunc(changes, func(c Change) bool { return c.New.Deadline != c.Old.Deadline && c.New.Exists() }) {
		tx.saveClockStep()
	}
	tx.log.changes = changes
	tx.Engine.OnEnd(tx.log.end)
	return nil
}

// saveClockStep keeps a restart from counting a step of the wall clock as downtime.
func (tx *Tx) saveClockStep() {
	if c := tx.k.Clock; c.HasStepped() {
		reading := c.Read()
		tx.Engine.Write(clock.Key, engine.Encode(reading), engine.Before)
		tx.Engine.OnCommit(func() { c.Stored(reading) })
	}
}
