package keyspace

import "github.com/nextid-project/nextid/internal/store"

// A side is a record of the store, other than a key's, that a commit compares, and may put.
type side struct {
	revision int64
	put      []byte
}

type sides map[string]side

func (tx *Tx) restOn(compare store.Compare) {
	if tx.sides == nil {
		tx.sides = sides{}
	}
	tx.sides[compare.Key] = side{compare.Revision, tx.sides[compare.Key].put}
}

// sideRecord reads one as the batch has left it, and makes the commit rest on it.
func (tx *Tx) sideRecord(key string) store.Entry {
	b := tx.batch
	entry, isRead := b.readSides[key]
	if !isRead {
		var err error
		entry, err = store.GetOne(tx.k.ctx, tx.k.store, key)
		if tx.Fail(err); err == nil {
			b.readSides[key] = entry
		}
	}
	tx.restOn(store.Compare{Key: key, Revision: entry.Revision})
	for _, s := range []side{b.sides[key], tx.sides[key]} {
		if s.put != nil {
			entry.Value, entry.Revision = s.put, -1
		}
	}
	return entry
}

// add keeps the earlier of two revisions of one record, which then fails the commit.
func (all sides) add(later sides) {
	for key, s := range later {
		if earlier, found := all[key]; found {
			if s.revision = earlier.revision; s.put == nil {
				s.put = earlier.put
			}
		}
		all[key] = s
	}
}

// addTo leaves out of a batch's later commits what its first has put.
func (all sides) addTo(txn *store.Txn, isFirst bool) {
	for key, s := range all {
		if s.put == nil || isFirst {
			txn.Compares = append(txn.Compares, store.Compare{Key: key, Revision: s.revision})
		}
		if s.put != nil && isFirst {
			txn.Puts = append(txn.Puts, store.Put{Key: key, Value: s.put})
		}
	}
}
