package kv

import (
	"math"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/transact"
)

var samplesArg = &command.Arg{
	Name: "count", Token: "SAMPLES", Kind: command.Integer, Max: math.MaxInt64, OutOfRange: command.ErrSyntax,
}

func (k *Keys) memorySpec() command.Spec {
	return command.Spec{
		Name:    "MEMORY",
		Summary: "Reports on memory.",
		Subcommands: []command.Spec{{
			Name:    "USAGE",
			Summary: "Gives about how many bytes a key and its value take, or null if it is absent.",
			Details: "A filter or a bitmap counts with all its bits. `SAMPLES` changes nothing.",
			Args:    []*command.Arg{keyArg, samplesArg},
			Flags:   command.LikeRedis,
			Access:  command.In(category.Read | category.Slow).Inspects(keyArg),
			Run:     k.runner.Viewing(memoryUsage),
		}},
	}
}

func memoryUsage(call *command.Call, tx *transact.Tx) error {
	key := call.Bytes(keyArg)
	if record := tx.Keys.Get(key); record.Exists() {
		call.Reply.Int(tx.Keys.SizeOf(key, record))
	} else {
		call.Reply.Null()
	}
	return nil
}
