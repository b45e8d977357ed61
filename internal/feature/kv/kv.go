// Package kv is Redis's commands on keys of any type, and on strings.
package kv

import (
	"fmt"
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
)

// Keys serves a keyspace.
type Keys struct{ space *keyspace.Keyspace }

// New returns the commands of a keyspace.
func New(space *keyspace.Keyspace) *Keys { return &Keys{space} }

var (
	keyArg    = &command.Arg{Name: "key", Kind: command.Key}
	keysArg   = &command.Arg{Name: "key", Kind: command.Key, Multiple: true}
	newKeyArg = &command.Arg{Name: "newkey", Kind: command.Key}
)

// A body is a command that does all its work within one Tx.
type body func(*command.Call, *keyspace.Tx) error

func (k *Keys) reads(name, summary string, run body, args ...*command.Arg) command.Spec {
	return command.Spec{
		Name: name, Summary: summary, Args: args, Flags: command.LikeRedis,
		Run: func(call *command.Call) error {
			return k.space.View(call, func(tx *keyspace.Tx) error { return run(call, tx) })
		},
	}
}

func (k *Keys) writes(name, summary string, run body, args ...*command.Arg) command.Spec {
	return command.Spec{
		Name: name, Summary: summary, Args: args, Flags: command.LikeRedis | command.Writes,
		Run: func(call *command.Call) error {
			return k.space.Update(call, func(tx *keyspace.Tx) error { return run(call, tx) })
		},
	}
}

// Family describes the commands on keys of any type.
func (k *Keys) Family() command.Family {
	return command.Family{
		Group:     "generic",
		Title:     "Keys",
		Intro:     "These answer as in Redis. A change is synced before it is answered. See [Keys and strings](keys.md).",
		InfoTitle: "Keyspace",
		Info:      k.info,
		Metrics:   k.metrics,
		Specs: slices.Concat([]command.Spec{
			k.writes("DEL", "Removes keys, and gives how many there were.", del, keysArg),
			k.writes("UNLINK", "Is the same as DEL.", del, keysArg),
			k.reads("EXISTS", "Counts the keys that exist.", exists, keysArg),
			k.reads("TYPE", "Gives `string`, `MBbloom--` or `none`.", typeOf, keyArg),
			k.writes("RENAME", "Moves a value and its deadline to another key, replacing what that held.", rename, keyArg, newKeyArg),
			k.writes("RENAMENX", "Renames a key unless the new one exists, and gives 1 or 0.", renameIfFree, keyArg, newKeyArg),
		}, k.expirySpecs(), k.listingSpecs()),
	}
}

func del(call *command.Call, tx *keyspace.Tx) error {
	var removed int64
	for _, key := range call.List(keysArg) {
		if tx.Get(key).Exists() {
			tx.Delete(key)
			removed++
		}
	}
	tx.Loosen() // People delete a whole page of SCAN at once.
	call.Reply.Int(removed)
	return nil
}

func exists(call *command.Call, tx *keyspace.Tx) error {
	var found int64
	for _, key := range call.List(keysArg) {
		if tx.Get(key).Exists() {
			found++
		}
	}
	call.Reply.Int(found)
	return nil
}

func typeOf(call *command.Call, tx *keyspace.Tx) error {
	call.Reply.Status(tx.Get(call.Bytes(keyArg)).Kind.String())
	return nil
}

var errNoSuchKey = command.Errorf("no such key")

func rename(call *command.Call, tx *keyspace.Tx) error {
	if !tx.Get(call.Bytes(keyArg)).Exists() {
		return errNoSuchKey
	}
	call.Reply.OK()
	return tx.Rename(call.Bytes(keyArg), call.Bytes(newKeyArg))
}

func renameIfFree(call *command.Call, tx *keyspace.Tx) error {
	if !tx.Get(call.Bytes(keyArg)).Exists() {
		return errNoSuchKey
	}
	free := !tx.Get(call.Bytes(newKeyArg)).Exists()
	if call.Reply.Flag(free); !free {
		return nil
	}
	return tx.Rename(call.Bytes(keyArg), call.Bytes(newKeyArg))
}

func (k *Keys) info() []command.InfoField {
	keys, expiring := k.space.Size()
	if keys == 0 {
		return nil
	}
	return []command.InfoField{command.Field("db0", fmt.Sprintf("keys=%d,expires=%d,avg_ttl=0", keys, expiring))}
}

func (k *Keys) metrics() command.Metrics {
	return command.Metrics{
		command.Gauge("nextid_keys", "Keys of every type.", func() int64 {
			keys, _ := k.space.Size()
			return keys
		}),
		command.Counter("nextid_keys_expired_total", "Expired keys removed in the background.", k.space.Expired),
	}
}
