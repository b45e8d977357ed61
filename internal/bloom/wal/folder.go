package wal

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Files are numbered. Snapshot n holds all that the logs before n do.
// Marker n says that log n exists, since the loss of the last log would not otherwise show.
const (
	logKind      = ".log"
	snapshotKind = ".snapshot"
	markerKind   = ".latest"
	draftSuffix  = ".new"
)

type folder struct {
	fs  vfs.FS
	dir string
}

func (f folder) path(number uint64, kind string) string {
	return f.fs.PathJoin(f.dir, fmt.Sprintf("%06d%s", number, kind))
}

// list returns the numbers of each kind of file, in order.
func (f folder) list() (map[string][]uint64, error) {
	names, err := f.fs.List(f.dir)
	numbers := map[string][]uint64{}
	for _, name := range names {
		digits, kind, _ := strings.Cut(name, ".")
		if number, err := strconv.ParseUint(digits, 10, 64); err == nil {
			numbers["."+kind] = append(numbers["."+kind], number)
		}
	}
	for _, some := range numbers {
		slices.Sort(some)
	}
	return numbers, err
}

// create gives a file its name only once its contents are durable. The name
// itself is durable after sync. The file is left open.
func (f folder) create(path string, fill func(vfs.File) error) (vfs.File, error) {
	file, err := f.fs.Create(path+draftSuffix, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	err = fill(file)
	if err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = f.fs.Rename(path+draftSuffix, path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), f.fs.Remove(path+draftSuffix))
	}
	return file, nil
}

func (f folder) sync() error { return SyncFolder(f.fs, f.dir) }

// SyncFolder makes the names in a folder durable.
func SyncFolder(fs vfs.FS, dir string) error { return syncAndClose(fs.OpenDir(dir)) }

func syncAndClose(file vfs.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// markLatest records that a log exists, whose name must already be durable.
func (f folder) markLatest(number uint64) error {
	if err := syncAndClose(f.fs.Create(f.path(number, markerKind), vfs.WriteCategoryUnspecified)); err != nil {
		return err
	}
	return f.removeBefore(number, markerKind)
}

func (f folder) removeBefore(number uint64, kinds ...string) error {
	numbers, err := f.list()
	for _, kind := range kinds {
		for _, n := range numbers[kind] {
			if n < number {
				err = errors.Join(err, f.fs.Remove(f.path(n, kind)))
			}
		}
	}
	return err
}
