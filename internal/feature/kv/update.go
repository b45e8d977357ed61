package kv

import (
	"math/big"
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

var (
	persistArg  = command.NewFlag("PERSIST")
	fractionArg = &command.Arg{Name: "increment"}
)

// updateSpecs are the commands that read a string and change it.
func (k *Keys) updateSpecs() []command.Spec {
	updates := stringWrite.Updates(keyArg)
	return []command.Spec{
		k.writes("GETSET", "Is SET with GET.", updates, getAndSet, keyArg, valueArg),
		k.writes("GETDEL", "Gives a string, or null, and removes its key.", updates, getAndDelete, keyArg),
		k.writes("GETEX", "Gives a string, or null, and changes its deadline.", updates, getAndExpire,
			keyArg, command.NewOneOf("expiration", exArg, pxArg, exAtArg, pxAtArg, persistArg)),
		k.writes("APPEND", "Adds to the end of a string, and gives its new length.",
			stringWrite.Writes(keyArg), appendText, keyArg, valueArg),
		k.writes("INCRBYFLOAT", "Adds a number that may have a fraction to a string, and gives the result as one.",
			updates, addFloat, keyArg, fractionArg),
	}
}

func getAndSet(call *command.Call, tx *transact.Tx) error {
	record, err := newString(call, tx)
	if err == nil {
		err = get(call, tx)
	}
	if err != nil {
		return err
	}
	return tx.Keys.Put(call.Bytes(keyArg), record)
}

func getAndDelete(call *command.Call, tx *transact.Tx) error {
	if err := get(call, tx); err != nil {
		return err
	}
	remove(tx, call.List(keyArg))
	return nil
}

func getAndExpire(call *command.Call, tx *transact.Tx) error {
	key := call.Bytes(keyArg)
	record := tx.Keys.Get(key)
	if err := replyString(call, tx, key, record); err != nil || !record.Exists() {
		return err
	}
	deadline, err := requestedDeadline(call, tx)
	switch {
	case err != nil:
		return err
	case deadline != keyspace.Never && deadline <= tx.Now():
		tx.Keys.Delete(key)
	case deadline != keyspace.Never, call.Has(persistArg) && record.Deadline != keyspace.Never:
		tx.Keys.SetDeadline(key, deadline)
	}
	return nil
}

// rewrite replaces a key's text and keeps its deadline.
func rewrite(tx *transact.Tx, key []byte, change func(text []byte, exists bool) ([]byte, error)) error {
	old := tx.Keys.Get(key)
	if !tx.Keys.HasText(old) {
		return keyspace.ErrWrongType
	}
	text, err := change(tx.Keys.Text(key, old), old.Exists())
	if err != nil {
		return err
	}
	return tx.Keys.Put(key, keyspace.Record{Kind: keyspace.String, Value: text, Deadline: old.Deadline})
}

func appendText(call *command.Call, tx *transact.Tx) error {
	return rewrite(tx, call.Bytes(keyArg), func(text []byte, _ bool) ([]byte, error) {
		length := len(text) + len(call.Bytes(valueArg))
		if length > maxString {
			return nil, errStringTooLong
		}
		call.Reply.Int(int64(length))
		return slices.Concat(text, call.Bytes(valueArg)), nil
	})
}

func addFloat(call *command.Call, tx *transact.Tx) error {
	return rewrite(tx, call.Bytes(keyArg), func(text []byte, exists bool) ([]byte, error) {
		value, isFloat := new(big.Float), true
		if exists {
			value, isFloat = parseFloat(text)
		}
		increment, isAlsoFloat := parseFloat(call.Bytes(fractionArg))
		if !isFloat || !isAlsoFloat {
			return nil, errNotFloat
		}
		sum, err := addFloats(value, increment)
		call.Reply.Bytes(sum)
		return sum, err
	})
}
