package keyspace

import (
	"math"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
)

// MaxName is the length of the longest key.
const MaxName = 4096

var (
	// ErrWrongType is for a command on a key of another kind.
	ErrWrongType = command.WrongType.Errorf("Operation against a key holding the wrong kind of value")
	// ErrNameTooLong is for a name over MaxName.
	ErrNameTooLong = command.Errorf("a key may have at most %d bytes", MaxName)
)

// Time is that of deadlines.
type Time = clock.Time

// Never is the deadline of a key that does not expire.
const Never Time = 0

// Kind is a key's type. The numbers are stored.
type Kind byte

// The kinds of key.
const (
	Absent Kind = iota
	String
	Filter
	Sequence
	Hash
	kinds
)

// String is what Redis and RedisBloom call the kind.
func (k Kind) String() string {
	return [kinds]string{"none", "string", "MBbloom--", "string", "hash"}[k]
}

// IsInline reports whether a record of the kind holds the key's whole value, which then changes only by a commit.
func (k Kind) IsInline() bool { return k == String || k == Hash }

// A Record is what a key holds. The zero Record is an absent key.
type Record struct {
	Kind Kind
	// IsBitmap marks a Filter that clients see as a string. It is stored and shared as any filter is.
	IsBitmap bool
	Deadline Time
	// Value is a string's bytes, or whatever the key's Type stores. It must not be changed.
	Value []byte
	// Tag is a number that lasts until the key is next written or renamed.
	// While it does, the key outlives its Deadline by Grace.
	Tag   int64
	Grace Time
	// Sharing is what a cluster's protocols note about a key that is not inline.
	Sharing []byte
	// Reserved stays with the name, whatever becomes of its value. Until then even a deleted key has a record.
	Reserved Time
	// Revision is the engine's.
	Revision int64
}

// Exists reports whether the key has a value.
func (r Record) Exists() bool { return r.Kind != Absent }

// ShownKind is the kind that clients are told.
func (r Record) ShownKind() Kind {
	if r.IsBitmap {
		return String
	}
	return r.Kind
}

// IsStored reports whether the key has a record.
func (r Record) IsStored() bool { return r.Exists() || r.Reserved != Never }

// End is when the record is due to be removed.
func (r Record) End() Time {
	switch {
	case !r.Exists():
		return r.Reserved
	case r.Deadline == Never:
		return Never
	}
	return r.Deadline + min(r.Grace, math.MaxInt64-max(0, r.Deadline))
}

// ExpiredAt reports whether a time is after the End.
func (r Record) ExpiredAt(now Time) bool { return r.End() != Never && r.End() < now }
