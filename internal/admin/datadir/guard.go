package datadir

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// guardedFS fails changes while the folder is lost, which its users handle as they do a full disk.
// That also keeps them out of another folder that has taken its place.
type guardedFS struct {
	vfs.FS
	lost atomic.Pointer[error]
}

func (g *guardedFS) Unwrap() vfs.FS { return g.FS }

func (g *guardedFS) isReal() bool { return vfs.Root(g) == vfs.Default }

func (g *guardedFS) refusal() error {
	if err := g.lost.Load(); err != nil {
		return *err
	}
	return nil
}

func (g *guardedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return g.open(func() (vfs.File, error) { return g.FS.Create(name, category) })
}

func (g *guardedFS) OpenReadWrite(
	name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption,
) (vfs.File, error) {
	return g.open(func() (vfs.File, error) { return g.FS.OpenReadWrite(name, category, options...) })
}

func (g *guardedFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return g.open(func() (vfs.File, error) { return g.FS.ReuseForWrite(oldName, newName, category) })
}

func (g *guardedFS) Rename(oldName, newName string) error {
	if err := g.refusal(); err != nil {
		return err
	}
	return g.FS.Rename(oldName, newName)
}

func (g *guardedFS) Remove(name string) error {
	if err := g.refusal(); err != nil {
		return err
	}
	return g.FS.Remove(name)
}

func (g *guardedFS) open(open func() (vfs.File, error)) (vfs.File, error) {
	if err := g.refusal(); err != nil {
		return nil, err
	}
	file, err := open()
	if err != nil {
		return nil, err
	}
	return guardedFile{file, g}, nil
}

type guardedFile struct {
	vfs.File
	fs *guardedFS
}

func (f guardedFile) Write(data []byte) (int, error) {
	if err := f.fs.refusal(); err != nil {
		return 0, err
	}
	return f.File.Write(data)
}

func (f guardedFile) WriteAt(data []byte, offset int64) (int, error) {
	if err := f.fs.refusal(); err != nil {
		return 0, err
	}
	return f.File.WriteAt(data, offset)
}
