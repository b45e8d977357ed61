// Package chunked is the framing of the files that nextid exports: a line that names the
// format, and then chunks. Each is its length, its bytes, and the CRC-32 of all the
// chunks so far, so one that is damaged, missing or out of order shows. Numbers are 32 bits, big-endian.
package chunked

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
)

// largest is the most that a chunk may hold.
const largest = 16 << 20

// The ways in which a file can be wrong.
var (
	ErrOtherFormat = errors.New("the file is of another kind")
	ErrDamaged     = errors.New("the file is damaged")
	errCutShort    = errors.New("the file is cut short")
)

// A Writer makes one write for each chunk.
type Writer struct {
	file    io.Writer
	pending []byte
	sum     uint32
}

// NewWriter writes the format's line along with the first chunk.
func NewWriter(file io.Writer, format string) *Writer {
	return &Writer{file: file, pending: []byte(format)}
}

// Put writes one chunk, made of some parts.
func (w *Writer) Put(parts ...[]byte) error {
	start := len(w.pending) + 4
	w.pending = append(w.pending, 0, 0, 0, 0)
	for _, part := range parts {
		w.pending = append(w.pending, part...)
	}
	binary.BigEndian.PutUint32(w.pending[start-4:], uint32(len(w.pending)-start))
	w.sum = crc32.Update(w.sum, crc32.IEEETable, w.pending[start:])
	w.pending = binary.BigEndian.AppendUint32(w.pending, w.sum)
	_, err := w.file.Write(w.pending)
	w.pending = w.pending[:0]
	return err
}

// A Reader checks each chunk before it gives it.
type Reader struct {
	file   io.Reader
	buffer []byte
	sum    uint32
}

// NewReader reads the format's line.
func NewReader(file io.Reader, format string) (*Reader, error) {
	r := &Reader{file: file}
	line, err := r.read(len(format))
	if errors.Is(err, errCutShort) || err == nil && string(line) != format {
		err = ErrOtherFormat
	}
	return r, err
}

// Next returns a chunk that is valid until the next call. The format must say which is the last.
func (r *Reader) Next() ([]byte, error) {
	header, err := r.read(4)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(header)
	if length > largest {
		return nil, ErrDamaged
	}
	data, err := r.read(int(length) + crc32.Size)
	if err != nil {
		return nil, err
	}
	r.sum = crc32.Update(r.sum, crc32.IEEETable, data[:length])
	if r.sum != binary.BigEndian.Uint32(data[length:]) {
		return nil, ErrDamaged
	}
	return data[:length], nil
}

// End returns io.EOF if nothing follows the last chunk.
func (r *Reader) End() error {
	_, err := io.ReadFull(r.file, make([]byte, 1))
	return cmp.Or(err, ErrDamaged)
}

func (r *Reader) read(size int) ([]byte, error) {
	r.buffer = slices.Grow(r.buffer[:0], size)[:size]
	_, err := io.ReadFull(r.file, r.buffer)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutShort
	}
	return r.buffer, err
}
