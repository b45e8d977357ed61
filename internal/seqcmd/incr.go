package seqcmd

import (
	"math"
	"strconv"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/sequence"
)

const (
	// A client waits this often, and this long, for a busy counter before it queues for a commit of its own.
	// Queueing at once would freeze the counter for the others, who would then all queue too.
	mostWaits   = 3
	longestWait = 100 * time.Millisecond
)

func (s *Sequences) add(call *command.Call, amount int64) error {
	if amount < 0 {
		return s.space.Update(call, func(tx *keyspace.Tx) error { return lower(call, tx, amount) })
	}
	key := call.Bytes(keyArg)
	for waits := 0; ; waits++ {
		object, _ := s.space.Resident(call, key)
		counter, loaded := object.(*sequence.Counter)
		if !loaded {
			break
		}
		// A pipeline of the same request takes all its values at once.
		if repeats := call.Repeats(); repeats > 0 && amount <= math.MaxInt32 && s.take(call, counter, amount, 1+int64(repeats)) {
			call.Answered(repeats)
			return nil
		}
		if s.take(call, counter, amount, 1) {
			return nil
		}
		if waited, err := s.await(call, counter, waits); err != nil {
			return err
		} else if !waited {
			break
		}
	}
	return s.space.Update(call, func(tx *keyspace.Tx) error { return s.advance(call, tx, uint64(amount)) })
}

// take answers so many requests from memory, or none.
func (s *Sequences) take(call *command.Call, counter *sequence.Counter, amount, requests int64) bool {
	taken, ok := counter.Take(uint64(amount * requests))
	if !ok {
		return false
	}
	if taken.Refill {
		s.startRefill(call.Text(keyArg), counter)
	}
	for later := requests - 1; later >= 0; later-- {
		call.Reply.Int(taken.Last - later*amount*taken.Step)
	}
	return true
}

// await waits for a counter's refill or freeze, if it has one.
func (s *Sequences) await(call *command.Call, counter *sequence.Counter, waits int) (waited bool, err error) {
	busy := counter.Busy()
	mustCommit := busy == nil || waits == mostWaits || counter.State().Cache == 1
	if _, err := call.Block(); err != nil {
		s.stalls.Add(1) // A request comes this way only once.
		if mustCommit {
			err = command.ErrMustCommit
		}
		return false, err
	}
	if mustCommit {
		return false, nil
	}
	select {
	case <-busy:
	case <-time.After(longestWait):
	}
	call.Now = time.Now() // The key may have expired meanwhile.
	return true, nil
}

// advance is INCRBY within a Tx: for a sequence that is new, unloaded or used up, and in a transaction.
func (s *Sequences) advance(call *command.Call, tx *keyspace.Tx, steps uint64) error {
	key := call.Bytes(keyArg)
	record := tx.Get(key)
	if err := tx.Writable(); err != nil {
		return err
	}
	if record.Kind != keyspace.Sequence {
		if steps == 0 { // Adding nothing to a plain string leaves it plain.
			return lower(call, tx, 0)
		}
		value, err := integerAt(tx, key)
		if err != nil {
			return err
		}
		state := sequence.After(value)
		if _, err := state.Advance(steps); err != nil {
			return err
		}
		tx.CreateSequence(key, state)
	}
	last, err := tx.Advance(key, steps, s.newCounter)
	call.Reply.Int(last)
	return err
}

// integerAt reads a key as Redis's arithmetic does: an absent one is 0.
func integerAt(tx *keyspace.Tx, key []byte) (int64, error) {
	record := tx.Get(key)
	if record.Kind == keyspace.Filter {
		return 0, keyspace.ErrWrongType
	}
	value, ok := command.ParseInt(tx.Text(key))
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
	return s.add(call, -amount)
}

// lower works on a plain string. On a sequence, the keyspace's guard refuses it.
func lower(call *command.Call, tx *keyspace.Tx, amount int64) error {
	key := call.Bytes(keyArg)
	value, err := integerAt(tx, key)
	if err != nil {
		return err
	}
	if value < math.MinInt64-amount {
		return sequence.ErrOverflow
	}
	call.Reply.Int(value + amount)
	return tx.Put(key, keyspace.Record{
		Kind: keyspace.String, Value: strconv.AppendInt(nil, value+amount, 10), Deadline: tx.Get(key).Deadline,
	})
}
