package keyspace

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/twmb/murmur3"

	"github.com/nextid-project/nextid/internal/engine"
)

// A record is stored as its kind, its deadline, the parts for which the kind's byte has these bits, and its value.
const (
	isBitmap   = 0x20 // no part, only IsBitmap
	hasTag     = 0x40 // Tag and Grace
	hasSharing = 0x80 // Reserved and Sharing
)

// A Filter's Sharing is a UUID, and a Sequence's is so many numbers.
const filterSharingSize, sequenceSharingNumbers = 16, 4

// blankSharing is stored for a record that is Reserved and has no Sharing. Without it, the value would be read as that.
var blankSharing = [kinds][]byte{
	Filter:   make([]byte, filterSharingSize),
	Sequence: make([]byte, sequenceSharingNumbers),
}

// Encode gives a record as it is stored.
func (r Record) Encode() []byte {
	var space [1 + 4*binary.MaxVarintLen64]byte
	head := binary.AppendUvarint(append(space[:0], byte(r.Kind)), uint64(r.Deadline))
	if r.IsBitmap {
		head[0] |= isBitmap
	}
	if r.Tag != 0 {
		head[0] |= hasTag
		head = binary.AppendUvarint(binary.AppendUvarint(head, uint64(r.Tag)), uint64(r.Grace))
	}
	sharing, blank := r.Sharing, blankSharing[r.Kind]
	if len(sharing) == 0 || blank == nil {
		sharing = blank
	}
	if r.Reserved == Never && bytes.Equal(sharing, blank) {
		sharing = nil
	} else {
		head[0] |= hasSharing
		head = binary.AppendUvarint(head, uint64(r.Reserved))
	}
	data := make([]byte, 0, len(head)+len(sharing)+len(r.Value))
	return append(append(append(data, head...), sharing...), r.Value...)
}

// Damaged is the error for a key whose record, or the value in it, cannot be decoded.
func Damaged(name string) error { return fmt.Errorf("the record of the key %.80q is damaged", name) }

// Decode undoes Encode.
func Decode(entry engine.Entry) (Record, error) {
	r := Record{Revision: entry.Revision}
	if entry.Exists() && !r.decode(entry.Value) {
		return Record{}, Damaged(NameOf(entry.Key))
	}
	return r, nil
}

func (r *Record) decode(data []byte) (ok bool) {
	if len(data) == 0 || data[0] == 0 {
		return false
	}
	head, in := data[0], fields{rest: data[1:]}
	r.Kind, r.Deadline = Kind(head&^(isBitmap|hasTag|hasSharing)), Time(in.number())
	r.IsBitmap = head&isBitmap != 0
	if head&hasTag != 0 {
		r.Tag, r.Grace = in.number(), Time(in.number())
	}
	if head&hasSharing != 0 {
		r.Reserved = Time(in.number())
		r.Sharing = in.sharing(r.Kind)
	}
	r.Value = in.rest
	return !in.isShort && r.Kind < kinds && (!r.IsBitmap || r.Kind == Filter)
}

type fields struct {
	rest    []byte
	isShort bool
}

func (in *fields) number() int64 {
	n, size := binary.Uvarint(in.rest)
	in.rest, in.isShort = in.rest[max(size, 0):], in.isShort || size <= 0
	return int64(n)
}

// sharing is stored without its length, which follows from the kind: a UUID, four numbers, or nothing.
func (in *fields) sharing(kind Kind) []byte {
	start := in.rest
	if kind == Filter {
		in.isShort = in.isShort || len(in.rest) < filterSharingSize
		in.rest = in.rest[min(filterSharingSize, len(in.rest)):]
	}
	for i := 0; kind == Sequence && i < sequenceSharingNumbers; i++ {
		in.number()
	}
	return start[:len(start)-len(in.rest)]
}

// A key is stored under a hash of its name, and then its name. The hash is
// SCAN's cursor, which clients read as a number, JavaScript's among them.
const (
	storePrefix = "k/"
	cursorSize  = 6
	cursorLimit = 1 << (8 * cursorSize)
)

// Range is where the keys are stored.
var Range = engine.Prefix(storePrefix)

// HashOf gives the hash under which a name is stored.
func HashOf(name []byte) uint64 { return murmur3.Sum64(name) % cursorLimit }

func appendCursor(key []byte, cursor uint64) []byte {
	key = append(key, storePrefix...)
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(key, uint16(cursor>>32)), uint32(cursor))
}

// AppendKey is KeyOf into a buffer.
func AppendKey(key, name []byte) []byte { return append(appendCursor(key, HashOf(name)), name...) }

// KeyOf is the engine's key for a name.
func KeyOf(name string) string { return string(AppendKey(nil, []byte(name))) }

// NameOf undoes KeyOf.
func NameOf(key string) string { return key[len(storePrefix)+cursorSize:] }

func keyAt(cursor uint64) string {
	if cursor >= cursorLimit {
		return Range.To
	}
	return string(appendCursor(nil, cursor))
}

func cursorOf(key string) (cursor uint64) {
	for _, b := range []byte(key[len(storePrefix):][:cursorSize]) {
		cursor = cursor<<8 | uint64(b)
	}
	return cursor
}
