package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/engine"
)

// ErrDamaged means that a file has the wrong contents, so that to try again is no use.
var ErrDamaged = errors.New("the store is damaged")

func damaged(path string, cause error) error {
	reason, _, _ := strings.Cut(cause.Error(), "\n")
	return fmt.Errorf("%w, in %s (%s); restore a backup", ErrDamaged, path, reason)
}

// explained names the file, if an error of Pebble's is about damage.
func explained(err error) error {
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return damaged(info.Path, info.Details)
	}
	return err
}

// unavailable is the error of a request that the store cannot serve.
func unavailable(cause error) error {
	cause = explained(cause)
	if cause == nil || errors.Is(cause, ErrDamaged) {
		return cause
	}
	return fmt.Errorf("%w: %w", engine.ErrUnavailable, cause)
}

// Verify checks every block of every table. To read all the keys would pass over some, such as the Bloom filters.
func (e *Engine) Verify(ctx context.Context) error {
	s := e.store
	levels, err := s.db.SSTables()
	if err != nil {
		return explained(err)
	}
	for _, tables := range levels {
		for _, table := range tables {
			path := s.disk.PathJoin(s.dir, table.BackingSSTNum.String()+".sst")
			file, err := s.disk.Open(path)
			if errors.Is(err, fs.ErrNotExist) { // A compaction has read and replaced it.
				continue
			}
			if err != nil {
				return err
			}
			if err := verifyTable(ctx, file, s.readerOptions); err != nil {
				return damaged(path, err)
			}
		}
	}
	return nil
}

func verifyTable(ctx context.Context, file vfs.File, options sstable.ReaderOptions) error {
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	reader, err := sstable.NewReader(ctx, readable, options)
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(reader.ValidateBlockChecksums(), reader.Close())
}
