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
	// filter, which makes an absent key dear. So after a few of those, lookups share an iterator.
	// Not before, since Get stops at the first level that has a key, and an iterator tries them all.
	seeking sync.Mutex
	misses  int
	seeker  *pebble.Iterator
}

const plainMisses = 2

// lookUp calls found with a key's stored bytes, if there are any.
func (v *view) lookUp(key []byte, found func(stored []byte)) (err error) {
	if !v.seeking.TryLock() {
		return lookUp(v.Snapshot, key, found)
	}
	defer v.seeking.Unlock()
	if v.misses < plainMisses {
		v.misses++
		return lookUp(v.Snapshot, key, func(stored []byte) {
			v.misses--
			found(stored)
		})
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
