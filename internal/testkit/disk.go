package testkit

import (
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Quiet is a logger that says nothing.
var Quiet = slog.New(slog.DiscardHandler)

// A Disk is a file system in memory that can fill up, fail to sync, and lose power.
type Disk struct {
	*vfs.MemFS
	// Full fails writes halfway, and the making of files.
	Full atomic.Bool
	// SyncsFail also loses what was to be synced, as Linux may.
	SyncsFail atomic.Bool
	// BeforeSync, if set, is called before each sync.
	BeforeSync atomic.Pointer[func(name string)]
}

// NewDisk returns an empty, healthy Disk.
func NewDisk() *Disk { return &Disk{MemFS: vfs.NewCrashableMem()} }

// AfterPowerCut returns a copy that has what was synced, and about keepPercent of what was not.
func (d *Disk) AfterPowerCut(keepPercent int, seed uint64) *Disk {
	crash := vfs.CrashCloneCfg{UnsyncedDataPercent: keepPercent, RNG: rand.New(rand.NewPCG(seed, 0))}
	return &Disk{MemFS: d.CrashClone(crash)}
}

// Create implements vfs.FS.
func (d *Disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if d.Full.Load() {
		return nil, syscall.ENOSPC
	}
	file, err := d.MemFS.Create(name, category)
	return d.wrap(name, file, err)
}

// ReuseForWrite implements vfs.FS.
func (d *Disk) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := d.MemFS.ReuseForWrite(oldName, newName, category)
	return d.wrap(newName, file, err)
}

func (d *Disk) wrap(name string, file vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return &diskFile{File: file, disk: d, name: name}, nil
}

type diskFile struct {
	vfs.File
	disk            *Disk
	name            string
	synced, written atomic.Int64
}

func (f *diskFile) Write(data []byte) (n int, err error) {
	full := f.disk.Full.Load()
	if full {
		data = data[:len(data)/2]
	}
	n, err = f.File.Write(data)
	if full {
		err = syscall.ENOSPC
	}
	f.written.Add(int64(n))
	return n, err
}

func (f *diskFile) WriteAt(data []byte, offset int64) (n int, err error) {
	full := f.disk.Full.Load()
	if full {
		data = data[:len(data)/2]
	}
	n, err = f.File.WriteAt(data, offset)
	if full {
		err = syscall.ENOSPC
	}
	f.written.Store(max(f.written.Load(), offset+int64(n)))
	return n, err
}

func (f *diskFile) SyncData() error { return f.Sync() }

func (f *diskFile) Sync() error {
	if hook := f.disk.BeforeSync.Load(); hook != nil {
		(*hook)(f.name)
	}
	synced, written := f.synced.Load(), f.written.Load()
	if f.disk.SyncsFail.Load() {
		_, _ = f.File.WriteAt(make([]byte, written-synced), synced)
		return syscall.EIO
	}
	f.synced.Store(written)
	return f.File.Sync()
}
