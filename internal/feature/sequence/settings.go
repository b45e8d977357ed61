package sequence

import (
	"math"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ranges"
	"github.com/nextid-project/nextid/internal/transact"
)

var errPlainString = command.Errorf("the key is a plain string; " +
	"SEQ.ALTER makes it a sequence, and so does INCR unless it is a counter")

// checkIsSequence refuses a key that exists with another type.
func checkIsSequence(record keyspace.Record) error {
	switch {
	case record.Kind == keyspace.String:
		return errPlainString
	case record.Kind != keyspace.Sequence:
		return keyspace.ErrWrongType
	}
	return nil
}

func createWithSettings(call *command.Call, tx *transact.Tx) error {
	state, err := ranges.NewState(ranges.Settings{
		Start: call.IntOr(startArg, 1),
		Step:  call.IntOr(stepArg, 1),
		Max:   call.IntOr(maxArg, math.MaxInt64),
		Cache: call.Int(cacheArg),
	})
	if err != nil {
		return err
	}
	if tx.Keys.Get(call.Bytes(keyArg)).Exists() {
		return command.Errorf("the key already exists")
	}
	call.Reply.OK()
	return create(&tx.Keys, call.Bytes(keyArg), state, keyspace.Never)
}

// create makes a key that is not a sequence into one.
func create(tx *keyspace.Tx, name []byte, state ranges.State, deadline keyspace.Time) error {
	return tx.Put(name, keyspace.Record{Kind: keyspace.Sequence, Value: state.Encode(), Deadline: deadline})
}

var unusedKey = ranges.After(0).Encode()

// asSequence makes a key that is absent, or an integer, a plain sequence. Its caller must go on to store the record.
func (s *Sequences) asSequence(tx *keyspace.Tx, name []byte, record keyspace.Record) (keyspace.Record, error) {
	if record.Kind == keyspace.Sequence {
		return record, nil
	}
	if !record.Exists() && !tx.Stored(name).IsStored() { // It replaces nothing, so it need not be written twice.
		record = keyspace.Record{Kind: keyspace.Sequence, Value: unusedKey}
		s.leases.Succeed(keyspace.Record{}, &record)
		return record, nil
	}
	value, err := integerOf(tx, name, record)
	if err == nil {
		err = create(tx, name, ranges.After(value), record.Deadline)
	}
	return tx.Get(name), err
}

func (s *Sequences) alter(call *command.Call, tx *transact.Tx) error {
	name, keys := call.Bytes(keyArg), &tx.Keys
	record := keys.Get(name)
	if !record.Exists() {
		return command.Errorf("no such key")
	}
	record, err := s.asSequence(keys, name, record)
	if err != nil {
		return err
	}
	state := s.current(keys, name, record)
	cache, err := cacheOf(call, state.Cache)
	if err == nil {
		state, err = state.Alter(call.IntOr(maxArg, state.Max), cache)
	}
	if err != nil {
		return err
	}
	s.leases.EndRanges(&record) // The other servers' counters have the old settings.
	s.storeExactly(keys, name, record, state, true)
	call.Reply.OK()
	return nil
}

func cacheOf(call *command.Call, absent int64) (int64, error) {
	word := call.Bytes(cacheOrAutoArg)
	cache, isInteger := command.ParseInt(word)
	switch {
	case !call.Has(cacheOrAutoArg):
		return absent, nil
	case command.IsWord(word, "AUTO"):
		return 0, nil
	case !isInteger || cache < 1 || cache > largestCache:
		return 0, command.Errorf("CACHE must be AUTO, or an integer from 1 to %d", largestCache)
	}
	return cache, nil
}

func (s *Sequences) info(call *command.Call, tx *transact.Tx) error {
	key := call.Bytes(keyArg)
	record := tx.Keys.Get(key)
	if !record.Exists() {
		call.Reply.Null()
		return nil
	}
	if err := checkIsSequence(record); err != nil {
		return err
	}
	state, reply := s.current(&tx.Keys, key, record), call.Reply
	reply.Map(8)
	reply.TextField("start", strconv.FormatInt(state.Start, 10))
	reply.IntField("step", state.Step)
	reply.TextField("max", strconv.FormatInt(state.Max, 10))
	reply.IntField("cache", state.Cache)
	reply.TextField("last", strconv.FormatInt(state.Last, 10))
	reply.TextField("reserved", strconv.FormatInt(state.Mark, 10))
	reply.TextField("left", strconv.FormatUint(state.Left(), 10))
	kind := "ranged"
	if state.IsPlain {
		kind = "plain"
	}
	reply.TextField("kind", kind)
	return nil
}
