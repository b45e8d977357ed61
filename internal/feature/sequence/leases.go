package sequence

import (
	"math"

	"github.com/nextid-project/nextid/internal/keyspace"
)

// Leases keep account, in a sequence's record, of the servers that may be serving its ranges.
type Leases interface {
	// AreExclusive reports whether no other server takes values, so that a counter has the last one given.
	AreExclusive() bool
	// Grant notes that this server serves a range. It returns when to renew that, and when to stop.
	Grant(record *keyspace.Record, now keyspace.Time) (renewAt, until keyspace.Time)
	// Release undoes Grant.
	Release(record *keyspace.Record)
	// Incarnation changes whenever the ranges given so far must end.
	Incarnation(record keyspace.Record) int64
	// EndRanges tells the other servers to give their ranges up.
	EndRanges(record *keyspace.Record)
	// Succeed readies a record to take a name from another, whose ranges may still be served until the name's Reserved.
	Succeed(old keyspace.Record, record *keyspace.Record)
}

// Exclusive is the Leases of a server that is alone. They never end, and nothing is stored.
type Exclusive struct{}

// AreExclusive implements Leases.
func (Exclusive) AreExclusive() bool { return true }

// Grant implements Leases.
func (Exclusive) Grant(*keyspace.Record, keyspace.Time) (renewAt, until keyspace.Time) {
	return math.MaxInt64, math.MaxInt64
}

// Release implements Leases.
func (Exclusive) Release(*keyspace.Record) {}

// Incarnation implements Leases.
func (Exclusive) Incarnation(keyspace.Record) int64 { return 0 }

// EndRanges implements Leases.
func (Exclusive) EndRanges(*keyspace.Record) {}

// Succeed implements Leases.
func (Exclusive) Succeed(keyspace.Record, *keyspace.Record) {}
