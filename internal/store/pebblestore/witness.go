package pebblestore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	witnessName = "WITNESS"
	witnessSize = revisionSize + crc32.Size
)

// A witness is a small file that holds a revision known to be durable.
//
// Pebble cannot tell a log that was cut short or deleted from one that simply
// ends, and would start with old ceilings. The witness is written after each
// sync and need not be synced itself: it may lag the store, but never lead it.
type witness struct{ file vfs.File }

func openWitness(options Options, revision int64) (witness, error) {
	path := options.FS.PathJoin(options.Dir, witnessName)
	if !options.Create {
		if err := checkWitness(options.FS, path, revision); err != nil {
			return witness{}, err
		}
	}
	file, err := options.FS.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return witness{}, err
	}
	w := witness{file}
	dir, err := options.FS.OpenDir(options.Dir)
	if err == nil {
		err = errors.Join(w.write(revision), file.Sync(), dir.Sync(), dir.Close())
	}
	if err != nil {
		return witness{}, errors.Join(err, file.Close())
	}
	return w, nil
}

func checkWitness(fs vfs.FS, path string, revision int64) error {
	file, err := fs.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var data [witnessSize]byte
	if n, _ := file.ReadAt(data[:], 0); n < witnessSize ||
		binary.BigEndian.Uint32(data[revisionSize:]) != crc32.ChecksumIEEE(data[:revisionSize]) {
		return fmt.Errorf("%s is damaged", path)
	}
	if seen := int64(binary.BigEndian.Uint64(data[:])); seen > revision {
		return fmt.Errorf("it had reached revision %d, and now ends at %d: a log file is lost or damaged", seen, revision)
	}
	return nil
}

func (w witness) write(revision int64) error {
	data := binary.BigEndian.AppendUint64(nil, uint64(revision))
	_, err := w.file.WriteAt(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), 0)
	return err
}

// record may fail unnoticed, since a witness that lags is still true.
func (w witness) record(revision int64) { _ = w.write(revision) }

func (w witness) close() error { return w.file.Close() }
