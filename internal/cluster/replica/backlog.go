package replica

import (
	"encoding/binary"
	"errors"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// The stream is entries, each a kind, a filter's ID in eight bytes, a length as a uvarint, and data.
// A position counts its bytes.
type entryKind byte

const (
	// recordsEntry has WAL records. In a snapshot they are about many filters, and the ID is 0.
	recordsEntry entryKind = 1 + iota
	// listEntry has a deadline in eight bytes, a byte that is 1 for a mirror, and a name.
	listEntry
	unlistEntry
	dropEntry
	// syncEntry asks for the log to be synced before it is acknowledged.
	syncEntry
)

const (
	longestEntryHeader = 1 + 8 + binary.MaxVarintLen64
	// keptBacklog lets a copy that was briefly away go on without being rebuilt.
	keptBacklog = 256 << 10
	// leastLag is how far a copy that is not required may always fall behind.
	leastLag = 64 << 20
)

var errMalformed = errors.New("the stream of changes is malformed")

type entry struct {
	kind entryKind
	id   wal.ID
	data []byte
}

func appendEntry(stream []byte, kind entryKind, id wal.ID, data []byte) []byte {
	stream = binary.LittleEndian.AppendUint64(append(stream, byte(kind)), uint64(id))
	return append(binary.AppendUvarint(stream, uint64(len(data))), data...)
}

func cutEntry(stream []byte) (e entry, rest []byte, err error) {
	const fixed = 1 + 8
	if len(stream) <= fixed {
		return e, nil, errMalformed
	}
	length, size := binary.Uvarint(stream[fixed:])
	if size <= 0 || length > uint64(len(stream)-fixed-size) {
		return e, nil, errMalformed
	}
	data := stream[fixed+size:]
	e = entry{entryKind(stream[0]), wal.ID(binary.LittleEndian.Uint64(stream[1:])), data[:length]}
	return e, data[length:], nil
}

// joinRecords gives an entry's records, and those of the next entries of a stream that are about the same filter.
// It stops at about as many as a command adds under one hold of the filter's lock. They are valid until its next call.
func (r *Replica) joinRecords(first entry, stream []byte) (records, rest []byte) {
	const longestRun = 4 << 10
	if first.id == 0 || len(first.data) >= longestRun {
		return first.data, stream
	}
	r.run = append(r.run[:0], first.data...)
	for len(r.run) < longestRun {
		next, rest, err := cutEntry(stream)
		if err != nil || next.kind != recordsEntry || next.id != first.id {
			break
		}
		r.run, stream = append(r.run, next.data...), rest
	}
	return r.run, stream
}

func encodeListing(l catalog.Listing) []byte {
	data := append(binary.LittleEndian.AppendUint64(nil, uint64(l.Deadline)), 0)
	if l.IsMirror {
		data[8] = 1
	}
	return append(data, l.Name...)
}

func decodeListing(e entry) (catalog.Listing, error) {
	if len(e.data) <= 8 {
		return catalog.Listing{}, errMalformed
	}
	deadline := keyspace.Time(binary.LittleEndian.Uint64(e.data))
	return catalog.Listing{ID: e.id, Name: string(e.data[9:]), Deadline: deadline, IsMirror: e.data[8] == 1}, nil
}

// A backlog is the end of the stream. Its bytes are never overwritten, so they can be sent with no lock.
type backlog struct {
	start uint64
	data  []byte
}

func (b *backlog) end() uint64 { return b.start + uint64(len(b.data)) }

func (b *backlog) has(position uint64) bool { return b.start <= position && position <= b.end() }

func (b *backlog) isFull(more int) bool { return len(b.data)+more > cap(b.data) }

// from gives the whole entries after a position. It stops at the first that reaches the limit in bytes.
func (b *backlog) from(position uint64, limit int) []byte {
	all := b.data[position-b.start:]
	if len(all) <= limit {
		return all
	}
	rest := all
	for len(all)-len(rest) < limit {
		_, rest, _ = cutEntry(rest) // They have all been written or applied here.
	}
	return all[:len(all)-len(rest)]
}

// keepFrom forgets what is before a position, and makes room for as much again as it keeps.
func (b *backlog) keepFrom(position uint64) {
	kept := b.data[position-b.start:]
	b.start, b.data = position, append(make([]byte, 0, 2*len(kept)), kept...)
}

// trim needs mu. It gives up on the copies that are too far behind, unless they are required.
func (r *Replica) trim() {
	end := r.backlog.end()
	keep := end - min(keptBacklog, uint64(len(r.backlog.data)))
	for c := range r.copies {
		switch {
		case !c.isAttached && c.isRequired:
			keep = r.backlog.start
		case c.isAttached && (c.isRequired || end-c.acked <= c.mostLag):
			keep = min(keep, c.acked)
		default:
			c.isAttached = false
		}
	}
	r.backlog.keepFrom(keep)
}
