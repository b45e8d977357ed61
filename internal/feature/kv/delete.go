package kv

import (
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// fewKeys are sure to fit in one commit of any engine, with whatever their Types add.
const fewKeys = 64

func (k *Keys) deleteSpec(name, summary string, access command.Access) command.Spec {
	return command.Spec{
		Name: name, Summary: summary, Args: []*command.Arg{keysArg}, Flags: command.LikeRedis | command.Writes,
		Access: access.Writes(keysArg), Run: k.delete,
	}
}

// delete takes any number of keys, since people delete a whole page of SCAN at once.
// In a MULTI or a script it stays one commit.
func (k *Keys) delete(call *command.Call) error {
	if len(call.List(keysArg)) <= fewKeys {
		return k.runner.Update(call, deleteAll)
	}
	isAlone, err := transact.Alone(call)
	switch {
	case err != nil:
		return err
	case isAlone:
		return k.deleteInChunks(call)
	}
	return k.runner.Update(call, deleteAll)
}

func deleteAll(call *command.Call, tx *transact.Tx) error {
	call.Reply.Int(remove(tx, call.List(keysArg)))
	return nil
}

func remove(tx *transact.Tx, names [][]byte) (removed int64) {
	for _, name := range names {
		if tx.Keys.Get(name).Exists() {
			tx.Keys.Delete(name)
			removed++
		}
	}
	return removed
}

// deleteInChunks lets other updates run between its transactions.
// It checks the whole request first, so that one which is refused has deleted nothing.
func (k *Keys) deleteInChunks(call *command.Call) error {
	if _, err := call.Block(); err != nil {
		return err
	}
	if err := transact.CheckKeyCount(call); err != nil {
		return err
	}
	names := call.List(keysArg)
	if slices.ContainsFunc(names, func(name []byte) bool { return len(name) > keyspace.MaxName }) {
		return keyspace.ErrNameTooLong
	}
	var total int64
	for chunk := range slices.Chunk(names, k.runner.Keys.BatchSize()) {
		removed, err := k.deleteChunk(call, chunk)
		if err != nil && total > 0 && command.CodeOf(err) != command.Uncertain {
			return command.Uncertain.Errorf("only some of the keys were changed: %v", err)
		}
		if err != nil {
			return err
		}
		total += removed
	}
	call.Reply.Int(total)
	return nil
}

// deleteChunk is a request of its own, since the Runner judges a transaction's length by its words.
func (k *Keys) deleteChunk(call *command.Call, names [][]byte) (removed int64, err error) {
	words := slices.Concat(call.Words[:1], names)
	part := command.Call{Client: call.Client, Reply: call.Reply, Command: call.Command, Words: words, Now: call.Now}
	err = k.runner.Update(&part, func(_ *command.Call, tx *transact.Tx) error {
		tx.AllowSplit()
		removed = remove(tx, names)
		return nil
	})
	return removed, err
}
