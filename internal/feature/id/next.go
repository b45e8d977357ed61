package id

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/command"
)

// chunk is how many IDs are made at a time, and the most that a command makes without blocking.
const chunk = 1024

func (ids *IDs) nextID(call *command.Call) error {
	shardBits, err := ids.shardBits(call)
	if err != nil {
		return err
	}
	if call.Has(atArg) {
		return ids.nextAt(call, shardBits)
	}
	var id [1]int64
	if err := ids.fill(call, id[:]); err != nil {
		return err
	}
	formatOf(call).write(call.Reply, id[0]|shardBits)
	return nil
}

func (ids *IDs) nextIDs(call *command.Call) error {
	shardBits, err := ids.shardBits(call)
	if err != nil {
		return err
	}
	if call.Has(atArg) {
		return ids.nextAt(call, shardBits)
	}
	count, format := int(call.Int(countArg)), formatOf(call)
	if err := startArray(call, count, longestIDReply); err != nil {
		return err
	}
	var space [chunk]int64
	for ; count > 0; count -= chunk {
		some := space[:min(count, chunk)]
		if err := ids.fill(call, some); err != nil {
			return err
		}
		for _, id := range some {
			format.write(call.Reply, id|shardBits)
		}
	}
	return nil
}

func startArray(call *command.Call, count, elementSize int) error {
	if count > chunk {
		if _, err := call.Block(); err != nil {
			return err
		}
	}
	if err := call.Reserve((1 + count) * elementSize); err != nil {
		return err
	}
	call.Reply.Array(count)
	return nil
}

// fill keeps each connection to one lane, so its IDs strictly increase.
func (ids *IDs) fill(call *command.Call, out []int64) error {
	lane := ids.source.Load().Lane(call.ID())
	err := lane.TryFill(call.Now, out)
	if err == nil {
		return nil
	}
	if errors.Is(err, generator.ErrWouldWait) {
		ctx, blockErr := call.Block()
		if blockErr != nil {
			return blockErr
		}
		err = lane.Fill(ctx, out)
	}
	return withCode(ids.explained(err))
}

// Next gives increasing IDs to another family, which can wait only a moment.
func (ids *IDs) Next() (int64, error) {
	const longestWait = 20 * time.Millisecond
	var id [1]int64
	lane := ids.source.Load().Lane(0)
	err := lane.TryFill(time.Now(), id[:])
	if errors.Is(err, generator.ErrWouldWait) {
		ctx, cancel := context.WithTimeout(context.Background(), longestWait)
		defer cancel()
		if err = lane.Fill(ctx, id[:]); err != nil {
			err = fmt.Errorf("no ID can be issued at the moment: %w", err)
		}
	}
	return id[0], withCode(ids.explained(err))
}

// TryNext is Next, except that it fails with [generator.ErrWouldWait] rather than wait at all.
func (ids *IDs) TryNext() (int64, error) {
	var id [1]int64
	err := ids.source.Load().Lane(0).TryFill(time.Now(), id[:])
	if errors.Is(err, generator.ErrWouldWait) {
		return 0, err
	}
	return id[0], withCode(ids.explained(err))
}

func withCode(err error) error {
	switch {
	case err == nil, errors.Is(err, generator.ErrExhausted):
		return err
	case errors.Is(err, generator.ErrClock):
		return command.BadClock.Errorf("%w", err)
	}
	return command.TryAgain.Errorf("%w", err)
}

// shardBits is the shard field that the request asks for, in its place.
func (ids *IDs) shardBits(call *command.Call) (int64, error) {
	switch {
	case call.Has(shardArg):
		return ids.layout.WithShard(0, call.Int(shardArg))
	case call.Has(keyArg):
		return ids.layout.WithShard(0, ids.layout.ShardOf(call.Bytes(keyArg)))
	}
	return 0, nil
}
