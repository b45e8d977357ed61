package kv

import (
	"bytes"
	"math/big"
	"slices"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/transact"
)

var (
	fieldArg     = &command.Arg{Name: "field"}
	fieldsArg    = &command.Arg{Name: "field", Multiple: true}
	fieldDataArg = &command.Arg{
		Name: "data", Kind: command.Block, Multiple: true, Parts: []*command.Arg{fieldArg, valueArg},
	}
	incrementArg = &command.Arg{Name: "increment", Kind: command.Integer}
	noValuesArg  = command.NewFlag("NOVALUES")
)

// HashFamily describes the commands on hashes.
func (k *Keys) HashFamily() command.Family {
	read := command.In(category.Hash | category.Read | category.Fast)
	readAll := command.In(category.Hash | category.Read | category.Slow).Reads(keyArg)
	write := command.In(category.Hash | category.Write | category.Fast)
	return command.Family{
		Group: "hash",
		Title: "Hashes",
		Intro: "Small, durable [maps](keys.md#hashes) of up to 1,024 fields and 64 KiB. These answer as in Redis.",
		Scope: transact.KeyScope,
		Specs: []command.Spec{
			k.writes("HSET", "Stores fields, and gives how many are new.",
				write.Writes(keyArg), k.changingHash(setFields), keyArg, fieldDataArg),
			k.writes("HMSET", "Is HSET, but gives OK.",
				write.Writes(keyArg), k.changingHash(setFieldsQuietly), keyArg, fieldDataArg),
			k.writes("HSETNX", "Stores a field unless it exists, and gives 1 or 0.",
				write.Writes(keyArg), k.changingHash(setFieldIfAbsent), keyArg, fieldArg, valueArg),
			k.writes("HDEL", "Removes fields, and gives how many there were. The key goes with the last.",
				write.Writes(keyArg), k.changingHash(removeFields), keyArg, fieldsArg),
			k.writes("HINCRBY", "Adds an integer to a field, and gives the result. It may go back.",
				write.Updates(keyArg), k.changingHash(addToField), keyArg, fieldArg, incrementArg),
			k.writes("HINCRBYFLOAT", "Is INCRBYFLOAT on a field.",
				write.Updates(keyArg), k.addFloatToField, keyArg, fieldArg, fractionArg),
			k.reads("HGET", "Gives a field's value, or null.",
				read.Reads(keyArg), readingHash(getField), keyArg, fieldArg),
			k.reads("HMGET", "Gives an array of values, with null for each field that is absent.",
				read.Reads(keyArg), readingHash(getFields), keyArg, fieldsArg),
			k.reads("HEXISTS", "Gives 1 if a field exists, or 0.",
				read.Inspects(keyArg), readingHash(hasField), keyArg, fieldArg),
			k.reads("HSTRLEN", "Gives the length of a field's value.",
				read.Inspects(keyArg), readingHash(fieldLength), keyArg, fieldArg),
			k.reads("HLEN", "Counts the fields.", read.Inspects(keyArg), readingHash(countFields), keyArg),
			k.reads("HGETALL", "Gives a map of all the fields, in the order in which they were added.",
				readAll, readingHash(getAllFields), keyArg),
			k.reads("HKEYS", "Gives an array of the fields' names.", readAll, readingHash(getFieldNames), keyArg),
			k.reads("HVALS", "Gives an array of the fields' values.", readAll, readingHash(getFieldValues), keyArg),
			{
				Name:    "HSCAN",
				Summary: "Gives `[0, fields and values]`: a hash is always one page.",
				Args:    []*command.Arg{keyArg, cursorArg, matchArg, scanCountArg, noValuesArg},
				Flags:   command.LikeRedis,
				Access:  readAll,
				Run:     k.scanFields,
			},
		},
	}
}

func readingHash(read func(*command.Call, *hash) error) transact.Body {
	return func(call *command.Call, tx *transact.Tx) error {
		h, err := loadHash(tx, call.Bytes(keyArg))
		if err != nil {
			return err
		}
		return read(call, &h)
	}
}

// A hashChange writes the reply, and reports whether the hash must be saved.
type hashChange func(*command.Call, *hash) (isChanged bool, err error)

func (k *Keys) changingHash(change hashChange) transact.Body {
	return func(call *command.Call, tx *transact.Tx) error {
		h, err := loadHash(tx, call.Bytes(keyArg))
		if err != nil {
			return err
		}
		isChanged, err := change(call, &h)
		if err != nil || !isChanged {
			return err
		}
		return k.saveHash(tx, &h)
	}
}

func setPairs(call *command.Call, h *hash) (added int, err error) {
	before := len(h.fields)
	for pair := range slices.Chunk(call.List(fieldDataArg), 2) {
		h.set(pair[0], pair[1])
		if len(h.fields) > maxFields {
			return 0, errHashTooLarge
		}
	}
	return len(h.fields) - before, nil
}

func setFields(call *command.Call, h *hash) (bool, error) {
	added, err := setPairs(call, h)
	call.Reply.Int(int64(added))
	return true, err
}

func setFieldsQuietly(call *command.Call, h *hash) (bool, error) {
	_, err := setPairs(call, h)
	call.Reply.OK()
	return true, err
}

