package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/nextid-project/nextid/internal/admin/chunked"
	"github.com/nextid-project/nextid/internal/bloom"
)

const (
	// exportFormat names a chunked file whose chunks are those of a dump.
	exportFormat   = "nextid bloom filter 1\n"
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
	w := chunked.NewWriter(file, exportFormat)
	return func(_ int64, chunk []byte) error { return w.Put(chunk) }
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
	if path == standardStream {
		return usageErrorf("a filter cannot be imported from standard input, as it may be read twice; " +
			"give a file, or --from")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	chunks, err := chunked.NewReader(file, exportFormat)
	if err == nil {
		return use(exportSource{chunks})
	}
	if !errors.Is(err, chunked.ErrOtherFormat) {
		return err
	}
	start := make([]byte, bloom.GuavaHeaderSize)
	n, _ := file.ReadAt(start, 0) // A short header is reported next.
	design, err := bloom.ParseGuavaHeader(start[:n], info.Size())
	if err != nil {
		return fmt.Errorf("%s is not from nextid bloom export, and not a whole Guava filter: %w", path, err)
	}
	return use(&guavaSource{design: design, words: io.NewSectionReader(file, bloom.GuavaHeaderSize, design.Bytes())})
}

type exportSource struct{ *chunked.Reader }

func (s exportSource) header(context.Context) ([]byte, error) { return s.Next() }
func (s exportSource) next(context.Context) ([]byte, error)   { return s.Next() }
func (exportSource) verify(context.Context) error             { return nil }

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
		ones += uint64(bloom.CountBits(chunk, 0, 8*int64(len(chunk))))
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
	return chunk, err
}
