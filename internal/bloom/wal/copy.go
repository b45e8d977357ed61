package wal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Copy returns a function that writes a snapshot of the filters that there are
// now. It has at least the items that they have now, even if they are dropped meanwhile.
func (w *WAL) Copy(ctx context.Context) func(io.Writer) error {
	filters := w.Filters()
	return func(to io.Writer) error { return (&snapshotWriter{to: to}).writeAll(ctx, filters) }
}

// Install makes a new WAL's files from what Copy wrote.
func Install(options Options, snapshot io.Reader) error {
	w, err := Open(options, Only())
	if err != nil {
		return err
	}
	if err := w.Close(); err != nil {
		return err
	}
	file, err := w.folder.create(w.folder.path(1, snapshotKind), func(file vfs.File) error {
		_, err := io.Copy(file, snapshot)
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), w.folder.sync())
}

// Check reads all of a WAL's files. It keeps no filter, and changes nothing.
func Check(options Options) error {
	r := replay{wal: newWAL(options), findLive: Only(), isCheck: true}
	_, end, err := r.files()
	_, absence := options.FS.Stat(options.Dir)
	if errors.Is(absence, fs.ErrNotExist) || err == nil && end.number == 0 {
		return fmt.Errorf("%s has lost all its files", options.Dir)
	}
	return err
}
