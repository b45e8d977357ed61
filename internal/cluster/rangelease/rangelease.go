// Package rangelease bounds how long a server of a cluster may serve its range of a sequence from memory.
//
// Its invariants are these.
//
//   - Ranges never overlap, because each is reserved by a commit. Leases have no part in that.
//   - A server serves a range only until a time that the sequence's record states. So a
//     change to the key reaches every server within the life of a lease.
//   - When a sequence is deleted or replaced, its name is reserved until those times have passed.
//     A new sequence of that name gives nothing before then, so the two are never served at once.
package rangelease

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// Life is how long a lease lasts.
const Life clock.Time = 3000

const renewalAge = Life / 3

// holders is a sequence's [keyspace.Record.Sharing]. It names only the server that took a lease last, which is enough
// for a sole holder to know that it is alone.
type holders struct {
	incarnation, latest      int64
	latestUntil, othersUntil clock.Time
}

func holdersOf(record keyspace.Record) (h holders) {
	if record.Kind != keyspace.Sequence {
		return h
	}
	rest := record.Sharing
	for _, field := range h.fields() {
		n, size := binary.Uvarint(rest)
		*field, rest = int64(n), rest[max(size, 0):]
	}
	return h
}

func (h *holders) fields() [4]*int64 {
	return [4]*int64{&h.incarnation, &h.latest, (*int64)(&h.latestUntil), (*int64)(&h.othersUntil)}
}

func (h holders) encode() (data []byte) {
	for _, field := range h.fields() {
		data = binary.AppendUvarint(data, uint64(*field))
	}
	return data
}

func (h holders) without(server int64) holders {
	if h.latest == server {
		h.latestUntil = keyspace.Never
	}
	return h
}

func (h holders) until() clock.Time { return max(h.latestUntil, h.othersUntil) }

func randomID() int64 { return 1 + rand.Int64N(1<<62) }

// Until is when all the leases in a record have ended.
func Until(record keyspace.Record) clock.Time { return holdersOf(record).until() }

// EndRanges gives a sequence a new incarnation. Each server gives its range up when it sees that.
func EndRanges(record *keyspace.Record) {
	h := holdersOf(*record)
	h.incarnation = randomID()
	record.Sharing = h.encode()
}

// Leases are one server's. They implement the interface that sequences ask for.
type Leases struct{ server int64 }

// New returns Leases under a random name, which tells this process from all others.
func New() Leases { return Leases{randomID()} }

// AreExclusive is false, since other servers take values too.
func (Leases) AreExclusive() bool { return false }

// Grant notes that this server serves a range. It stops early enough for a clock that is behind.
func (l Leases) Grant(record *keyspace.Record, now clock.Time) (renewAt, until clock.Time) {
	h, end := holdersOf(*record), now+Life
	if record.Deadline != keyspace.Never {
		end = min(end, record.Deadline)
	}
	if h.latest != l.server {
		h.latest, h.latestUntil, h.othersUntil = l.server, keyspace.Never, h.until()
	}
	h.latestUntil = max(h.latestUntil, end)
	record.Sharing = h.encode()
	return min(now+renewalAge, end-clock.MaxLag), end - clock.MaxLag
}

// Release undoes Grant.
func (l Leases) Release(record *keyspace.Record) {
	record.Sharing = holdersOf(*record).without(l.server).encode()
}

// Incarnation changes whenever the ranges given so far must end.
func (Leases) Incarnation(record keyspace.Record) int64 { return holdersOf(record).incarnation }

// EndRanges calls the function [EndRanges].
func (Leases) EndRanges(record *keyspace.Record) { EndRanges(record) }

// Succeed reserves the name against the other servers' ranges. This server's own ends with the commit.
func (l Leases) Succeed(old keyspace.Record, record *keyspace.Record) {
	record.Reserved = max(old.Reserved, holdersOf(old).without(l.server).until())
	if record.Kind == keyspace.Sequence {
		record.Sharing = holders{incarnation: randomID()}.encode()
	}
}