func setFieldIfAbsent(call *command.Call, h *hash) (bool, error) {
	isAbsent := h.get(call.Bytes(fieldArg)) == nil
	if isAbsent {
		h.set(call.Bytes(fieldArg), call.Bytes(valueArg))
	}
	call.Reply.Flag(isAbsent)
	return isAbsent, nil
}

func removeFields(call *command.Call, h *hash) (bool, error) {
	var removed int64
	for _, name := range call.List(fieldsArg) {
		if h.remove(name) {
			removed++
		}
	}
	call.Reply.Int(removed)
	return removed > 0, nil
}

func addToField(call *command.Call, h *hash) (bool, error) {
	text, increment := h.get(call.Bytes(fieldArg)), call.Int(incrementArg)
	value, isInteger := command.ParseInt(text)
	sum := value + increment
	switch {
	case !isInteger && text != nil:
		return false, command.Errorf("hash value is not an integer")
	case (sum < value) != (increment < 0):
		return false, command.Errorf("increment or decrement would overflow")
	}
	h.set(call.Bytes(fieldArg), strconv.AppendInt(nil, sum, 10))
	call.Reply.Int(sum)
	return true, nil
}

// addFloatToField judges the increment before the key, as Redis does.
func (k *Keys) addFloatToField(call *command.Call, tx *transact.Tx) error {
	increment, isFloat := parseFloat(call.Bytes(fractionArg))
	switch {
	case !isFloat:
		return errNotFloat
	case increment.IsInf():
		return command.Errorf("value is NaN or Infinity")
	}
	h, err := loadHash(tx, call.Bytes(keyArg))
	if err != nil {
		return err
	}
	value := new(big.Float)
	if text := h.get(call.Bytes(fieldArg)); text != nil {
		value, isFloat = parseFloat(text)
	}
	if !isFloat {
		return command.Errorf("hash value is not a float")
	}
	sum, err := addFloats(value, increment)
	if err != nil {
		return err
	}
	h.set(call.Bytes(fieldArg), sum)
	call.Reply.Bytes(sum)
	return k.saveHash(tx, &h)
}

// replyTextOrNull is replyText, except that it writes null for nil.
func replyTextOrNull(call *command.Call, text []byte) error {
	if err := call.Reserve(command.BulkSize(len(text))); err != nil {
		return err
	}
	if text == nil {
		call.Reply.Null()
	} else {
		call.Reply.Bytes(text)
	}
	return nil
}

func getField(call *command.Call, h *hash) error {
	return replyTextOrNull(call, h.get(call.Bytes(fieldArg)))
}

func getFields(call *command.Call, h *hash) error {
	call.Reply.Array(len(call.List(fieldsArg)))
	for _, name := range call.List(fieldsArg) {
		if err := replyTextOrNull(call, h.get(name)); err != nil {
			return err
		}
	}
	return nil
}

func hasField(call *command.Call, h *hash) error {
	call.Reply.Flag(h.get(call.Bytes(fieldArg)) != nil)
	return nil
}

func fieldLength(call *command.Call, h *hash) error {
	call.Reply.Int(int64(len(h.get(call.Bytes(fieldArg)))))
	return nil
}

func countFields(call *command.Call, h *hash) error {
	call.Reply.Int(int64(len(h.fields)))
	return nil
}

func (f field) getName() []byte  { return f.name }
func (f field) getValue() []byte { return f.value }

// replyParts writes some parts of each field, after the header of their array or map.
func replyParts(call *command.Call, fields []field, parts ...func(field) []byte) error {
	for _, f := range fields {
		for _, part := range parts {
			if err := replyTextOrNull(call, part(f)); err != nil {
				return err
			}
		}
	}
	return nil
}

func getAllFields(call *command.Call, h *hash) error {
	call.Reply.Map(len(h.fields))
	return replyParts(call, h.fields, field.getName, field.getValue)
}

func getFieldNames(call *command.Call, h *hash) error {
	call.Reply.Array(len(h.fields))
	return replyParts(call, h.fields, field.getName)
}

func getFieldValues(call *command.Call, h *hash) error {
	call.Reply.Array(len(h.fields))
	return replyParts(call, h.fields, field.getValue)
}

// scanFields matches on a copy, off the event loop and outside its transaction, since a pattern may be slow.
func (k *Keys) scanFields(call *command.Call) error {
	request, err := scanRequestOf(call)
	if err == nil {
		_, err = call.Block()
	}
	if err != nil {
		return err
	}
	var fields []field
	err = k.runner.View(call, readingHash(func(_ *command.Call, h *hash) error {
		fields = h.fields
		for i, f := range fields {
			fields[i] = field{bytes.Clone(f.name), bytes.Clone(f.value)}
		}
		return nil
	}))
	if err != nil {
		return err
	}
	fields = slices.DeleteFunc(fields, func(f field) bool { return !command.Match(request.pattern, string(f.name)) })
	parts := []func(field) []byte{field.getName, field.getValue}
	if call.Has(noValuesArg) {
		parts = parts[:1]
	}
	call.Reply.Array(2)
	call.Reply.Text("0")
	call.Reply.Array(len(parts) * len(fields))
	return replyParts(call, fields, parts...)
}
