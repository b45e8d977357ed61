package keycmd

import (
	"bytes"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
)

const maxString = 64 << 10

var errStringTooLong = command.Errorf("string exceeds maximum allowed size of %d bytes", maxString)

var (
	valueArg   = &command.Arg{Name: "value"}
	getArg     = command.NewFlag("GET")
	keepTTLArg = command.NewFlag("KEEPTTL")

	exArg   = &command.Arg{Name: seconds.name, Token: "EX", Kind: command.Integer}
	pxArg   = &command.Arg{Name: milliseconds.name, Token: "PX", Kind: command.Integer}
	exAtArg = &command.Arg{Name: unixSeconds.name, Token: "EXAT", Kind: command.Integer}
	pxAtArg = &command.Arg{Name: unixMilliseconds.name, Token: "PXAT", Kind: command.Integer}

	secondsArg      = &command.Arg{Name: seconds.name, Kind: command.Integer}
	millisecondsArg = &command.Arg{Name: milliseconds.name, Kind: command.Integer}
)

// lifetimes are the arguments by which SET and its kin take a deadline.
var lifetimes = []struct {
	arg  *command.Arg
	form timeForm
}{
	{exArg, seconds},
	{pxArg, milliseconds},
	{exAtArg, unixSeconds},
	{pxAtArg, unixMilliseconds},
	{secondsArg, seconds},
	{millisecondsArg, milliseconds},
}

// StringFamily describes the commands on strings.
func (k *Keys) StringFamily() command.Family {
	return command.Family{
		Group: "string",
		Title: "Strings",
		Intro: "Small, durable values of up to 64 KiB. These answer as in Redis.",
		Specs: []command.Spec{
			k.reads("GET", "Gives a string, or null.", get, keyArg),
			k.reads("MGET", "Gives an array of strings, with null for each key that holds none.", getMany, keysArg),
			k.writes("SET", "Stores a string, and gives OK, or null if NX or XX prevented it. With GET it gives the old string.",
				set, keyArg, valueArg, command.NewOneOf("condition", nxArg, xxArg), getArg,
				command.NewOneOf("expiration", exArg, pxArg, exAtArg, pxAtArg, keepTTLArg)),
			k.writes("SETNX", "Stores a string unless the key exists, and gives 1 or 0.", setIfAbsent, keyArg, valueArg),
			k.writes("SETEX", "Is SET with EX.", set, keyArg, secondsArg, valueArg),
			k.writes("PSETEX", "Is SET with PX.", set, keyArg, millisecondsArg, valueArg),
		},
	}
}

func get(call *command.Call, tx *keyspace.Tx) error {
	return replyString(call, tx, call.Bytes(keyArg))
}

func replyString(call *command.Call, tx *keyspace.Tx, key []byte) error {
	record, text := tx.Get(key), tx.Text(key)
	if record.Kind == keyspace.Filter {
		return keyspace.ErrWrongType
	}
	if err := call.Reserve(command.BulkSize(len(text))); err != nil {
		return err
	}
	if record.Exists() {
		call.Reply.Bytes(text)
	} else {
		call.Reply.Null()
	}
	return nil
}

func getMany(call *command.Call, tx *keyspace.Tx) error {
	call.Reply.Array(len(call.List(keysArg)))
	for _, key := range call.List(keysArg) {
		if tx.Get(key).Kind == keyspace.Filter {
			call.Reply.Null()
		} else if err := replyString(call, tx, key); err != nil {
			return err
		}
	}
	return nil
}

func set(call *command.Call, tx *keyspace.Tx) error {
	key := call.Bytes(keyArg)
	record, err := newString(call, tx)
	if err != nil {
		return err
	}
	old := tx.Get(key)
	prevented := call.Has(nxArg) && old.Exists() || call.Has(xxArg) && !old.Exists()
	switch {
	case call.Has(getArg):
		if err := replyString(call, tx, key); err != nil {
			return err
		}
	case prevented:
		call.Reply.Null()
	default:
		call.Reply.OK()
	}
	if call.Has(keepTTLArg) {
		record.Deadline = old.Deadline
	}
	if prevented {
		return nil
	}
	return tx.Put(key, record)
}

func setIfAbsent(call *command.Call, tx *keyspace.Tx) error {
	key := call.Bytes(keyArg)
	record, err := newString(call, tx)
	if err != nil {
		return err
	}
	absent := !tx.Get(key).Exists()
	if call.Reply.Flag(absent); !absent {
		return nil
	}
	return tx.Put(key, record)
}

// newString is the record that a request's value and lifetime describe.
func newString(call *command.Call, tx *keyspace.Tx) (record keyspace.Record, err error) {
	if len(call.Bytes(valueArg)) > maxString {
		return record, errStringTooLong
	}
	record = keyspace.Record{Kind: keyspace.String, Value: bytes.Clone(call.Bytes(valueArg))}
	for _, lifetime := range lifetimes {
		if !call.Has(lifetime.arg) {
			continue
		}
		if call.Int(lifetime.arg) <= 0 {
			return record, invalidExpiry(call)
		}
		record.Deadline, err = lifetime.form.deadline(call, tx, call.Int(lifetime.arg))
	}
	return record, err
}
