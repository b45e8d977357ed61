package pebblestore

import (
	"bytes"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// A view is the store as of one sync.
type view struct {
	*pebble.Snapshot

	// Pebble's Get opens each level afresh, and passes over the last one's Bloom
	// filter, which makes an absent key dear. So lookups share an iterator when they can.
	seeking sync.Mutex
	lookups int
	seeker  *pebble.Iterator
}

// plainLookups is how many it takes to pay for making an iterator.
const plainLookups = 4

// lookUp calls found with a key's stored bytes, if there are any.
func (v *view) lookUp(key []byte, found func(stored []byte)) (err error) {
	if !v.seeking.TryLock() {
		return lookUp(v.Snapshot, key, found)
	}
	defer v.seeking.Unlock()
	if v.lookups++; v.lookups <= plainLookups {
		return lookUp(v.Snapshot, key, found)
	}
	if v.seeker == nil {
		if v.seeker, err = v.NewIter(&pebble.IterOptions{UseL6Filters: true}); err != nil {
			return err
		}
	}
	if v.seeker.SeekPrefixGE(key) && bytes.Equal(v.seeker.Key(), key) {
		stored, err := v.seeker.ValueAndErr()
		if err == nil {
			found(stored)
		}
		return err
	}
	return v.seeker.Error()
}

// close reports nothing, since each lookup has had its own error.
func (v *view) close() {
	if v.seeker != nil {
		_ = v.seeker.Close()
	}
	_ = v.Close()
}
