// Package kv is Redis's commands on keys of any type, on strings and on hashes.
package kv

import (
	"fmt"
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/transact"
)

// Keys serves a keyspace.
type Keys struct{ runner *transact.Runner }

// New returns the commands on a Runner's keys.
func New(runner *transact.Runner) *Keys { return &Keys{runner} }

var (
	keyArg    = &command.Arg{Name: "key", Kind: command.Key}
	keysArg   = &command.Arg{Name: "key", Kind: command.Key, Multiple: true}
	newKeyArg = &command.Arg{Name: "newkey", Kind: command.Key}
)

// The categories that Redis gives these commands.
var (
	keyRead         = command.In(category.Keyspace | category.Read | category.Fast)
	keyWrite        = command.In(category.Keyspace | category.Write | category.Fast)
	slowKeyWrite    = command.In(category.Keyspace | category.Write | category.Slow)
	stringRead      = command.In(category.String | category.Read | category.Fast)
	slowStringRead  = command.In(category.String | category.Read | category.Slow)
	stringWrite     = command.In(category.String | category.Write | category.Fast)
	slowStringWrite = command.In(category.String | category.Write | category.Slow)
)

// reads describes a command that is one read-only transaction.
func (k *Keys) reads(
	name, summary string, access command.Access, body transact.Body, args ...*command.Arg,
) command.Spec {
	return command.Spec{
		Name: name, Summary: summary, Args: args, Flags: command.LikeRedis,
		Access: access, Warm: k.runner.Warm, Run: k.runner.Viewing(body),
	}
}

// writes describes a command that is one transaction, which may write.
func (k *Keys) writes(
	name, summary string, access command.Access, body transact.Body, args ...*command.Arg,
) command.Spec {
	return command.Spec{
		Name: name, Summary: summary, Args: args, Flags: command.LikeRedis | command.Writes,
		Access: access, Warm: k.runner.Warm, Run: k.runner.Updating(body),
	}
}

// Family describes the commands on keys of any type.
func (k *Keys) Family() command.Family {
	return command.Family{
		Group: "generic",
		Title: "Keys",
		Intro: "These answer as in Redis. A change is synced before it is answered. " +
			"See [Keys and strings](keys.md).",
		Scope:     transact.KeyScope,
		InfoTitle: "Keyspace",
		Info:      k.info,
		Metrics:   k.metrics,
		Specs: slices.Concat([]command.Spec{
			k.deleteSpec("DEL", "Removes keys, and gives how many there were.", slowKeyWrite),
			k.deleteSpec("UNLINK", "Is the same as DEL.", keyWrite),
			k.reads("EXISTS", "Counts the keys that exist.", keyRead.Inspects(keysArg), exists, keysArg),
			k.reads("TYPE", "Gives `string`, `hash`, `MBbloom--` or `none`.", keyRead.Inspects(keyArg), typeOf, keyArg),
			k.writes("RENAME", "Moves a value and its deadline to another key, replacing what that held.",
				slowKeyWrite.Updates(keyArg).Writes(newKeyArg), rename, keyArg, newKeyArg),
			k.writes("RENAMENX", "Renames a key unless the new one exists, and gives 1 or 0.",
				keyWrite.Updates(keyArg).Writes(newKeyArg), renameIfFree, keyArg, newKeyArg),
			k.memorySpec(),
		}, k.expirySpecs(), k.listingSpecs()),
	}
}

func exists(call *command.Call, tx *transact.Tx) error {
	var found int64
	for _, key := range call.List(keysArg) {
		if tx.Keys.Get(key).Exists() {
			found++
		}
	}
	call.Reply.Int(found)
	return nil
}

func typeOf(call *command.Call, tx *transact.Tx) error {
	call.Reply.Status(tx.Keys.Get(call.Bytes(keyArg)).ShownKind().String())
	return nil
}

var errNoSuchKey = command.Errorf("no such key")

// findBoth reads the two keys of a rename before it judges either, so that they are fetched together.
func findBoth(call *command.Call, tx *transact.Tx) (isTaken bool, err error) {
	source, target := tx.Keys.Get(call.Bytes(keyArg)), tx.Keys.Get(call.Bytes(newKeyArg))
	if !source.Exists() {
		return false, errNoSuchKey
	}
	return target.Exists(), nil
}

func rename(call *command.Call, tx *transact.Tx) error {
	if _, err := findBoth(call, tx); err != nil {
		return err
	}
	call.Reply.OK()
	return tx.Keys.Rename(call.Bytes(keyArg), call.Bytes(newKeyArg))
}

func renameIfFree(call *command.Call, tx *transact.Tx) error {
	isTaken, err := findBoth(call, tx)
	if err != nil {
		return err
	}
	call.Reply.Flag(!isTaken)
	if isTaken {
		return nil
	}
	return tx.Keys.Rename(call.Bytes(keyArg), call.Bytes(newKeyArg))
}

func (k *Keys) info() []command.InfoField {
	keys, expiring := k.runner.Keys.Size()
	if keys == 0 {
		return nil
	}
	return []command.InfoField{command.Field("db0", fmt.Sprintf("keys=%d,expires=%d,avg_ttl=0", keys, expiring))}
}

func (k *Keys) metrics() command.Metrics {
	return command.Metrics{
		command.Gauge("nextid_keys", "Keys of every type.", func() int64 {
			keys, _ := k.runner.Keys.Size()
			return keys
		}),
		command.Counter("nextid_keys_expired_total", "Expired keys removed in the background.", k.runner.Keys.Expired),
	}
}
