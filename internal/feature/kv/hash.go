package kv

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

// A hash is one record, which each change rewrites, so it must be small.
const (
	maxFields = 1024
	// maxHash counts the fields' names and values.
	maxHash = 64 << 10
	// fewSearches is how many searches go through the fields one by one, before an index is worth making.
	fewSearches = 8
)

var errHashTooLarge = command.Errorf("a hash may have at most %d fields, with %d bytes of names and values",
	maxFields, maxHash)

// A hash has its fields in the order in which they were added, as Redis's small ones do.
// It shares the bytes of its record, and of the request.
type hash struct {
	key      []byte
	deadline keyspace.Time
	fields   []field

	searches int
	index    map[string]int
}

// A field's value is nil once it has been removed, and never before.
type field struct{ name, value []byte }

func loadHash(tx *transact.Tx, key []byte) (hash, error) {
	record := tx.Keys.Get(key)
	if record.Exists() && record.Kind != keyspace.Hash {
		return hash{}, keyspace.ErrWrongType
	}
	fields, ok := decodeFields(record.Value)
	if !ok {
		return hash{}, keyspace.Damaged(string(key))
	}
	return hash{key: key, deadline: record.Deadline, fields: fields}, nil
}

// A record's value is the count of its fields, and then each name and value after its length.
func encodeFields(fields []field, size int) []byte {
	const lengthsSize = 2 * binary.MaxVarintLen16
	data := binary.AppendUvarint(make([]byte, 0, size+lengthsSize*(1+len(fields))), uint64(len(fields)))
	for _, f := range fields {
		data = append(binary.AppendUvarint(data, uint64(len(f.name))), f.name...)
		data = append(binary.AppendUvarint(data, uint64(len(f.value))), f.value...)
	}
	return data
}

// decodeFields reads the empty value of an absent key as no fields.
func decodeFields(data []byte) (fields []field, ok bool) {
	count, size := binary.Uvarint(data)
	if size <= 0 || count > maxFields {
		return nil, len(data) == 0
	}
	data, ok = data[size:], true
	next := func() (text []byte) {
		length, size := binary.Uvarint(data)
		if size <= 0 || length > uint64(len(data)-size) {
			ok = false
			return nil
		}
		text, data = data[size:][:length], data[size:][length:]
		return text
	}
	fields = make([]field, count, count+1)
	for i := range fields {
		fields[i] = field{next(), next()}
	}
	return fields, ok && len(data) == 0
}

// find gives a field's place, or -1.
func (h *hash) find(name []byte) int {
	h.searches++
	if h.searches <= fewSearches {
		return slices.IndexFunc(h.fields, func(f field) bool { return bytes.Equal(f.name, name) })
	}
	if h.index == nil {
		h.index = make(map[string]int, len(h.fields))
		for i, f := range h.fields {
			h.index[string(f.name)] = i
		}
	}
	if at, exists := h.index[string(name)]; exists {
		return at
	}
	return -1
}

// get gives nil for a field that is absent.
func (h *hash) get(name []byte) []byte {
	if at := h.find(name); at >= 0 {
		return h.fields[at].value
	}
	return nil
}

func (h *hash) set(name, value []byte) {
	if value == nil {
		value = []byte{}
	}
	if at := h.find(name); at >= 0 {
		h.fields[at].value = value
		return
	}
	if h.index != nil {
		h.index[string(name)] = len(h.fields)
	}
	h.fields = append(h.fields, field{name, value})
}

func (h *hash) remove(name []byte) (existed bool) {
	at := h.find(name)
	if at < 0 || h.fields[at].value == nil {
		return false
	}
	h.fields[at].value = nil
	return true
}

// saveHash stores a hash, or removes its key if it has no fields left.
func (k *Keys) saveHash(tx *transact.Tx, h *hash) error {
	fields, size := slices.DeleteFunc(h.fields, func(f field) bool { return f.value == nil }), 0
	for _, f := range fields {
		size += len(f.name) + len(f.value)
	}
	switch {
	case len(fields) == 0:
		tx.Keys.Delete(h.key)
		return nil
	case len(fields) > maxFields || size > maxHash:
		return errHashTooLarge
	}
	if err := k.runner.NeedFormat(engine.SecondFormat, "a hash"); err != nil {
		return err
	}
	record := keyspace.Record{Kind: keyspace.Hash, Value: encodeFields(fields, size), Deadline: h.deadline}
	return tx.Keys.Put(h.key, record)
}
