package keyspace

import (
	"errors"
	"slices"

	"github.com/nextid-project/nextid/internal/store"
)

func (tx *Tx) slot(name string) *slot {
	if tx.slots[name] == nil {
		tx.load(name)
	}
	if s := tx.slots[name]; s != nil {
		return s
	}
	return &slot{}
}

// load gives keys their slots, reading those that the batch does not have at one moment.
func (tx *Tx) load(names ...string) {
	var unread []string
	for _, name := range names {
		if len(name) > maxName {
			tx.Fail(errNameTooLong)
		} else if !tx.loadFromBatch(name) {
			unread = append(unread, name)
		}
	}
	if len(unread) > 0 && tx.err == nil {
		tx.Fail(tx.k.read(unread, nil, tx.batch, func(name string, record Record) {
			tx.addSlot(name, slot{stored: record, current: record})
		}))
	}
}

func (tx *Tx) loadFromBatch(name string) bool {
	if tx.batch == nil {
		return false
	}
	if s := tx.batch.changed[name]; s != nil {
		tx.addSlot(name, slot{stored: s.stored, current: s.current, own: s.own, rewritten: s.rewritten})
		tx.sawChange = tx.sawChange || !s.expired
		return true
	}
	record, found := tx.batch.read[name]
	if found {
		tx.addSlot(name, slot{stored: record, current: record})
	}
	return found
}

func (tx *Tx) addSlot(name string, s slot) {
	tx.slots[name] = &s
	if tx.readBytes += len(name) + len(s.stored.Value); len(tx.slots) > maxKeys || tx.readBytes > store.MaxReadBytes {
		tx.Fail(errTooManyKeys)
	}
}

// read finds the committed records of some keys, with their Objects. The side records go into the batch.
func (k *Keyspace) read(names, sideKeys []string, b *batch, found func(name string, record Record)) error {
	keys, isWriter := slices.Clip(sideKeys), b != nil
	for _, name := range names {
		if record := k.resident(name); record != nil && k.isCurrent(record) {
			found(name, *record)
		} else {
			keys = append(keys, storeKey(name))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	entries, err := k.store.Get(k.ctx, keys...)
	if errors.Is(err, store.ErrReadTooLarge) {
		return errTooManyKeys
	}
	if err != nil {
		return err
	}
	for _, entry := range entries[:len(sideKeys)] {
		b.readSides[entry.Key] = entry
	}
	for _, entry := range entries[len(sideKeys):] {
		name := nameOf(entry.Key)
		record, err := decode(entry)
		switch {
		case err != nil:
			return err
		case !isWriter && k.isHomeOf(record): // It is committed, but its Object is not in its place.
			return errNeedsWriter
		case isWriter && k.shared != nil:
			k.attach(name, &record)
		}
		found(name, record)
	}
	return nil
}

// isCurrent reports whether a resident is sure to be as in the store.
func (k *Keyspace) isCurrent(resident *Record) bool {
	return k.shared == nil || resident.Kind == Filter && k.shared.trusts(resident, k.clock.Now())
}

// readAhead reads at one moment the keys of as many changes as one commit can compare, and returns those.
func (k *Keyspace) readAhead(b *batch) (changes []*change, err error) {
	b.read = map[string]Record{}
	var names, sideKeys []string
	for len(changes) < largestBatch {
		c, ok := k.queue.At(len(changes))
		if !ok || len(changes) > 0 && (c.alone || changes[0].alone || len(names)+len(sideKeys)+len(c.names)+len(c.sideKeys) > store.MaxOperations) {
			break
		}
		changes = append(changes, c)
		for _, key := range c.sideKeys {
			if _, listed := b.readSides[key]; !listed {
				b.readSides[key], sideKeys = store.Entry{}, append(sideKeys, key)
			}
		}
		for _, name := range c.names {
			if _, listed := b.read[name]; !listed && len(name) <= maxName {
				b.read[name], names = Record{}, append(names, name)
			}
		}
	}
	if err := k.read(names, sideKeys, b, func(name string, record Record) { b.read[name] = record }); err != nil {
		return changes, err
	}
	// Clocks differ a little, so a key is removed before anyone is told that it has expired.
	b.readAt = k.clock.Now()
	for name, record := range b.read {
		if record.expiredAt(b.readAt) {
			s := &slot{stored: record, current: record, changed: true, loose: true, expired: true}
			s.current = k.successor(s, Record{}, b.readAt)
			b.changed[name], b.bytes = s, b.bytes+s.size(name)
		}
	}
	return changes, nil
}
