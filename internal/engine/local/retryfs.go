package local

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/diskspace"
)

const (
	retryPause                               = 100 * time.Millisecond
	compactionCategory vfs.DiskWriteCategory = "pebble-compaction"
)

var errSlowDisk = errors.New("the disk is not answering")

// retryingFS retries a failed write until it succeeds. Pebble ends the process
// when its log or manifest cannot be written; this way a full or failing disk
// only stalls commits, reads go on, and the store recovers when the disk does.
type retryingFS struct {
	vfs.FS
	log     *slog.Logger
	space   *diskspace.Gauge
	retries atomic.Bool // false while opening, when an error should stop the start
	failure atomic.Pointer[error]
}

func (fs *retryingFS) Unwrap() vfs.FS { return fs.FS }

// trouble is why commits are not finishing.
func (fs *retryingFS) trouble() error {
	if err := fs.failure.Load(); err != nil {
		return *err
	}
	return errSlowDisk
}

func (fs *retryingFS) retry(attempt func() error) error {
	err := attempt()
	if err == nil || !fs.retries.Load() {
		return err
	}
	fs.log.Error("the store cannot write; commits are refused until it can", "error", err)
	for ; err != nil; err = attempt() {
		fs.failure.Store(new(err))
		time.Sleep(retryPause)
	}
	fs.failure.Store(nil)
	fs.log.Info("the store can write again")
	return nil
}

// pauseAfter slows down a flush that Pebble will try again at once.
func (fs *retryingFS) pauseAfter(err error) error {
	if err != nil {
		time.Sleep(retryPause)
	}
	return err
}

func (fs *retryingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == compactionCategory {
		file, err := fs.FS.Create(name, category)
		if err != nil {
			return nil, err
		}
		return compactedFile{file, fs.space}, nil
	}
	return fs.open(name, func() (vfs.File, error) { return fs.FS.Create(name, category) })
}

func (fs *retryingFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.open(newName, func() (vfs.File, error) {
		if file, err := fs.FS.ReuseForWrite(oldName, newName, category); err == nil {
			return file, nil
		}
		// The old file may be renamed already, and reusing it only saves time.
		return fs.FS.Create(newName, category)
	})
}

func (fs *retryingFS) OpenDir(name string) (vfs.File, error) {
	return fs.open(name, func() (vfs.File, error) { return fs.FS.OpenDir(name) })
}

func (fs *retryingFS) Rename(oldName, newName string) error {
	return fs.retry(func() error { return fs.FS.Rename(oldName, newName) })
}

func (fs *retryingFS) open(name string, open func() (vfs.File, error)) (vfs.File, error) {
	file := &retryingFile{fs: fs, isTable: strings.HasSuffix(name, ".sst")}
	err := fs.retry(func() (err error) {
		file.File, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(name, ".log") {
		file.File = newPaddedFile(file.File)
	}
	return file, nil
}

// A compactedFile is a table that no commit waits for.
// Rather than take the disk's last bytes it fails, and Pebble then removes it.
type compactedFile struct {
	vfs.File
	space *diskspace.Gauge
}

func (f compactedFile) Write(data []byte) (int, error) {
	if err := f.space.Check(int64(len(data)), diskspace.Cleanup); err != nil {
		return 0, err
	}
	f.space.Spend(int64(len(data)))
	return f.File.Write(data)
}

// retryingFile is a file that is written from its start to its end.
type retryingFile struct {
	vfs.File
	fs *retryingFS
	// Tables are too large to keep a copy of, so after a failed sync Pebble writes a new one.
	isTable  bool
	written  int64
	unsynced []byte
}

func (f *retryingFile) Write(data []byte) (int, error) {
	if !f.isTable {
		f.unsynced = append(f.unsynced, data...)
	}
	done := 0
	err := f.fs.retry(func() error {
		n, err := f.File.Write(data[done:])
		done += max(n, 0)
		return err
	})
	f.written += int64(done)
	return done, err
}

func (f *retryingFile) Sync() error     { return f.sync(f.File.Sync) }
func (f *retryingFile) SyncData() error { return f.sync(f.File.SyncData) }

// SyncTo is only a hint, but could use up the one report of a failure that Sync must see.
func (f *retryingFile) SyncTo(length int64) (fullSync bool, err error) {
	if f.isTable {
		fullSync, err = f.File.SyncTo(length)
		return fullSync, f.fs.pauseAfter(err)
	}
	return false, nil
}

func (f *retryingFile) sync(sync func() error) error {
	if f.isTable {
		return f.fs.pauseAfter(sync())
	}
	failed := false
	return f.fs.retry(func() error {
		// After a failed sync the kernel may count the pages as clean, and a
		// second sync would succeed without them. So write them again.
		if failed && len(f.unsynced) > 0 {
			if _, err := f.WriteAt(f.unsynced, f.written-int64(len(f.unsynced))); err != nil {
				return err
			}
		}
		err := sync()
		failed = err != nil
		if !failed {
			f.unsynced = f.unsynced[:0]
		}
		return err
	})
}
