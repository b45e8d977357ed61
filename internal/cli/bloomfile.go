package cli

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/nextid-project/nextid/internal/bloom"
)

// An export is this line, and then each chunk of the dump: its length, its
// bytes, and the CRC-32 of all the chunks so far. Numbers are 32 bits, big-endian.
const exportMagic = "nextid bloom filter 1\n"

const (
	largestChunk   = 16 << 20
	guavaChunkSize = 4 << 20
)

func exportFile(ctx context.Context, from source, path string, asGuava bool) error {
	return writeFile(path, func(file io.Writer) error {
		if asGuava {
			return copyDump(ctx, from, guavaSink(file))
		}
		return copyDump(ctx, from, exportSink(file))
	})
}

func exportSink(file io.Writer) sink {
	pending, sum := []byte(exportMagic), uint32(0)
	return func(_ int64, chunk []byte) error {
		sum = crc32.Update(sum, crc32.IEEETable, chunk)
		pending = append(binary.BigEndian.AppendUint32(pending, uint32(len(chunk))), chunk...)
		_, err := file.Write(binary.BigEndian.AppendUint32(pending, sum))
		pending = pending[:0]
		return err
	}
}

func guavaSink(file io.Writer) sink {
	return func(iterator int64, chunk []byte) error {
		if iterator == 1 {
			design, err := bloom.ParseHeader(chunk)
			if err == nil {
				chunk, err = design.GuavaHeader()
			}
			if err != nil {
				return err
			}
		} else {
			bloom.SwapWords(chunk)
		}
		_, err := file.Write(chunk)
		return err
	}
}

// withFileSource tells an export from Guava's form by its first bytes.
func withFileSource(path string, use func(source) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	start := make([]byte, len(exportMagic))
	n, err := io.ReadFull(file, start)
	if string(start) == exportMagic {
		return use(&exportSource{file: file})
	}
	if n == 0 && !errors.Is(err, io.EOF) {
		return err
	}
	design, err := bloom.ParseGuavaHeader(start[:n], info.Size())
	if err != nil {
		return fmt.Errorf("%s is not from nextid bloom export, and not a whole Guava filter: %w", path, err)
	}
	return use(&guavaSource{design: design, words: io.NewSectionReader(file, bloom.GuavaHeaderSize, design.Bytes())})
}

type exportSource struct {
	file io.Reader
	sum  uint32
}

func (s *exportSource) header(ctx context.Context) ([]byte, error) { return s.next(ctx) }
func (s *exportSource) verify(context.Context) error               { return nil }

func (s *exportSource) next(context.Context) ([]byte, error) {
	errDamaged := errors.New("the file is damaged")
	var length uint32
	if err := binary.Read(s.file, binary.BigEndian, &length); err != nil {
		return nil, unexpectedEnd(err)
	}
	if length > largestChunk {
		return nil, errDamaged
	}
	data := make([]byte, length+crc32.Size)
	if _, err := io.ReadFull(s.file, data); err != nil {
		return nil, unexpectedEnd(err)
	}
	if s.sum = crc32.Update(s.sum, crc32.IEEETable, data[:length]); s.sum != binary.BigEndian.Uint32(data[length:]) {
		return nil, errDamaged
	}
	return data[:length], nil
}

type guavaSource struct {
	design bloom.Design
	words  *io.SectionReader
	buffer [guavaChunkSize]byte
}

// header reads the whole file, since the count of items can only be estimated from its bits.
func (s *guavaSource) header(ctx context.Context) ([]byte, error) {
	var ones uint64
	for done := int64(0); done < s.words.Size(); done += guavaChunkSize {
		chunk, err := s.next(ctx)
		if err != nil {
			return nil, err
		}
		ones += bloom.CountOnes(chunk)
	}
	_, err := s.words.Seek(0, io.SeekStart)
	return s.design.WithOnes(ones).AppendHeader(nil), err
}

func (s *guavaSource) verify(context.Context) error { return nil }

func (s *guavaSource) next(context.Context) ([]byte, error) {
	at, _ := s.words.Seek(0, io.SeekCurrent) // Asking where it is cannot fail.
	chunk := s.buffer[:min(guavaChunkSize, s.words.Size()-at)]
	_, err := io.ReadFull(s.words, chunk)
	bloom.SwapWords(chunk)
	return chunk, unexpectedEnd(err)
}
