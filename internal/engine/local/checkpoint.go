package local

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	checkpointName = "WITNESS"
	checkpointSize = revisionSize + crc32.Size
)

// A checkpoint is a small file that holds a revision known to be durable.
//
// Pebble cannot tell a log that was cut short or deleted from one that simply
// ends, and would start with old ceilings. The checkpoint is written after each
// sync and need not be synced itself: it may lag the store, but never lead it.
type checkpoint struct{ file vfs.File }

func openCheckpoint(options Options, revision int64) (checkpoint, error) {
	path := options.FS.PathJoin(options.Dir, checkpointName)
	if !options.Create {
		if err := verifyCheckpoint(options.FS, path, revision); err != nil {
			return checkpoint{}, err
		}
	}
	file, err := options.FS.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return checkpoint{}, err
	}
	c := checkpoint{file}
	dir, err := options.FS.OpenDir(options.Dir)
	if err == nil {
		err = errors.Join(c.write(revision), file.Sync(), dir.Sync(), dir.Close())
	}
	if err != nil {
		return checkpoint{}, errors.Join(err, file.Close())
	}
	return c, nil
}

func verifyCheckpoint(fs vfs.FS, path string, revision int64) error {
	file, err := fs.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var data [checkpointSize]byte
	if n, _ := file.ReadAt(data[:], 0); n < checkpointSize ||
		binary.BigEndian.Uint32(data[revisionSize:]) != crc32.ChecksumIEEE(data[:revisionSize]) {
		return fmt.Errorf("%s is damaged", path)
	}
	if seen := int64(binary.BigEndian.Uint64(data[:])); seen > revision {
		return fmt.Errorf("it had reached revision %d, and now ends at %d: a log file is lost or damaged",
			seen, revision)
	}
	return nil
}

func (c checkpoint) write(revision int64) error {
	data := binary.BigEndian.AppendUint64(nil, uint64(revision))
	_, err := c.file.WriteAt(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), 0)
	return err
}

// record may fail unnoticed, since a checkpoint that lags is still true.
func (c checkpoint) record(revision int64) { _ = c.write(revision) }

func (c checkpoint) close() error { return c.file.Close() }
