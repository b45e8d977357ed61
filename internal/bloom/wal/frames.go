package wal

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// A file is frames, each the records of one write. A frame's header is, little-endian:
//
//	4  the length of the records
//	8  how much of the file was synced before this frame
//	4  the CRC-32C of the records
//	4  the CRC-32C of the above and the frame's offset, so that no copy of a frame passes for one
const (
	frameHeaderSize = 20
	sectorSize      = 512
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendFrame(data, records []byte, offset, synced int64) []byte {
	start := len(data)
	data = binary.LittleEndian.AppendUint32(data, uint32(len(records)))
	data = binary.LittleEndian.AppendUint64(data, uint64(synced))
	data = binary.LittleEndian.AppendUint32(data, crc32.Checksum(records, castagnoli))
	data = binary.LittleEndian.AppendUint32(data, headerSum(data[start:], offset))
	return append(data, records...)
}

func headerSum(header []byte, offset int64) uint32 {
	return crc32.Update(uint32(offset)^uint32(offset>>32), castagnoli, header[:frameHeaderSize-4])
}

type frameHeader struct {
	length, synced int64
	sum            uint32
}

func parseFrameHeader(data []byte, offset int64) (h frameHeader, ok bool) {
	if len(data) < frameHeaderSize {
		return h, false
	}
	le := binary.LittleEndian
	h = frameHeader{int64(le.Uint32(data)), int64(le.Uint64(data[4:])), le.Uint32(data[12:])}
	return h, h.length > 0 && 0 <= h.synced && h.synced <= offset && le.Uint32(data[16:]) == headerSum(data, offset)
}

// readFrames passes each frame's records to use, and returns where the sound frames end.
func readFrames(file io.ReaderAt, size int64, use func(records []byte) error) (end int64, err error) {
	reader := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), 256<<10)
	var records []byte
	for size-end >= frameHeaderSize {
		var raw [frameHeaderSize]byte
		if _, err := io.ReadFull(reader, raw[:]); err != nil {
			return end, err
		}
		header, ok := parseFrameHeader(raw[:], end)
		if !ok || header.length > size-end-frameHeaderSize {
			break
		}
		records = slices.Grow(records[:0], int(header.length))[:header.length]
		if _, err := io.ReadFull(reader, records); err != nil {
			return end, err
		}
		if crc32.Checksum(records, castagnoli) != header.sum {
			break
		}
		if err := use(records); err != nil {
			return end, fmt.Errorf("at byte %d, %w", end, err)
		}
		end += frameHeaderSize + header.length
	}
	return end, nil
}

// isTorn reports whether a crash explains why a log is unsound from an offset on.
//
// It does if no frame follows. It also does if a sector was never written, since
// a power cut can keep later sectors and lose earlier ones, unless a later frame says that it had been synced.
func isTorn(file io.ReaderAt, from, size int64) (bool, error) {
	reader := bufio.NewReader(io.NewSectionReader(file, from, size-from))
	followed, hasHole := false, false
	for offset := from; offset < size; {
		ahead, err := reader.Peek(sectorSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		step := int64(1)
		if header, ok := parseFrameHeader(ahead, offset); ok && offset > from {
			if header.synced > from {
				return false, nil
			}
			followed, step = true, min(frameHeaderSize+header.length, size-offset)
		} else if !followed && (offset == from || offset%sectorSize == 0) {
			rest := ahead[:min(len(ahead), int(sectorSize-offset%sectorSize))]
			hasHole = hasHole || bytes.Equal(rest, zeros[:len(rest)])
		}
		if _, err := reader.Discard(int(step)); err != nil {
			return false, err
		}
		offset += step
	}
	return !followed || hasHole, nil
}
