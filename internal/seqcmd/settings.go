package seqcmd

import (
	"math"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/sequence"
)

func (s *Sequences) create(call *command.Call) error {
	state, err := sequence.New(sequence.Settings{
		Start: call.IntOr(startArg, 1), Step: call.IntOr(stepArg, 1), Max: call.IntOr(maxArg, math.MaxInt64), Cache: call.Int(cacheArg),
	})
	if err != nil {
		return err
	}
	return s.space.Update(call, func(tx *keyspace.Tx) error {
		if tx.Get(call.Bytes(keyArg)).Exists() {
			return command.Errorf("the key already exists")
		}
		tx.CreateSequence(call.Bytes(keyArg), state)
		call.Reply.OK()
		return nil
	})
}

func (s *Sequences) info(call *command.Call) error {
	return s.space.View(call, func(tx *keyspace.Tx) error {
		key := call.Bytes(keyArg)
		switch tx.Get(key).Kind {
		case keyspace.Absent:
			call.Reply.Null()
			return nil
		case keyspace.Filter:
			return keyspace.ErrWrongType
		case keyspace.String:
			return command.Errorf("the key is a plain string; it becomes a sequence at its first INCR")
		case keyspace.Sequence:
		}
		state, reply := tx.Sequence(key), call.Reply
		reply.Map(7)
		reply.TextField("start", strconv.FormatInt(state.Start, 10))
		reply.IntField("step", state.Step)
		reply.TextField("max", strconv.FormatInt(state.Max, 10))
		reply.IntField("cache", state.Cache)
		reply.TextField("last", strconv.FormatInt(state.Last, 10))
		reply.TextField("reserved", strconv.FormatInt(state.Mark, 10))
		reply.TextField("left", strconv.FormatUint(state.Left(), 10))
		return nil
	})
}
