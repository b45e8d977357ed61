package ledger

import (
	"slices"

	"github.com/nextid-project/nextid/internal/store"
)

// What a commit may hold besides the head and the turn.
const (
	mostWrites = store.MaxOperations - 2
	mostBytes  = store.MaxBytes - 1024
)

// A phase says where a write may go, if a change is too large for one commit.
type phase int

const (
	early phase = iota - 1
	together
	late
)

type write struct {
	value   []byte
	deletes bool
	creates bool
	phase   phase
}

func (w write) entry(key string) store.Entry {
	if w.deletes {
		return store.Entry{Key: key}
	}
	return store.Entry{Key: key, Value: w.value, Revision: -1} // It exists, and has no revision yet.
}

func (w write) size(key string) int { return 2*len(key) + len(w.value) }

// writes are a batch's, with the means to undo those of its last change.
type writes struct {
	byKey map[string]write
	bytes int

	replaced    []replacedWrite
	markedCount int
	markedBytes int
}

type replacedWrite struct {
	key     string
	write   write
	existed bool
}

func (all *writes) set(key string, w write) {
	if all.byKey == nil {
		all.byKey = make(map[string]write, mostWrites)
	}
	old, existed := all.byKey[key]
	if existed {
		all.bytes -= old.size(key)
		if w.creates = old.creates; old.phase != w.phase {
			w.phase = together
		}
	}
	all.byKey[key], all.bytes = w, all.bytes+w.size(key)
	all.replaced = append(all.replaced, replacedWrite{key, old, existed})
}

func (all *writes) mark() {
	all.replaced, all.markedCount, all.markedBytes = all.replaced[:0], len(all.byKey), all.bytes
}

func (all *writes) undo() {
	for _, r := range slices.Backward(all.replaced) {
		if all.byKey[r.key] = r.write; !r.existed {
			delete(all.byKey, r.key)
		}
	}
	all.replaced, all.bytes = all.replaced[:0], all.markedBytes
}

func (all *writes) fit() bool { return len(all.byKey) <= mostWrites && all.bytes <= mostBytes }

// commits divides the writes. Those that must hold together are in the commit at index decisive.
func (all *writes) commits() (txns []store.Txn, decisive int) {
	if all.fit() {
		txn := store.Txn{Puts: make([]store.Put, 0, len(all.byKey)+1)}
		for key, w := range all.byKey {
			w.addTo(&txn, key)
		}
		return []store.Txn{txn}, 0
	}
	for p := early; p <= late; p++ {
		count, bytes := mostWrites, 0
		if p == together {
			txns, decisive = append(txns, store.Txn{}), len(txns)
		}
		for key, w := range all.byKey {
			if w.phase != p {
				continue
			}
			if count, bytes = count+1, bytes+w.size(key); p != together && (count > mostWrites || bytes > mostBytes) {
				txns, count, bytes = append(txns, store.Txn{}), 1, w.size(key)
			}
			w.addTo(&txns[len(txns)-1], key)
		}
	}
	return txns, decisive
}

func (w write) addTo(txn *store.Txn, key string) {
	if w.creates {
		txn.Compares = append(txn.Compares, store.Compare{Key: key})
	}
	if w.deletes {
		txn.Deletes = append(txn.Deletes, key)
	} else {
		txn.Puts = append(txn.Puts, store.Put{Key: key, Value: w.value})
	}
}

// Put gives a key a value, which the Tx keeps.
func (tx *Tx) Put(key string, value []byte) { tx.writes.set(key, write{value: value}) }

// Delete removes a key.
func (tx *Tx) Delete(key string) { tx.writes.set(key, write{deletes: true}) }

// Claim is Put for a random key, without reading it. It fails if the batch has used the key.
// If the store has it, the commit fails and the body is run again, to draw another.
func (tx *Tx) Claim(key string, value []byte) bool {
	_, isWritten := tx.writes.byKey[key]
	if !isWritten {
		tx.writes.set(key, write{value: value, creates: true})
	}
	return !isWritten
}

// PutEarly is Put for a record that does no harm if the rest of the change is lost. Any number
// of these may go in commits of their own, and no other change comes between those and the rest.
func (tx *Tx) PutEarly(key string, value []byte) {
	tx.writes.set(key, write{value: value, phase: early})
}

// DeleteLate is Delete for a record that does no harm if it stays. Any number of these may follow the commit.
func (tx *Tx) DeleteLate(key string) { tx.writes.set(key, write{deletes: true, phase: late}) }

// HasRoom reports whether the change may make so many more writes, and half a commit's bytes.
func (tx *Tx) HasRoom(count int) bool {
	w := &tx.writes
	return len(w.byKey)-w.markedCount+count <= mostWrites && w.bytes-w.markedBytes <= mostBytes/2
}
