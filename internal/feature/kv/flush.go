package kv

import (
	"context"
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

var errFlushIsOff = command.Errorf("FLUSHALL and FLUSHDB are refused, since sequences and series would then " +
	"repeat their values; a server for tests can be started with --allow-flush")

// A Flusher removes a feature's records that are not keys, but lowers no high-water mark of IDs or tokens.
// Wherever it is stopped, what is left is sound.
type Flusher func(context.Context) error

// FlushFamily describes FLUSHALL and FLUSHDB, which remove the keys and then run the others.
func (k *Keys) FlushFamily(isAllowed bool, others []Flusher) command.Family {
	all := command.Spec{
		Name:    "FLUSHALL",
		Summary: "Removes all the data, under `--allow-flush`, and gives OK. IDs and fencing tokens go on rising.",
		Details: "It is for test suites: see [Starting afresh](keys.md#starting-afresh).",
		Args:    []*command.Arg{command.NewOneOf("mode", command.NewFlag("ASYNC"), command.NewFlag("SYNC"))},
		Flags:   command.LikeRedis | command.Writes | command.NoMulti,
		Access: command.In(category.Keyspace | category.Write | category.Slow | category.Dangerous).
			NeedsAllKeys(command.ToWrite),
		Run: func(call *command.Call) error {
			if !isAllowed {
				return errFlushIsOff
			}
			return k.flush(call, others)
		},
	}
	db := all
	db.Name, db.Summary, db.Details = "FLUSHDB", "Is the same as FLUSHALL.", ""
	return command.Family{Group: "server", Title: "Flushing", Specs: []command.Spec{all, db}}
}

func (k *Keys) flush(call *command.Call, others []Flusher) error {
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	var reserved keyspace.Time
	removeKeys := func(ctx context.Context) error {
		return engine.InBatches(ctx, k.runner.Keys.Engine, keyspace.Range, func(keys []string) error {
			return k.runner.Update(call, func(_ *command.Call, tx *transact.Tx) error {
				reserved = max(reserved, removeStored(tx, keys))
				return nil
			})
		})
	}
	for _, flush := range slices.Concat([]Flusher{removeKeys}, others) {
		if err := flush(ctx); err != nil {
			return command.Uncertain.Errorf("the flush may have removed only some of the data; send it again: %v", err)
		}
	}
	if reserved != keyspace.Never { // Until then another server may serve its range of a sequence that has gone.
		keyspace.AwaitReservation(ctx, k.runner.Keys.Clock, reserved)
	}
	call.Reply.OK()
	return nil
}

// removeStored takes the engine's keys, and returns the last time for which one of their names stays reserved.
func removeStored(tx *transact.Tx, keys []string) (reserved keyspace.Time) {
	tx.AllowSplit()
	for _, key := range keys {
		name := []byte(keyspace.NameOf(key))
		tx.Keys.Delete(name)
		reserved = max(reserved, tx.Keys.Stored(name).Reserved)
	}
	return reserved
}
