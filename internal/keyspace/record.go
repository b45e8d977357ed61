package keyspace

import (
	"bytes"
	"math"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/sequence"
)

// maxName is the length of the longest key.
const maxName = 4096

// ErrWrongType is for a command on a key of another kind.
var ErrWrongType = command.Code("WRONGTYPE").Errorf("Operation against a key holding the wrong kind of value")

// Time is that of deadlines.
type Time = clock.Time

// Never is the deadline of a key that does not expire.
const Never Time = 0

// Kind is a key's type. The numbers are stored.
type Kind byte

// The kinds of key.
const (
	Absent Kind = 0
	String Kind = 1
	Filter Kind = 2
	// A Sequence passes for a string, but has no Value: read it with Tx.Text or Tx.Sequence.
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
	// Token is that of a string which [Tx.Grant] made. It lasts until the key is next written or renamed.
	Token int64

	margin   Time // how long a grant outlives its Deadline, in case its server's clock was behind
	revision int64
	sequence sequence.State // as stored
	sharing  sharing
	lease    *lease // this server's on a sequence, in a cluster
}

// sharing is what a record has only in a cluster.
type sharing struct {
	// quiet is when the ranges of the name's earlier sequences have all lapsed.
	// It stays with the name, and until then even a deleted key has a record.
	quiet   Time
	home    Home    // a filter's
	holders holders // a sequence's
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

func (r Record) isStored() bool { return r.Exists() || r.sharing.quiet != Never }

// End is when the record is due to be removed.
func (r Record) End() Time {
	switch {
	case !r.Exists():
		return r.sharing.quiet
	case r.Deadline == Never:
		return Never
	}
	return r.Deadline + min(r.margin, math.MaxInt64-r.Deadline)
}

func (r Record) expiredAt(now Time) bool { return r.End() != Never && r.End() < now }

// storesAs reports whether two records differ only in memory.
func (r Record) storesAs(other Record) bool {
	return r.Kind == other.Kind && r.Deadline == other.Deadline && bytes.Equal(r.Value, other.Value) &&
		r.Token == other.Token && r.sequence == other.sequence && r.sharing == other.sharing
}
