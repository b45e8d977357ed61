package keyspace

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/twmb/murmur3"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/sequence"
	"github.com/nextid-project/nextid/internal/store"
)

// MaxName is the length of the longest key.
const MaxName = 4096

// ErrWrongType is for a command on a key of another kind.
var ErrWrongType = command.Code("WRONGTYPE").Errorf("Operation against a key holding the wrong kind of value")

// Kind is a key's type. The numbers are stored.
type Kind byte

// The kinds of key.
const (
	Absent Kind = 0
	String Kind = 1
	Filter Kind = 2
	// A Sequence passes for a string, but its Value is encoded: read it with Tx.Text or Tx.Sequence.
	Sequence Kind = 3
)

// typeNames are what Redis and RedisBloom call the kinds.
var typeNames = map[Kind]string{Absent: "none", String: "string", Filter: "MBbloom--", Sequence: "string"}

func (k Kind) String() string { return typeNames[k] }

// A Record is what a key holds. The zero Record is an absent key.
type Record struct {
	Kind Kind
	// Value is a string's bytes, or what a family needs to find its Object again.
	Value    []byte
	Deadline Time
	Object   Object

	revision int64
	sequence sequence.State
	exact    bool // sequence.Last is right, since the counter is frozen
}

// An Object is the part of a key's value that lives in memory. It moves with its Record.
type Object interface {
	// Persist makes the Object durable as it now is.
	Persist() error
	// Drop frees an Object that no key refers to. Commands already using it may go on.
	Drop()
}

// Exists reports whether the key has a value.
func (r Record) Exists() bool { return r.Kind != Absent }

func (r Record) expiredAt(now Time) bool { return r.Deadline != Never && r.Deadline < now }

// storesAs reports whether two records differ only in memory.
func (r Record) storesAs(other Record) bool {
	return r.Kind == other.Kind && r.Deadline == other.Deadline && bytes.Equal(r.Value, other.Value)
}

// A record is stored as its kind, its deadline as a uvarint, and its value.
func (r Record) encode() []byte {
	return append(binary.AppendUvarint([]byte{byte(r.Kind)}, uint64(r.Deadline)), r.Value...)
}

func decode(entry store.Entry) (Record, error) {
	if !entry.Exists() {
		return Record{}, nil
	}
	if data := entry.Value; len(data) > 1 && data[0] != 0 && typeNames[Kind(data[0])] != "" {
		if deadline, size := binary.Uvarint(data[1:]); size > 0 {
			record, ok := Record{Kind: Kind(data[0]), Deadline: Time(deadline), Value: data[1+size:], revision: entry.Revision}, true
			if record.Kind == Sequence {
				record.sequence, ok = sequence.Decode(record.Value)
			}
			if ok {
				return record, nil
			}
		}
	}
	return Record{}, fmt.Errorf("the record of the key %.80q is damaged", nameOf(entry.Key))
}

// A key is stored under a hash of its name, and then its name. The hash is
// SCAN's cursor, which clients read as a number, JavaScript's among them.
const (
	storePrefix = "k/"
	cursorSize  = 6
	cursorLimit = 1 << (8 * cursorSize)
)

func cursorOf(name string) uint64 { return murmur3.StringSum64(name) % cursorLimit }

func storeKeyAt(cursor uint64) string {
	return storePrefix + string(binary.BigEndian.AppendUint64(nil, cursor)[8-cursorSize:])
}

func storeKey(name string) string   { return storeKeyAt(cursorOf(name)) + name }
func nameOf(storeKey string) string { return storeKey[len(storePrefix)+cursorSize:] }
