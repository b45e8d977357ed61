package keyspace

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/murmur3"

	"github.com/nextid-project/nextid/internal/sequence"
	"github.com/nextid-project/nextid/internal/store"
)

// A record is stored as its kind, its deadline, the parts for which the kind has these bits, and its value.
const (
	hasToken   = 0x40
	hasSharing = 0x80
)

// largestHeader bounds what a record takes besides its Value.
const largestHeader = 128

func (r Record) encode() []byte {
	head := byte(r.Kind)
	if r.Token != 0 {
		head |= hasToken
	}
	if r.sharing != (sharing{}) {
		head |= hasSharing
	}
	data := append(make([]byte, 0, 32+len(r.Value)), head)
	for _, field := range r.fields(head) {
		if field != nil {
			data = binary.AppendUvarint(data, uint64(*field))
		}
	}
	if r.Kind == Filter && head&hasSharing != 0 {
		data = append(data, r.sharing.home[:]...)
	}
	if r.Kind == Sequence {
		return append(data, r.sequence.Encode()...)
	}
	return append(data, r.Value...)
}

// fields are those stored as uvarints, in order, with nil for those left out. A slice would put every Record on the heap.
func (r *Record) fields(head byte) [8]*int64 {
	fields := [8]*int64{(*int64)(&r.Deadline)}
	if head&hasToken != 0 {
		fields[1], fields[2] = &r.Token, (*int64)(&r.margin)
	}
	if head&hasSharing != 0 {
		fields[3] = (*int64)(&r.sharing.quiet)
	}
	if h := &r.sharing.holders; head&hasSharing != 0 && r.Kind == Sequence {
		fields[4], fields[5], fields[6], fields[7] = &h.incarnation, &h.latest, (*int64)(&h.latestUntil), (*int64)(&h.othersUntil)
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
	head := data[0]
	r.Kind, data = Kind(head&^(hasToken|hasSharing)), data[1:]
	for _, field := range r.fields(head) {
		if field == nil {
			continue
		}
		n, size := binary.Uvarint(data)
		if size <= 0 {
			return false
		}
		*field, data = int64(n), data[size:]
	}
	if head&hasSharing != 0 && r.Kind == Filter {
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
