package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	watchPeriod = time.Second
	// A listing can miss a log that is being renamed, so a loss must still be there after this long.
	confirmPause = 100 * time.Millisecond
)

// Watch has all writes to the folder fail for as long as it, or a part that a start needs, is gone.
// The system would take them, into files that vanish with the process. It lasts until stop is called.
//
// The process does not exit, since a supervisor would start it again on a new, empty folder.
func (d *Dir) Watch(log *slog.Logger) (stop func() error) {
	folders := d.openFolders()
	if len(folders) == 0 { // The file system is in memory.
		return func() error { return nil }
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer closeFolders(folders)
		for syncx.Sleep(ctx, watchPeriod) {
			missing := d.findMissing(folders)
			if missing != "" {
				if !syncx.Sleep(ctx, confirmPause) {
					return // A loss that is not confirmed must not fail the last writes of a stop.
				}
				missing = d.findMissing(folders)
			}
			d.noteMissing(missing, log)
		}
	}()
	return func() error {
		cancel()
		return nil
	}
}

// Lost says what is gone from the folder, or is nil.
func (d *Dir) Lost() error { return d.disk.refusal() }

func (d *Dir) noteMissing(missing string, log *slog.Logger) {
	switch wasLost := d.Lost() != nil; {
	case missing != "" && !wasLost:
		err := fmt.Errorf("%s has been deleted, moved or replaced; move it back, "+
			"or save the data with `nextid backup` before this server stops, and restore that", missing)
		d.disk.lost.Store(&err)
		log.Error("the data folder is lost, and writes to it are refused", "error", err)
	case missing == "" && wasLost:
		d.disk.lost.Store(nil)
		log.Info("the data folder is back")
	}
}

// openFolders holds the folders open, so that no other folder can be given their inode numbers.
func (d *Dir) openFolders() (folders []*os.File) {
	if !d.disk.isReal() {
		return nil
	}
	for _, path := range []string{d.path, d.file(storeName), d.file(filtersName)} {
		if folder, err := os.Open(path); err == nil {
			folders = append(folders, folder)
		}
	}
	return folders
}

func closeFolders(folders []*os.File) {
	for _, folder := range folders {
		_ = folder.Close() // Nothing was written through it.
	}
}

// findMissing names what is surely gone. Any other error, such as too many open files, proves nothing.
func (d *Dir) findMissing(folders []*os.File) string {
	for _, folder := range folders {
		if isDisplaced(folder) {
			return folder.Name()
		}
	}
	if _, err := os.Stat(d.file(formatName)); errors.Is(err, fs.ErrNotExist) {
		return d.file(formatName)
	}
	for _, path := range []string{d.file(storeName), d.file(filtersName)} {
		names, err := d.disk.List(path)
		if err == nil && !slices.ContainsFunc(names, isLog) {
			return filepath.Join(path, "*.log")
		}
	}
	return ""
}

func isDisplaced(folder *os.File) bool {
	named, err := os.Stat(folder.Name())
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	held, err := folder.Stat()
	return err == nil && !os.SameFile(held, named)
}

func isLog(name string) bool { return filepath.Ext(name) == ".log" }
