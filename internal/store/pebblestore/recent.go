package pebblestore

import (
	"bytes"
	"sync"

	"github.com/nextid-project/nextid/internal/store"
)

const (
	generationSize = 1024
	largestRecent  = 1024 // bytes of key and value
)

// recent is the small entries that were last read or written, absent ones too, as the durable view has them.
// A change is a read, a compare and often soon another read, and each would be a search of Pebble's tables.
type recent struct {
	mu         sync.Mutex
	young, old map[string]store.Entry // young has the last word
}

func (r *recent) find(key string) (entry store.Entry, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry, found = r.young[key]; !found {
		entry, found = r.old[key]
	}
	return entry, found
}

func (r *recent) note(entry store.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(entry.Key)+len(entry.Value) > largestRecent {
		delete(r.young, entry.Key)
		delete(r.old, entry.Key)
		return
	}
	if len(r.young) == generationSize || r.young == nil {
		r.young, r.old = make(map[string]store.Entry, generationSize), r.young
	}
	r.young[entry.Key] = entry
}

func (r *recent) noteCommit(txn store.Txn, revision int64) {
	for _, put := range txn.Puts {
		if len(put.Value) <= largestRecent {
			put.Value = bytes.Clone(put.Value)
		}
		r.note(store.Entry{Key: put.Key, Value: put.Value, Revision: revision})
	}
	for _, key := range txn.Deletes {
		r.note(store.Entry{Key: key})
	}
}
