package wal

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/bloom"
)

const (
	// ChunkSize is how many bytes of a bitmap are set and logged at a time.
	ChunkSize = 32 << 10
	maxGaps   = 1024
)

var zeros [ChunkSize]byte

// A Filter is a bloom.Filter whose changes are logged. Change it only through these methods.
//
// A change is made in memory and logged under the filter's lock. So whoever
// finds an item present under that lock knows that the log has it.
type Filter struct {
	*bloom.Filter
	ID ID

	wal      *WAL
	position uint64
	tapped   []byte // the copy of a record that the Tap is shown
	gaps     atomic.Pointer[gaps]
	mirror   atomic.Pointer[Mirror]

	// Guarded by wal.mu.
	memory  int64
	dropped bool
}

// record logs a change that has been made in memory. It needs the filter's lock.
func (f *Filter) record(records []byte) {
	f.position = f.wal.log.append(f.ID, records)
	if tap := f.wal.options.Tap; tap != nil {
		// Passing the caller's own buffer would move that to the heap.
		f.tapped = append(f.tapped[:0], records...)
		f.position = tap(f.ID, f.tapped)
		if cap(f.tapped) > 2*longestAddition {
			f.tapped = nil
		}
	}
}

// Position is that of the filter's latest change in the log. The caller holds the filter's lock.
func (f *Filter) Position() uint64 { return f.position }

// Add is bloom.View's Add, for a View of this filter. The caller has held the filter's lock since it took that.
func (f *Filter) Add(view bloom.View, h bloom.Hash) (isNew bool, err error) {
	addition, isChanged, err := view.Add(h)
	if isChanged {
		var space [longestAddition]byte
		f.record(appendAddition(space[:0], addition))
	}
	return isChanged && addition.IsNew(), err
}

// Extend grows the filter to a design, or raises its counts. It takes the lock
// only briefly, and must not run twice at once.
func (f *Filter) Extend(lock sync.Locker, design bloom.Design) error {
	if err := f.wal.charge(f, memoryOf(design), design.IsBitmap); err != nil {
		return err
	}
	apply := f.Filter.Extend(design)
	lock.Lock()
	defer lock.Unlock()
	apply()
	f.record(appendDesign(nil, design))
	f.wal.recount(f)
	return nil
}

// Or sets the bits that data has in a layer. It takes the lock for a chunk at a time, and may wait for the disk.
func (f *Filter) Or(lock sync.Locker, layer int, offset int64, data []byte) (err error) {
	var record []byte
	for chunk := range slices.Chunk(data, ChunkSize) {
		if !bytes.Equal(chunk, zeros[:len(chunk)]) {
			record = appendBits(record[:0], layer, offset, chunk)
			lock.Lock()
			err = f.Filter.Or(layer, offset, chunk)
			if err == nil {
				f.record(record)
			}
			lock.Unlock()
		}
		if err = errors.Join(err, f.wal.log.Pace()); err != nil {
			return err
		}
		offset += int64(len(chunk))
	}
	return nil
}

// Drop forgets the filter. Its memory is free at once, and its disk after a snapshot.
func (f *Filter) Drop() {
	w := f.wal
	w.mu.Lock()
	defer w.mu.Unlock()
	if !f.dropped {
		f.dropped = true
		delete(w.filters, f.ID)
		w.used, w.freed = w.used-f.memory, w.freed+f.memory
		_, items := f.Design().Counts()
		w.garbage += f.memory + min(int64(min(items, 1<<40))*usualAddition, w.log.size.Load())
	}
}

// gaps are the ranges of a dump's bytes that are still to be loaded, in order.
type gaps []struct{ start, end int64 }

func (f *Filter) currentGaps() gaps {
	if g := f.gaps.Load(); g != nil {
		return *g
	}
	return nil
}

// IsLoading reports whether some of the filter's dump has yet to arrive.
func (f *Filter) IsLoading() bool { return len(f.currentGaps()) > 0 }

// Loaded notes that Or has been given the dump's bytes from start to end. It must not run twice at once.
func (f *Filter) Loaded(lock sync.Locker, start, end int64) error {
	var left gaps
	for _, gap := range f.currentGaps() {
		if gap.start < start {
			left = append(left, gaps{{gap.start, min(gap.end, start)}}...)
		}
		if gap.end > end {
			left = append(left, gaps{{max(gap.start, end), gap.end}}...)
		}
	}
	if len(left) > maxGaps {
		return errors.New("the chunks are too far out of order")
	}
	lock.Lock()
	defer lock.Unlock()
	f.gaps.Store(&left)
	f.record(appendGaps(nil, left))
	return nil
}
