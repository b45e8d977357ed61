package keyspace

import (
	"bytes"
	"errors"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

// One command or transaction is bounded, since all other changes wait for it.
const (
	maxKeys      = 200_000
	maxReadBytes = 128 << 20
)

var (
	errNameTooLong = command.Errorf("a key may have at most %d bytes", MaxName)
	errTooManyKeys = command.Errorf("a command or transaction may use at most %d keys, holding %d MiB", maxKeys, maxReadBytes>>20)
	// errNeedsWriter means that a read cannot be made consistent except in its turn among the changes.
	errNeedsWriter = errors.New("the read must be made by the writer")
)

// A Tx reads and changes keys, at one moment. If it fails to read a key, the key
// seems absent and the whole Tx fails afterwards, so its user need not check.
type Tx struct {
	k       *Keyspace
	now     Time
	earlier slots // the uncommitted changes of others in the batch
	slots   slots
	err     error

	isWriter      bool
	readBytes     int
	created       []Object
	steps         []laterStep
	lastChange    int // the last command that changed a key
	removedFilter bool
	step          int // the command of a transaction that is running
}

// A slot is a key that a Tx has looked at.
type slot struct {
	stored, current Record
	changed         bool
	// A loose change need not be in the same commit as the others.
	loose bool
}

type slots map[string]*slot

// Now is the time of the Tx.
func (tx *Tx) Now() Time { return tx.now }

// FromUnix converts Unix milliseconds to a deadline.
func (tx *Tx) FromUnix(ms int64) Time { return Time(ms + tx.k.clock.currentOffset()) }

// ToUnix converts a deadline to Unix milliseconds.
func (tx *Tx) ToUnix(t Time) int64 { return int64(t) - tx.k.clock.currentOffset() }

// Get returns what a key holds. An expired key is absent.
func (tx *Tx) Get(name []byte) Record {
	if record := tx.slot(string(name)).current; !record.expiredAt(tx.now) {
		return record
	}
	_ = tx.Writable() // A commit in progress may be moving the deadline, and only the writer can know.
	return Record{}
}

// Put gives a key a record, whose Value must not change afterwards. It fails if
// that could make a sequence repeat. All that a Tx puts is one commit, except
// changes that involve no string.
func (tx *Tx) Put(name []byte, record Record) error {
	if tx.Get(name).Kind == Sequence {
		return tx.overwriteSequence(name, record)
	}
	tx.replace(name, record)
	return nil
}

// Create is Put for a record with a new Object, which is dropped if it is not committed.
func (tx *Tx) Create(name []byte, record Record) error {
	tx.created = append(tx.created, record.Object)
	return tx.Put(name, record)
}

// Delete removes a key.
func (tx *Tx) Delete(name []byte) { tx.replace(name, Record{}) }

// SetDeadline changes when an existing key expires.
func (tx *Tx) SetDeadline(name []byte, deadline Time) {
	record := tx.Get(name)
	record.Deadline = deadline
	tx.replace(name, record)
}

// Rename moves a record to another key, in one commit. Onto a sequence, it is a Put of the value.
func (tx *Tx) Rename(from, to []byte) error {
	record := tx.Get(from)
	switch {
	case bytes.Equal(from, to):
		return nil
	case tx.Get(to).Kind != Sequence:
		tx.change(tx.slot(string(to)), record, false)
	case record.Kind == Sequence && record.sequence.Step != tx.Get(to).sequence.Step:
		return command.Errorf("the key is a sequence with another STEP, which cannot change; DEL it first")
	case record.Kind == Sequence:
		record = Record{Kind: String, Value: tx.Text(from), Deadline: record.Deadline}
		fallthrough
	default:
		if err := tx.overwriteSequence(to, record); err != nil {
			return err
		}
	}
	tx.change(tx.slot(string(from)), Record{}, false)
	return nil
}

func (tx *Tx) replace(name []byte, record Record) {
	s := tx.slot(string(name))
	tx.change(s, record, s.current.Kind != String && record.Kind != String)
}

// Loosen lets the changes so far be split over several commits. In a transaction it does nothing.
func (tx *Tx) Loosen() {
	if tx.step != notInTransaction {
		return
	}
	for _, s := range tx.slots {
		s.loose = true
	}
}

func (tx *Tx) change(s *slot, record Record, loose bool) {
	if tx.Writable() == nil && (s.current.Exists() || record.Exists()) {
		tx.lastChange = tx.step
		tx.removedFilter = tx.removedFilter || s.current.Kind == Filter && record.Object != s.current.Object
		s.current, s.loose, s.changed = record, loose && (s.loose || !s.changed), true
	}
}

// Writable fails if the body will have to be run again before it can change
// anything. Ask before making something costly for [Tx.Create].
func (tx *Tx) Writable() error {
	if !tx.isWriter {
		tx.Fail(errNeedsWriter)
	}
	return tx.err
}

// RemovedFilter reports whether the Tx has taken a filter from its key. Its memory is free only after the commit.
func (tx *Tx) RemovedFilter() bool { return tx.removedFilter }

// Fail makes the whole Tx fail, and with it a transaction's other commands.
func (tx *Tx) Fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

func (tx *Tx) slot(name string) *slot {
	if tx.slots[name] == nil {
		tx.load(name)
	}
	if s := tx.slots[name]; s != nil {
		return s
	}
	return &slot{}
}

// load gives keys their slots, reading those that are not in memory at one moment.
func (tx *Tx) load(names ...string) {
	var keys []string
	for _, name := range names {
		if tx.err != nil {
			return
		}
		if s := tx.earlier[name]; s != nil {
			tx.addSlot(name, s.stored, s.current)
		} else if record := tx.k.resident(name); record != nil {
			tx.addSlot(name, *record, *record)
		} else if len(name) > MaxName {
			tx.Fail(errNameTooLong)
		} else {
			keys = append(keys, storeKey(name))
		}
	}
	if len(keys) == 0 || tx.err != nil {
		return
	}
	if len(keys) > store.MaxOperations {
		tx.Fail(errNeedsWriter)
		return
	}
	entries, err := tx.k.store.Get(tx.k.ctx, keys...)
	if err != nil {
		tx.Fail(err)
		return
	}
	for _, entry := range entries {
		record, err := decode(entry)
		if err == nil && record.Kind == Filter { // It is committed, but its Object is not yet in its place.
			err = errNeedsWriter
		}
		tx.Fail(err)
		if err == nil {
			tx.addSlot(nameOf(entry.Key), record, record)
		}
	}
}

func (tx *Tx) addSlot(name string, stored, current Record) {
	tx.slots[name] = &slot{stored: stored, current: current}
	if tx.readBytes += len(name) + len(stored.Value); len(tx.slots) > maxKeys || tx.readBytes > maxReadBytes {
		tx.Fail(errTooManyKeys)
	}
}

// discard frees what a Tx made, when none of it will be committed.
func (tx *Tx) discard() {
	for _, object := range tx.created {
		object.Drop()
	}
	tx.created = nil
}
