package wal

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/testkit"
)

// hasLargeDesign keeps the fuzzer from asking for terabytes, as a sound log may.
func hasLargeDesign(records []byte) bool {
	for i, tag := range records {
		if tag == tagDesign || tag == tagWindow {
			in := &fields{data: records[i+1:]}
			if design, err := bloom.ParseHeader(in.bytes(in.number())); err == nil && design.Bytes() > 1<<20 {
				return true
			}
		}
	}
	return false
}

// The records are in a sound frame, which gets them past the checksum. What follows it is raw.
func FuzzLog(f *testing.F) {
	design, _ := bloom.NewDesign(10, 0.01, 2)
	grown, _ := design.Grown()
	records := appendBits(appendGaps(appendDesign(appendFilter(nil, 1), design), gaps{{0, 8}}), 0, 1, []byte("bits"))
	f.Add(appendAddition(appendDesign(records, grown), bloom.Addition{Layer: 1, Items: 1}), []byte{})
	f.Add(records, appendFrame(nil, records, int64(frameHeaderSize+len(records)), 0)[:40])
	window, _ := bloom.NewWindowDesign(10, 0.01, time.Hour, clock.New(clock.Machine{}))
	refresh := appendAddition(appendDesign(appendFilter(nil, 1), window), bloom.Addition{Items: 1, Moved: 1})
	f.Add(appendMirror(refresh, &Mirror{2, []byte("name")}), []byte{})
	bitmap := appendDesign(appendFilter(nil, 1), bloom.Design{IsBitmap: true, Length: 9})
	f.Add(appendBit(appendBits(bitmap, 0, 3, []byte("bits")), 1<<31, true), []byte{})
	f.Fuzz(func(t *testing.T, records, tail []byte) {
		if hasLargeDesign(records) || hasLargeDesign(tail) {
			return
		}
		data := slices.Concat(appendFrame(nil, records, 0, 0), tail)
		empty := &WAL{options: Options{Logger: testkit.Quiet}, budget: new(budget), filters: map[ID]*Filter{}}
		r := replay{wal: empty, live: map[ID]bool{1: true}}
		end, err := r.log(vfs.NewMemFile(bytes.Clone(data)), int64(len(data)), -1, 0)
		if err != nil {
			return
		}
		if end > int64(len(data)) {
			t.Fatalf("a log of %d bytes ends at %d", len(data), end)
		}
		if f := r.wal.filters[1]; f != nil && f.Bitmap == nil {
			if _, isNew, _ := f.Filter.Add(f.Hash(tail)); isNew && !f.Has(f.Hash(tail)) {
				t.Fatalf("%+v forgot an item", f.Design())
			}
		}
	})
}
