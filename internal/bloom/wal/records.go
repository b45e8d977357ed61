package wal

import (
	"encoding/binary"
	"errors"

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
)

// The sizes of a tagAddition record.
const (
	usualAddition   = 21
	longestAddition = 1 + 2*binary.MaxVarintLen64 + 16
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
	return append(appendNumbers(data, tagDesign, uint64(len(header))), header...)
}

func appendAddition(data []byte, a bloom.Addition) []byte {
	data = binary.AppendUvarint(append(data, tagAddition, byte(a.Layer)), a.Items) // A layer's uvarint is one byte.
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

func (f *fields) layer() int { return int(min(f.number(), bloom.MaxLayers)) }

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
	return bloom.ParseHeader(f.bytes(f.number()))
}
