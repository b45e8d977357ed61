package sequence

import (
	"cmp"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/transact"
)

// usualTake is the size of a range of a sequence that has no CACHE.
const usualTake = 1000

var takeCountArg = &command.Arg{Name: "count", Kind: command.Integer, Optional: true, Min: 1, Max: largestCache}

func (s *Sequences) takeSpec() command.Spec {
	return command.Spec{
		Name: "SEQ.TAKE",
		Summary: "Takes a range of consecutive values from a sequence that exists, " +
			"and gives a map of `first`, `last` and `step`.",
		Details: "Nobody else gets any of them. With no count, it takes as many as the sequence's `CACHE`, " +
			"or else 1,000, or those that are left. Unlike INCRBY, it never makes a key.",
		Args:   []*command.Arg{keyArg, takeCountArg},
		Flags:  command.Writes,
		Access: command.In(category.Write | category.Fast).Updates(keyArg),
		Run:    s.takeRange,
	}
}

func (s *Sequences) takeRange(call *command.Call) error {
	if count := call.Int(takeCountArg); count > 0 {
		taken, err := s.counters.Take(call, call.Bytes(keyArg), count, false)
		if taken.IsTaken {
			writeRange(call.Reply, taken.Last, taken.Step, count)
		}
		if taken.IsTaken || err != nil {
			return err
		}
	}
	return s.runner.Update(call, s.takeRangeInTx)
}

func (s *Sequences) takeRangeInTx(call *command.Call, tx *transact.Tx) error {
	name := call.Bytes(keyArg)
	record := tx.Keys.Get(name)
	if !record.Exists() {
		return command.Errorf("no such sequence; SEQ.CREATE or `nextid sequence import` makes one")
	}
	if err := checkIsSequence(record); err != nil {
		return err
	}
	state := s.current(&tx.Keys, name, record)
	usual := min(uint64(cmp.Or(state.Cache, usualTake)), state.Left())
	count := call.IntOr(takeCountArg, int64(max(1, usual))) // With none left, asking for one gives the error.
	last, err := s.addInTx(&tx.Keys, name, count, transact.IsIsolated(call))
	writeRange(call.Reply, last, state.Step, count)
	return err
}

func writeRange(reply *command.Reply, last, step, count int64) {
	reply.Map(3)
	reply.TextField("first", strconv.FormatInt(last-(count-1)*step, 10))
	reply.TextField("last", strconv.FormatInt(last, 10))
	reply.IntField("step", step)
}
