package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// OpenExisting is Open for a folder that a server has used.
func OpenExisting(disk vfs.FS, path string, log *slog.Logger) (*Dir, error) {
	if names, err := disk.List(path); err != nil || !slices.Contains(names, formatName) && !slices.Contains(names, storeName) {
		return nil, fmt.Errorf("%s is not a data folder; name one with --dir", path)
	}
	return Open(disk, path, log)
}

// Fill makes a folder that no server starts on until fill has succeeded. If that fails, the folder is emptied again.
func Fill(disk vfs.FS, path string, log *slog.Logger, fill func(*Dir) error) error {
	d, err := lock(disk, path)
	if err != nil {
		return err
	}
	defer d.lock.Close()
	names, err := disk.List(path)
	if err != nil {
		return err
	}
	if !slices.Contains(names, fillingName) && slices.ContainsFunc(names, func(name string) bool { return slices.Contains(dataNames, name) }) {
		return fmt.Errorf("%s has data, which a restore never replaces; move it aside, or give another --dir", path)
	}
	marker, err := disk.Create(d.file(fillingName), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err = errors.Join(marker.Close(), d.syncFolders(), d.removeData()); err == nil {
		err = d.open(log)
	}
	if err == nil {
		err = errors.Join(fill(d), d.Store.Close())
	}
	if err != nil {
		if removal := errors.Join(d.removeData(), d.syncFolders()); removal != nil {
			return errors.Join(err, removal)
		}
		return errors.Join(err, disk.Remove(d.file(fillingName)))
	}
	return errors.Join(disk.Remove(d.file(fillingName)), d.syncFolders())
}

var dataNames = []string{formatName, draftName, storeName, filtersName}

func (d *Dir) removeData() (err error) {
	for _, name := range dataNames {
		if removal := d.disk.RemoveAll(d.file(name)); !errors.Is(removal, fs.ErrNotExist) {
			err = errors.Join(err, removal)
		}
	}
	return err
}
