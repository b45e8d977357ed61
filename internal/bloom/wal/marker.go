package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A marker holds how much of its log is synced, and a CRC-32C, since a log that was cut short
// would otherwise pass for one that a crash has torn. It may lag the log, but never leads it. It starts empty.
const markerSize = 8 + crc32.Size

func encodeMarker(synced int64) []byte {
	data := binary.LittleEndian.AppendUint64(nil, uint64(synced))
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// syncedSize is how much of a log is known to have been synced.
func (f folder) syncedSize(number uint64) (int64, error) {
	path := f.path(number, markerKind)
	file, err := f.fs.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var data [markerSize]byte
	if _, err := file.ReadAt(data[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	synced := int64(binary.LittleEndian.Uint64(data[:]))
	if data != [markerSize]byte{} && !bytes.Equal(data[:], encodeMarker(synced)) {
		return 0, damaged(path, errors.New("its checksum is wrong"))
	}
	return synced, nil
}

// markSynced brings the marker up to date. Only the last one need be synced itself.
func (l *Log) markSynced(isLast bool) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if l.nameIsNew || l.marked == l.durable && !isLast {
		return nil
	}
	file, err := l.folder.fs.OpenReadWrite(l.folder.path(l.number, markerKind), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(encodeMarker(l.durable), 0)
	if err == nil {
		l.marked = l.durable
	}
	if err == nil && isLast {
		err = errors.Join(file.Sync(), l.folder.sync())
	}
	return errors.Join(err, file.Close())
}

// writeAgain makes a sync cover a part of a file. After a failed sync the kernel may go on showing
// bytes that it will never store, even to the next process, whose own sync then succeeds.
func writeAgain(file vfs.File, from, to int64) error {
	_, err := io.Copy(io.NewOffsetWriter(file, from), io.NewSectionReader(file, from, to-from))
	return err
}
