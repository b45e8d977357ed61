package wal

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/testkit"
)

// The files of an unreadableDisk can be opened, and no more.
type unreadableDisk struct{ vfs.FS }

type unreadableFile struct{ vfs.File }

func (d unreadableDisk) OpenReadWrite(
	name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption,
) (vfs.File, error) {
	file, err := d.FS.OpenReadWrite(name, category, options...)
	return unreadableFile{file}, err
}

func (unreadableFile) ReadAt([]byte, int64) (int, error) { return 0, syscall.EIO }

func TestSoundFileIsNotCalledDamaged(t *testing.T) {
	t.Parallel()
	disk := testkit.NewDisk()
	w := open(t, disk)
	testkit.Must(t, errors.Join(newSubject(t, w).add(1), w.Close()))
	errNoKeys := errors.New("the keys cannot be loaded")
	live := func(wait bool) (map[ID]bool, error) {
		if wait {
			return nil, errNoKeys
		}
		return nil, nil
	}
	for cause, fs := range map[error]vfs.FS{syscall.EIO: unreadableDisk{disk}, errNoKeys: disk} {
		_, err := Open(Options{FS: fs, Dir: "/filters", MaxMemory: 1, Logger: testkit.Quiet}, live)
		testkit.Is(t, err, cause)
		testkit.Equal(t, strings.Contains(err.Error(), "damaged"), false)
	}
}
