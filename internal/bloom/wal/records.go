package wal

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/nextid-project/nextid/internal/bloom"
)

// A record is one of these bytes, and then its fields. Numbers are uvarints,
// except that IDs and hashes are eight bytes, little-endian.
const (
	// tagStart is first in a log: the size of the log before it.
	tagStart = 1 + iota
	// tagEnd is last in a snapshot. In a log it only fills a frame.
	tagEnd
	// tagFilter is an ID, which the records after it in the frame are about.
	tagFilter
	// tagDesign is a length and a dump's header. It makes the filter, adds layers or raises counts.
	tagDesign
	// tagAddition is a layer, its count of items, and the two halves of a hash.
	tagAddition
	// tagBits is a layer, an offset, a length and bytes of the bitmap.
	tagBits
	// tagGaps is a count, and the start and end of each range that is still to be loaded.
	tagGaps
	// tagBitmap is a length in bytes. It makes the bitmap, or lengthens it. From here on the records are of format 2.
	tagBitmap
	// tagBit is twice the offset of a bitmap's bit, plus its new value.
	tagBit
	// tagWindow is tagDesign for a window, and also drops layers: see appendWindow.
	tagWindow
	// tagRefresh is the layer of a window that had an item already, its count of such items,
	// and a tagAddition's fields.
	tagRefresh
	// tagMirror is the ID of the filter that gets this one's adds, or 0, and a length and that filter's name.
	tagMirror
)

// The sizes of a tagAddition or tagRefresh record.
const (
	usualAddition   = 21
	longestAddition = 1 + 4*binary.MaxVarintLen64 + 16
)

const longestBit = 1 + binary.MaxVarintLen64

func appendNumbers(data []byte, tag byte, numbers ...uint64) []byte {
	data = append(data, tag)
	for _, n := range numbers {
		data = binary.AppendUvarint(data, n)
	}
	return data
}

func appendFilter(data []byte, id ID) []byte {
	return binary.LittleEndian.AppendUint64(append(data, tagFilter), uint64(id))
}

func appendDesign(data []byte, design bloom.Design) []byte {
	if design.IsBitmap {
		return appendNumbers(data, tagBitmap, uint64(design.Length))
	}
	header := design.AppendHeader(nil)
	if design.IsWindow() {
		return appendWindow(data, header, design)
	}
	return append(appendNumbers(data, tagDesign, uint64(len(header))), header...)
}

func appendAddition(data []byte, a bloom.Addition) []byte {
	if a.IsNew() {
		data = append(data, tagAddition)
	} else {
		data = binary.AppendUvarint(binary.AppendUvarint(append(data, tagRefresh), uint64(a.From)), a.Moved)
	}
	data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(a.Layer)), a.Items)
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(data, a.Hash.A), a.Hash.B)
}

func appendBits(data []byte, layer int, offset int64, bits []byte) []byte {
	return append(appendNumbers(data, tagBits, uint64(layer), uint64(offset), uint64(len(bits))), bits...)
}

func appendBit(data []byte, bit uint32, value bool) []byte {
	both := uint64(bit) << 1
	if value {
		both++
	}
	return binary.AppendUvarint(append(data, tagBit), both)
}

// appendMirror writes nothing for nil.
func appendMirror(data []byte, m *Mirror) []byte {
	if m == nil {
		return data
	}
	data = binary.LittleEndian.AppendUint64(append(data, tagMirror), uint64(m.ID))
	return append(binary.AppendUvarint(data, uint64(len(m.Name))), m.Name...)
}

func appendGaps(data []byte, all gaps) []byte {
	numbers := []uint64{uint64(len(all))}
	for _, gap := range all {
		numbers = append(numbers, uint64(gap.start), uint64(gap.end))
	}
	return appendNumbers(data, tagGaps, numbers...)
}

var errBadRecord = errors.New("a record is malformed")

// fields reads a frame's records. After an error it gives zeros.
type fields struct {
	data []byte
	err  error
}

func (f *fields) bytes(size uint64) []byte {
	if size > uint64(len(f.data)) {
		f.data, f.err = nil, errBadRecord
		return nil
	}
	taken := f.data[:size]
	f.data = f.data[size:]
	return taken
}

func (f *fields) word() uint64 {
	if taken := f.bytes(8); taken != nil {
		return binary.LittleEndian.Uint64(taken)
	}
	return 0
}

func (f *fields) number() uint64 {
	n, size := binary.Uvarint(f.data)
	if size <= 0 {
		f.data, f.err = nil, errBadRecord
		return 0
	}
	f.data = f.data[size:]
	return n
}

func (f *fields) layer() int { return int(min(f.number(), math.MaxInt/2)) }

func (f *fields) addition(tag byte) (a bloom.Addition) {
	if tag == tagRefresh {
		a.From, a.Moved = f.layer(), f.number()
	}
	a.Layer, a.Items, a.Hash = f.layer(), f.number(), bloom.Hash{A: f.word(), B: f.word()}
	return a
}

func (f *fields) gaps() (all gaps) {
	for count := f.number(); count > 0 && f.err == nil; count-- {
		all = append(all, gaps{{int64(f.number()), int64(f.number())}}...)
	}
	return all
}

// design reads what appendDesign wrote after its tag.
func (f *fields) design(tag byte) (bloom.Design, error) {
	if tag == tagBitmap {
		return bloom.Design{IsBitmap: true, Length: int64(min(f.number(), bloom.MaxBitmapBytes))}, nil
	}
	design, err := bloom.ParseHeader(f.bytes(f.number()))
	if err == nil && tag == tagWindow {
		err = f.window(&design)
	}
	return design, err
}
