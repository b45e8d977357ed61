package keyspace

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/murmur3"

	"github.com/nextid-project/nextid/internal/sequence"
	"github.com/nextid-project/nextid/internal/store"
)

// A record is stored as its kind, its deadline, its sharing if the kind has this bit, and its value.
const hasSharing = 0x80

// largestHeader bounds what a record takes besides its Value.
const largestHeader = 128

func (r Record) encode() []byte {
	data := binary.AppendUvarint([]byte{byte(r.Kind)}, uint64(r.Deadline))
	if r.sharing != (sharing{}) {
		data[0] |= hasSharing
		for _, field := range r.sharingFields() {
			data = binary.AppendUvarint(data, uint64(*field))
		}
		if r.Kind == Filter {
			data = append(data, r.sharing.home[:]...)
		}
	}
	if r.Kind == Sequence {
		return append(data, r.sequence.Encode()...)
	}
	return append(data, r.Value...)
}

// sharingFields are those stored as uvarints, in order.
func (r *Record) sharingFields() []*int64 {
	fields := []*int64{(*int64)(&r.sharing.quiet)}
	if h := &r.sharing.holders; r.Kind == Sequence {
		fields = append(fields, &h.incarnation, &h.latest, (*int64)(&h.latestUntil), (*int64)(&h.othersUntil))
	}
	return fields
}

func decode(entry store.Entry) (Record, error) {
	r := Record{revision: entry.Revision}
	if entry.Exists() && !r.decode(entry.Value) {
		return Record{}, fmt.Errorf("the record of the key %.80q is damaged", nameOf(entry.Key))
	}
	return r, nil
}

func (r *Record) decode(data []byte) (ok bool) {
	if len(data) == 0 || data[0] == 0 {
		return false
	}
	isShared := data[0]&hasSharing != 0
	r.Kind, data = Kind(data[0]&^hasSharing), data[1:]
	fields := []*int64{(*int64)(&r.Deadline)}
	if isShared {
		fields = append(fields, r.sharingFields()...)
	}
	for _, field := range fields {
		n, size := binary.Uvarint(data)
		if size <= 0 {
			return false
		}
		*field, data = int64(n), data[size:]
	}
	if isShared && r.Kind == Filter {
		data = data[copy(r.sharing.home[:], data):]
	}
	if r.Kind == Sequence {
		r.sequence, ok = sequence.Decode(data)
		return ok
	}
	r.Value = data
	return typeNames[r.Kind] != ""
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
	if cursor >= cursorLimit {
		return store.Prefix(storePrefix).To
	}
	return storePrefix + string(binary.BigEndian.AppendUint64(nil, cursor)[8-cursorSize:])
}

func storeKey(name string) string   { return storeKeyAt(cursorOf(name)) + name }
func nameOf(storeKey string) string { return storeKey[len(storePrefix)+cursorSize:] }
