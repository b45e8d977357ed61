package sequence

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ranges"
	"github.com/nextid-project/nextid/internal/transact"
)

// A replier writes a value.
type replier func(*command.Reply, int64)

func asText(reply *command.Reply, value int64) { reply.Text(strconv.FormatInt(value, 10)) }

// add is INCRBY. It serves from memory if it can, and then also answers the same requests pipelined after it.
func (s *Sequences) add(call *command.Call, amount int64, answer replier) error {
	if amount >= 0 {
		taken, err := s.counters.Take(call, call.Bytes(keyArg), amount, true)
		for later := taken.Repeats; taken.IsTaken && later >= 0; later-- {
			answer(call.Reply, taken.Last-later*amount*taken.Step)
		}
		if taken.IsTaken || err != nil {
			return err
		}
	}
	return s.runner.Update(call, func(call *command.Call, tx *transact.Tx) error {
		value, err := s.addInTx(&tx.Keys, call.Bytes(keyArg), amount, transact.IsIsolated(call))
		answer(call.Reply, value)
		return err
	})
}

func (s *Sequences) warm(call *command.Call, requests [][][]byte) int {
	requests = requests[:min(len(requests), engine.WarmBatch)]
	if slices.EqualFunc(requests[0], requests[1], bytes.Equal) { // They are likely to be taken at once.
		return 1
	}
	if s.counters.Warm(requests) && !call.FollowsWrites {
		return len(requests)
	}
	return s.runner.Warm(call, requests)
}

// addInTx adds where memory cannot serve: to a counter, to a sequence that has no value left in memory,
// and in a MULTI or a script, for which isIsolated is set.
func (s *Sequences) addInTx(tx *keyspace.Tx, name []byte, amount int64, isIsolated bool) (int64, error) {
	record := tx.Get(name)
	if err := tx.Engine.Writable(); err != nil {
		return 0, err
	}
	leavesString := amount == 0 && record.Kind != keyspace.Sequence
	if amount < 0 || leavesString || s.isCounter(name, record) {
		return addToString(tx, name, record, amount)
	}
	record, err := s.asSequence(tx, name, record)
	if err != nil {
		return 0, err
	}
	if record.Reserved > tx.Now() {
		err := reserved{s.keys.Clock, record.Reserved}
		tx.Engine.Fail(err)
		return 0, err
	}
	tx.RelyOnlyIfWritten(name)
	state := stored(tx, name, record)
	// A script's values must follow what it has read, and this server's range may be below other servers'.
	if !s.usesRanges(state, record) || isIsolated && !s.leases.AreExclusive() {
		return s.advanceExactly(tx, name, record, uint64(amount))
	}
	return s.advance(tx, name, record, state, uint64(amount))
}

// advanceExactly gives the values above those that any server has reserved, and reserves no more.
func (s *Sequences) advanceExactly(
	tx *keyspace.Tx, name []byte, record keyspace.Record, steps uint64,
) (last int64, err error) {
	state, err := s.current(tx, name, record).Advance(steps)
	if err != nil {
		return 0, err
	}
	if state.IsPlain { // A server of the first release may still have a range of it.
		s.leases.EndRanges(&record)
	}
	s.storeExactly(tx, name, record, state, false)
	return state.Last, nil
}

// advance gives so many values of this server's range, and returns the last. It loads the sequence, if there is room.
func (s *Sequences) advance(
	tx *keyspace.Tx, name []byte, record keyspace.Record, state ranges.State, steps uint64,
) (last int64, err error) {
	now, c := tx.Now(), s.counters.Hold(tx.Engine, name, true)
	after, err := c.Give(steps, state, s.serves(c, record), now)
	if err != nil {
		return 0, err
	}
	mustStore := after.Stored != state
	if c != nil {
		c.Deadline, c.Incarnation = record.Deadline, s.leases.Incarnation(record)
		if after.Own.Reserved() > 0 && (mustStore || now >= c.Lease.RenewAt) {
			c.Lease.RenewAt, c.Lease.Until = s.leases.Grant(&record, now)
			mustStore = true
		}
	}
	if mustStore {
		record.Value = after.Stored.Encode()
		tx.Amend(name, record, false)
	}
	return after.Own.Last, nil
}

// reserved is the [transact.Precondition] of a sequence whose name's earlier ranges may still be served.
type reserved struct {
	clock *clock.Clock
	until keyspace.Time
}

func (reserved) Error() string { return "an earlier sequence of this name may still be served" }

func (r reserved) Meet(ctx context.Context) error {
	keyspace.AwaitReservation(ctx, r.clock, r.until)
	return ctx.Err()
}

// beyondAnyInteger is enough of a string to tell that it is too long for one, since a bitmap may be huge.
var beyondAnyInteger = keyspace.Between(0, 20)

// integerOf reads a key as Redis's arithmetic does: an absent one is 0.
func integerOf(tx *keyspace.Tx, key []byte, record keyspace.Record) (int64, error) {
	if !tx.HasText(record) {
		return 0, keyspace.ErrWrongType
	}
	value, ok := command.ParseInt(tx.TextIn(key, record, beyondAnyInteger))
	if !ok && record.Exists() {
		return 0, command.ErrNotInteger
	}
	return value, nil
}

func (s *Sequences) subtract(call *command.Call) error {
	amount := call.Int(amountArg)
	if amount == math.MinInt64 {
		return command.Errorf("decrement would overflow")
	}
	return s.add(call, -amount, (*command.Reply).Int)
}

// addToString is Redis's INCRBY. On a sequence, overwrite refuses it.
func addToString(tx *keyspace.Tx, name []byte, record keyspace.Record, amount int64) (int64, error) {
	value, err := integerOf(tx, name, record)
	if err != nil {
		return 0, err
	}
	sum := value + amount
	if (sum < value) != (amount < 0) {
		return 0, ranges.ErrOverflow
	}
	text := strconv.AppendInt(nil, sum, 10)
	return sum, tx.Put(name, keyspace.Record{Kind: keyspace.String, Value: text, Deadline: record.Deadline})
}
