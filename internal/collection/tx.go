package collection

import (
	"cmp"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

var errMoving = command.TryAgain.Errorf(
	"a single server's data is being moved in; if `nextid cluster move` was cut short, run it again")

// A Body is work on a collection, under the rules of an [engine.Func].
type Body func(*Tx) error

// A Tx is an engine's transaction, as one Body sees it. Others may share the transaction.
type Tx struct {
	*engine.Tx
	collection *Collection
	head       head // with the Body's own time and charges
	err        error

	offset    int64
	hasOffset bool
}

// Run runs a Body within a transaction. If it fails, the caller must undo its writes.
func (c *Collection) Run(inner *engine.Tx, body Body) error {
	h, err := c.readHead(inner)
	if err != nil {
		return err
	}
	now := inner.Now() + h.Shift
	if h.Time > now { // Timers and Unix times must agree with the server that is ahead.
		c.Clock.CatchUp(h.Time - h.Shift)
	}
	h.Time = max(h.Time, now)

	tx, start := &Tx{Tx: inner, collection: c, head: h}, inner.Savepoint()
	tx.Fail(body(tx))
	if tx.err != nil || !inner.WroteSince(start) {
		return tx.err
	}
	usage := tx.head.Usage
	if c.Own != nil {
		inner.OnCommit(func() { c.noteGrowth(usage.Items) })
		return nil
	}
	inner.Put(c.headKey, tx.head.encode())
	if usage.Bytes < h.Bytes {
		inner.FreesSince(start)
	}
	inner.OnCommit(func() { c.noteCommit(usage) })
	return nil
}

// readHead fails if the collection may not be used here. In a database it makes up a head,
// which is never stored, and counts only the Body's own charges.
func (c *Collection) readHead(tx *engine.Tx) (head, error) {
	if c.Own != nil {
		return head{Shift: c.Shifts.of(c.name)}, nil
	}
	h, err := decodeHead(tx.Get(c.headKey))
	switch {
	case err != nil:
	case h.Database != "":
		err = command.TryAgain.Errorf("the %s are in PostgreSQL; start this server with --postgres", c.name)
	case h.Moving:
		err = errMoving
	}
	return h, err
}

// Fail makes an error, if it is the first, the outcome of the Body, but not of others in the transaction.
func (tx *Tx) Fail(err error) { tx.err = cmp.Or(tx.err, err) }

// FailAll makes an error the outcome of the whole transaction.
func (tx *Tx) FailAll(err error) { tx.Tx.Fail(err) }

// Failed reports whether the Body's work will be thrown away, so that a loop may as well end.
func (tx *Tx) Failed() bool { return tx.err != nil || tx.Tx.Failed() }

// Load reads a record in JSON. An absent key gives the zero record.
func Load[T any](tx *Tx, key string) (record T, exists bool) {
	entry := tx.Get(key)
	record, err := engine.Decode[T](entry)
	tx.Fail(err)
	return record, entry.Exists()
}

// HasRoom is [engine.Tx.HasRoom], and leaves some for the head and the turn.
func (tx *Tx) HasRoom(keys int) bool { return tx.Tx.HasRoom(keys + reservedKeys) }

// reservedKeys are the head that Run writes, and the head and the turn for which an engine keeps room in each commit.
const reservedKeys = 3

// Lengthy comes before long work. It fails if the Body must be run again, where it holds up no reads.
// A View stays one, so that it works while nothing can be committed.
func (tx *Tx) Lengthy() error {
	if tx.Mode() == engine.ReadWrite {
		return tx.Exclusive()
	}
	return nil
}

// Now is the collection's time.
func (tx *Tx) Now() clock.Time { return tx.head.Time }

// Shift is the collection's time less the clock's.
func (tx *Tx) Shift() clock.Time { return tx.head.Shift }

// UnixMs converts one of the collection's times, but leaves 0 as it is.
func (tx *Tx) UnixMs(t clock.Time) int64 {
	if t == 0 {
		return 0
	}
	return int64(t-tx.Shift()) - tx.clockOffset()
}

// FromUnixMs undoes UnixMs.
func (tx *Tx) FromUnixMs(ms int64) clock.Time {
	return max(1, clock.Time(ms+tx.clockOffset())+tx.Shift())
}

func (tx *Tx) clockOffset() int64 {
	if !tx.hasOffset {
		tx.offset, tx.hasOffset = tx.collection.Clock.Offset(), true
	}
	return tx.offset
}

// Charge counts what is being added or, if negative, removed.
func (tx *Tx) Charge(items, bytes int) {
	tx.head.Items += int64(items)
	tx.head.Bytes += int64(bytes)
}

// Used is the sum of the charges so far.
func (tx *Tx) Used() int64 { return tx.head.Bytes }

// CheckSpace fails if the charges are over the Space. Only a change that brings new data should ask.
func (tx *Tx) CheckSpace() error {
	c := tx.collection
	if c.Space > 0 && tx.head.Bytes > c.Space {
		return command.OutOfMemory.Errorf(
			"the %s have used their %d bytes of etcd; delete some, or raise --etcd-%[1]s-space", c.name, c.Space)
	}
	return nil
}
