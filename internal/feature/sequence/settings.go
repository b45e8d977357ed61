package sequence

import (
	"math"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

func createWithSettings(call *command.Call, tx *transact.Tx) error {
	state, err := NewState(Settings{
		Start: call.IntOr(startArg, 1), Step: call.IntOr(stepArg, 1), Max: call.IntOr(maxArg, math.MaxInt64), Cache: call.Int(cacheArg),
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
func create(tx *keyspace.Tx, name []byte, state State, deadline keyspace.Time) error {
	return tx.Put(name, keyspace.Record{Kind: keyspace.Sequence, Value: state.Encode(), Deadline: deadline})
}

func (s *Sequences) info(call *command.Call, tx *transact.Tx) error {
	key := call.Bytes(keyArg)
	record := tx.Keys.Get(key)
	switch {
	case !record.Exists():
		call.Reply.Null()
		return nil
	case record.Kind == keyspace.String:
		return command.Errorf("the key is a plain string; it becomes a sequence at its first INCR")
	case record.Kind != keyspace.Sequence:
		return keyspace.ErrWrongType
	}
	state, reply := s.current(&tx.Keys, key, record), call.Reply
	reply.Map(7)
	reply.TextField("start", strconv.FormatInt(state.Start, 10))
	reply.IntField("step", state.Step)
	reply.TextField("max", strconv.FormatInt(state.Max, 10))
	reply.IntField("cache", state.Cache)
	reply.TextField("last", strconv.FormatInt(state.Last, 10))
	reply.TextField("reserved", strconv.FormatInt(state.Mark, 10))
	reply.TextField("left", strconv.FormatUint(state.Left(), 10))
	return nil
}
