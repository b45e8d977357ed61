package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Fill makes a folder that no server starts on until fill has succeeded. That holds after a failure
// too, since an empty folder would pass for a new server's.
func Fill(disk vfs.FS, path string, options Options, fill func(*Dir) error) error {
	d, err := lock(disk, path, adviceToCommand)
	if err != nil {
		return err
	}
	defer d.lock.Close()
	names, err := disk.List(path)
	if err != nil {
		return err
	}
	if !slices.Contains(names, fillingName) && slices.ContainsFunc(names, isOurs) {
		return fmt.Errorf("%s has data, which a restore never replaces; move it aside, or give another --dir", path)
	}
	marker, err := disk.Create(d.file(fillingName), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	err = errors.Join(marker.Close(), d.syncFolders(), d.removeData())
	if err == nil {
		err = d.open(options)
	}
	if err == nil {
		err = errors.Join(fill(d), d.Engine.Close())
	}
	if err != nil {
		return errors.Join(err, d.removeData())
	}
	return errors.Join(disk.Remove(d.file(fillingName)), d.syncFolders())
}

var dataNames = []string{formatName, draftName, storeName, filtersName}

func isOurs(name string) bool { return name == fillingName || slices.Contains(dataNames, name) }

func (d *Dir) removeData() (err error) {
	for _, name := range dataNames {
		if removal := d.disk.RemoveAll(d.file(name)); !errors.Is(removal, fs.ErrNotExist) {
			err = errors.Join(err, removal)
		}
	}
	return err
}
