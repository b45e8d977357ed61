package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestEachLossIsNoticed(t *testing.T) {
	t.Parallel()
	remove := func(pattern string) func(string) error {
		return func(path string) error {
			names, err := filepath.Glob(filepath.Join(path, pattern))
			for _, name := range names {
				err = errors.Join(err, os.RemoveAll(name))
			}
			return err
		}
	}
	for name, lose := range map[string]func(path string) error{
		"the folder":       os.RemoveAll,
		"its contents":     remove("*"),
		"FORMAT":           remove(formatName),
		"the store":        remove(storeName),
		"the store's logs": remove("store/*.log"),
		"the filters":      remove("filters/*"),
		"a copy in its place": func(path string) error {
			return errors.Join(os.Rename(path, path+".old"), os.CopyFS(path, os.DirFS(path+".old")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "data")
			d, err := Open(vfs.Default, path, options)
			testkit.Must(t, err)
			defer d.Close()
			testkit.Must(t, os.Mkdir(d.FiltersPath(), 0o700))
			testkit.Must(t, os.WriteFile(filepath.Join(d.FiltersPath(), "000001.log"), nil, 0o600))
			folders := d.openFolders()
			defer closeFolders(folders)
			testkit.Equal(t, d.findMissing(folders), "")
			testkit.Must(t, lose(path))
			if missing := d.findMissing(folders); !strings.HasPrefix(missing, path) {
				t.Errorf("it misses %q", missing)
			}
		})
	}
}

func TestStopDoesNotConfirmALoss(t *testing.T) {
	t.Parallel()
	d, err := Open(vfs.Default, t.TempDir(), options)
	testkit.Must(t, err)
	defer d.Close()
	synctest.Test(t, func(t *testing.T) {
		stop := d.Watch(testkit.Quiet)
		testkit.Must(t, os.Rename(d.file(formatName), d.file("aside")))
		time.Sleep(watchPeriod + confirmPause/2)
		testkit.Must(t, os.Rename(d.file("aside"), d.file(formatName)))
		testkit.Must(t, stop())
		synctest.Wait()
		testkit.Is(t, d.Lost(), nil)
	})
}

func TestFolderFromANewerReleaseAsksForAnUpgrade(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(path, formatName), []byte(`{"nextid_format": 99}`), 0o600))
	_, err := Open(vfs.Default, path, options)
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	if err == nil || !says("upgrade") || says("restore") || says("--dir") {
		t.Errorf("got %v", err)
	}
}
