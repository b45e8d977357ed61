package kv

import (
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

const maxString = 64 << 10

var errStringTooLong = command.Errorf("string exceeds maximum allowed size of %d bytes", maxString)

var (
	valueArg = &command.Arg{Name: "value"}
	pairsArg = &command.Arg{
		Name: "data", Kind: command.Block, Multiple: true, Parts: []*command.Arg{keyArg, valueArg},
	}
	startArg   = &command.Arg{Name: "start", Kind: command.Integer}
	endArg     = &command.Arg{Name: "end", Kind: command.Integer}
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
	mset := k.writes("MSET", "Stores strings in one commit, and gives OK.",
		slowStringWrite.Writes(pairsArg), setMany, pairsArg)
	mset.Details = "A single server takes 100,000 keys at once. A cluster has etcd's limit: 128 keys and 1.5 MB."
	getOne := k.reads("GET", "Gives a string, or null.", stringRead.Reads(keyArg), get, keyArg)
	getOne.Run = k.peekOrGet
	return command.Family{
		Group: "string",
		Title: "Strings",
		Intro: "Small, durable values of up to 64 KiB. These answer as in Redis.",
		Scope: transact.KeyScope,
		Specs: append([]command.Spec{
			getOne,
			k.reads("MGET", "Gives an array of strings, with null for each key that holds none.",
				stringRead.Reads(keysArg), getMany, keysArg),
			k.writes("SET",
				"Stores a string, and gives OK, or null if NX or XX prevented it. With GET it gives the old string.",
				slowStringWrite.Writes(keyArg).AlsoNeeds(toGetOld),
				set, keyArg, valueArg, command.NewOneOf("condition", nxArg, xxArg), getArg,
				command.NewOneOf("expiration", exArg, pxArg, exAtArg, pxAtArg, keepTTLArg)),
			k.reads("GETRANGE", "Gives the bytes of a string from start to end, both included; -1 is the last.",
				slowStringRead.Reads(keyArg), getRange, keyArg, startArg, endArg),
			k.reads("STRLEN", "Gives the length of a string, or 0.", stringRead.Inspects(keyArg), stringLength, keyArg),
			mset,
			k.writes("MSETNX", "Is MSET unless any of the keys exists, and gives 1 or 0.",
				slowStringWrite.Writes(pairsArg), setManyIfAbsent, pairsArg),
			k.writes("SETNX", "Stores a string unless the key exists, and gives 1 or 0.",
				stringWrite.Writes(keyArg), setIfAbsent, keyArg, valueArg),
			k.writes("SETEX", "Is SET with EX.",
				slowStringWrite.Writes(keyArg), set, keyArg, secondsArg, valueArg),
			k.writes("PSETEX", "Is SET with PX.",
				slowStringWrite.Writes(keyArg), set, keyArg, millisecondsArg, valueArg),
		}, k.updateSpecs()...),
	}
}

// toGetOld is the need of SET with GET, whose reply shows the old value.
func toGetOld(call *command.Call) []command.Need {
	if !call.Has(getArg) {
		return nil
	}
	return []command.Need{{Permission: command.ToUpdate, Name: call.Bytes(keyArg)}}
}

func (k *Keys) peekOrGet(call *command.Call) error {
	text, exists, isKnown := k.runner.Peek(call, call.Bytes(keyArg))
	switch {
	case !isKnown:
		return k.runner.View(call, get)
	case !exists:
		call.Reply.Null()
		return nil
	}
	return replyText(call, text)
}

func get(call *command.Call, tx *transact.Tx) error {
	key := call.Bytes(keyArg)
	return replyString(call, tx, key, tx.Keys.Get(key))
}

func replyString(call *command.Call, tx *transact.Tx, key []byte, record keyspace.Record) error {
	switch {
	case !tx.Keys.HasText(record):
		return keyspace.ErrWrongType
	case !record.Exists():
		call.Reply.Null()
		return nil
	}
	return replyText(call, tx.Keys.Text(key, record))
}

// replyText makes room for a bulk string, and writes it.
func replyText(call *command.Call, text []byte) error {
	if err := call.Reserve(command.BulkSize(len(text))); err != nil {
		return err
	}
	call.Reply.Bytes(text)
	return nil
}

func getMany(call *command.Call, tx *transact.Tx) error {
	call.Reply.Array(len(call.List(keysArg)))
	for _, key := range call.List(keysArg) {
		record := tx.Keys.Get(key)
		if !tx.Keys.HasText(record) {
			record = keyspace.Record{}
		}
		if err := replyString(call, tx, key, record); err != nil {
			return err
		}
	}
	return nil
}

func getRange(call *command.Call, tx *transact.Tx) error {
	key := call.Bytes(keyArg)
	record := tx.Keys.Get(key)
	if !tx.Keys.HasText(record) {
		return keyspace.ErrWrongType
	}
	span := keyspace.Between(call.Int(startArg), call.Int(endArg))
	return replyText(call, tx.Keys.TextIn(key, record, span))
}

func stringLength(call *command.Call, tx *transact.Tx) error {
	key := call.Bytes(keyArg)
	record := tx.Keys.Get(key)
	if !tx.Keys.HasText(record) {
		return keyspace.ErrWrongType
	}
	call.Reply.Int(tx.Keys.TextLen(key, record))
	return nil
}

func setMany(call *command.Call, tx *transact.Tx) error {
	call.Reply.OK()
	return putPairs(call, tx)
}

func setManyIfAbsent(call *command.Call, tx *transact.Tx) error {
	isTaken := func(key []byte) bool { return tx.Keys.Get(key).Exists() }
	taken := slices.ContainsFunc(call.Command.Keys(call.Words), isTaken)
	call.Reply.Flag(!taken)
	if taken {
		return nil
	}
	return putPairs(call, tx)
}

func putPairs(call *command.Call, tx *transact.Tx) error {
	return tx.Keys.Atomically(call.Command.Keys(call.Words), func() error {
		for pair := range slices.Chunk(call.List(pairsArg), 2) {
			if len(pair[1]) > maxString {
				return errStringTooLong
			}
			if err := tx.Keys.Put(pair[0], keyspace.Record{Kind: keyspace.String, Value: pair[1]}); err != nil {
				return err
			}
		}
		return nil
	})
}

func set(call *command.Call, tx *transact.Tx) error {
	key := call.Bytes(keyArg)
	record, err := newString(call, tx)
	if err != nil {
		return err
	}
	old := tx.Keys.Get(key)
	prevented := call.Has(nxArg) && old.Exists() || call.Has(xxArg) && !old.Exists()
	switch {
	case call.Has(getArg):
		if err := replyString(call, tx, key, old); err != nil {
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
	return tx.Keys.Put(key, record)
}

func setIfAbsent(call *command.Call, tx *transact.Tx) error {
	key := call.Bytes(keyArg)
	record, err := newString(call, tx)
	if err != nil {
		return err
	}
	absent := !tx.Keys.Get(key).Exists()
	call.Reply.Flag(absent)
	if !absent {
		return nil
	}
	return tx.Keys.Put(key, record)
}

// newString is the record that a request's value and lifetime describe. It shares the request's bytes.
func newString(call *command.Call, tx *transact.Tx) (record keyspace.Record, err error) {
	if len(call.Bytes(valueArg)) > maxString {
		return record, errStringTooLong
	}
	deadline, err := requestedDeadline(call, tx)
	return keyspace.Record{Kind: keyspace.String, Value: call.Bytes(valueArg), Deadline: deadline}, err
}

// requestedDeadline is Never if the request gives no lifetime.
func requestedDeadline(call *command.Call, tx *transact.Tx) (keyspace.Time, error) {
	for _, lifetime := range lifetimes {
		if !call.Has(lifetime.arg) {
			continue
		}
		if call.Int(lifetime.arg) <= 0 {
			return keyspace.Never, invalidExpiry(call)
		}
		return lifetime.form.deadline(call, tx, call.Int(lifetime.arg))
	}
	return keyspace.Never, nil
}
