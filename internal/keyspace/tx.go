package keyspace

import (
	"bytes"
	"errors"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

// maxKeys bounds one command or transaction, since all other changes wait for it.
const maxKeys = 200_000

var (
	errNameTooLong = command.Errorf("a key may have at most %d bytes", maxName)
	errTooManyKeys = command.Errorf("a command or transaction may use at most %d keys, holding %d MiB", maxKeys, store.MaxReadBytes>>20)
	// errNeedsWriter means that a read cannot be made consistent except in its turn among the changes.
	errNeedsWriter = errors.New("the read must be made by the writer")
)

// A Tx reads and changes keys, at one moment. If it fails to read a key, the key
// seems absent and the whole Tx fails afterwards, so its user need not check.
type Tx struct {
	k     *Keyspace
	now   Time
	batch *batch // nil unless the writer runs it
	slots slots
	err   error

	readBytes     int
	created       []Object
	steps         []laterStep
	afterwards    []func()
	lastChange    int // the last command that changed a key
	removedFilter bool
	step          int // the command of a transaction that is running

	sawChange    bool // it has read a change that is not yet committed
	home         Home // of the filters that it has used
	severalHomes bool
	sides        sides
	firstScript  time.Time
	isAtomic     bool
}

// A slot is a key that a Tx has looked at.
type slot struct {
	stored, current Record
	own             ownRange
	changed         bool
	// A rewritten string is stored even if it is as before, so that WATCH sees it, and its token's counter is stored too.
	rewritten bool
	// A loose change need not be in the same commit as the others.
	loose bool
	// A routine change leaves a counter's range as good as before, whether or not it is applied.
	routine bool
	// expired marks a removal that no Tx has asked for.
	expired bool
}

func (s *slot) needsStoring() bool { return s.rewritten || !s.current.storesAs(s.stored) }

type slots map[string]*slot

func (tx *Tx) isWriter() bool { return tx.batch != nil }

// Now is the time of the Tx.
func (tx *Tx) Now() Time { return tx.now }

// FromUnixMs converts Unix milliseconds to a deadline.
func (tx *Tx) FromUnixMs(ms int64) Time { return Time(ms + tx.k.clock.Offset()) }

// UnixMs converts a deadline to Unix milliseconds.
func (tx *Tx) UnixMs(t Time) int64 { return int64(t) - tx.k.clock.Offset() }

// Get returns what a key holds. An expired key is absent.
func (tx *Tx) Get(name []byte) Record {
	record := tx.slot(string(name)).current
	if !record.Exists() || !record.expiredAt(tx.now) {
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

// Create is Put for a new filter, which lives on this server. Its Object is dropped if it is not committed.
func (tx *Tx) Create(name []byte, record Record) error {
	tx.created, record.sharing.home = append(tx.created, record.Object), tx.k.home
	return tx.Put(name, record)
}

// Delete removes a key.
func (tx *Tx) Delete(name []byte) { tx.replace(name, Record{}) }

// SetDeadline changes when an existing key expires.
func (tx *Tx) SetDeadline(name []byte, deadline Time) {
	record := tx.Get(name)
	record.Deadline = deadline
	tx.change(tx.slot(string(name)), record, record.Kind != String)
}

// Rename moves a record to another key, in one commit. Onto a sequence, it is a Put of the value.
func (tx *Tx) Rename(from, to []byte) error {
	if bytes.Equal(from, to) {
		return nil
	}
	record, source := tx.Get(from), tx.slot(string(from))
	record.Token, record.margin = 0, 0
	if err := tx.Writable(); err != nil {
		return err
	}
	switch target := tx.slot(string(to)); {
	case tx.Get(to).Kind != Sequence:
		tx.change(target, tx.k.successor(target, record, tx.now), false)
		target.own = source.own
	case record.Kind == Sequence && record.sequence.Step != target.current.sequence.Step:
		return command.Errorf("the key is a sequence with another STEP, which cannot change; DEL it first")
	case record.Kind == Sequence:
		record = Record{Kind: String, Value: tx.Text(from), Deadline: record.Deadline}
		fallthrough
	default:
		if err := tx.overwriteSequence(to, record); err != nil {
			return err
		}
	}
	tx.change(source, tx.k.successor(source, Record{}, tx.now), false)
	return nil
}

func (tx *Tx) replace(name []byte, record Record) {
	if s := tx.slot(string(name)); tx.Writable() == nil {
		tx.change(s, tx.k.successor(s, record, tx.now), s.current.Kind != String && record.Kind != String)
		s.own, s.rewritten = ownRange{}, s.rewritten || record.Kind == String
	}
}

// Loosen lets the changes so far be split over several commits. In a transaction it does nothing.
func (tx *Tx) Loosen() {
	if tx.step != notInTransaction || tx.isAtomic {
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
		s.current, s.loose, s.changed = record, loose && !tx.isAtomic && (s.loose || !s.changed), true
	}
}

// Writable fails if the body will have to be run again before it can change
// anything. Ask before making something costly for [Tx.Create].
func (tx *Tx) Writable() error {
	if !tx.isWriter() {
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

// discard frees what a Tx made, when none of it will be committed.
func (tx *Tx) discard() {
	for _, object := range tx.created {
		object.Drop()
	}
	tx.created = nil
}
