package testkit

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A LossyDisk fails a sync as Linux does. The bytes can still be read, and the next sync
// succeeds, but unless they are written again they never reach the disk.
type LossyDisk struct {
	*Disk
	// Fails, if set, chooses the syncs that fail.
	Fails atomic.Pointer[func(name string) bool]

	mu    sync.Mutex
	files map[string]*byteStates
}

type byteState uint8

const (
	stored byteState = iota
	dirty
	dropped
)

type byteStates []byteState

// NewLossyDisk returns an empty, healthy LossyDisk.
func NewLossyDisk() *LossyDisk { return &LossyDisk{Disk: NewDisk(), files: map[string]*byteStates{}} }

// AfterReboot returns a copy that has only what reached the disk.
func (d *LossyDisk) AfterReboot() (*Disk, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	after := d.AfterPowerCut(0, 0)
	for name, states := range d.files {
		if _, err := after.Stat(name); err != nil || !slices.Contains(*states, dropped) {
			continue
		}
		file, err := after.OpenReadWrite(name, vfs.WriteCategoryUnspecified)
		if err != nil {
			return nil, err
		}
		for offset, state := range *states {
			if state == dropped && err == nil {
				_, err = file.WriteAt([]byte{0}, int64(offset))
			}
		}
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return nil, err
		}
	}
	return after, nil
}

// Create implements vfs.FS.
func (d *LossyDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.mu.Lock()
	delete(d.files, name)
	d.mu.Unlock()
	file, err := d.Disk.Create(name, category)
	return d.track(name, file, err)
}

// OpenReadWrite implements vfs.FS.
func (d *LossyDisk) OpenReadWrite(
	name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption,
) (vfs.File, error) {
	file, err := d.Disk.OpenReadWrite(name, category, options...)
	return d.track(name, file, err)
}

// ReuseForWrite implements vfs.FS.
func (d *LossyDisk) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := d.Disk.ReuseForWrite(oldName, newName, category)
	return d.track(newName, file, err)
}

// Rename implements vfs.FS.
func (d *LossyDisk) Rename(oldName, newName string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if states := d.files[oldName]; states != nil {
		d.files[newName] = states
		delete(d.files, oldName)
	}
	return d.Disk.Rename(oldName, newName)
}

func (d *LossyDisk) track(name string, file vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files[name] == nil {
		d.files[name] = new(byteStates)
	}
	return &lossyFile{File: file, disk: d, name: name, states: d.files[name]}, nil
}

type lossyFile struct {
	vfs.File
	disk   *LossyDisk
	name   string
	states *byteStates
	offset int
}

func (f *lossyFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	f.markDirty(f.offset, n)
	f.offset += n
	return n, err
}

func (f *lossyFile) WriteAt(data []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(data, offset)
	f.markDirty(int(offset), n)
	return n, err
}

func (f *lossyFile) markDirty(offset, size int) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	*f.states = append(*f.states, make(byteStates, max(0, offset+size-len(*f.states)))...)
	for i := range size {
		(*f.states)[offset+i] = dirty
	}
}

func (f *lossyFile) SyncData() error { return f.Sync() }

func (f *lossyFile) Sync() error {
	fails, outcome := f.disk.Fails.Load(), stored
	if fails != nil && (*fails)(f.name) {
		outcome = dropped
	}
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	for i, state := range *f.states {
		if state == dirty {
			(*f.states)[i] = outcome
		}
	}
	if outcome == dropped {
		return syscall.EIO
	}
	return f.File.Sync()
}
