package datadir

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

var options = Options{KeyMemory: 1 << 20, Logger: testkit.Quiet}

func TestDamagedFolderStopsTheStart(t *testing.T) {
	overwrite := func(text string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
	}
	for _, test := range []struct {
		files  string
		damage func(path string) error
		want   string
	}{
		{"FORMAT", overwrite(`{"nextid_format": 99}`), "format 99, from a newer nextid"},
		{"FORMAT", overwrite(""), "FORMAT file is damaged"},
		{"FORMAT", os.Remove, "has data but no FORMAT"},
		{"store", os.RemoveAll, "does not exist"},
		{"store/*.log", os.Remove, "a log file is lost or damaged"},
		{"store/*.log", overwrite(""), "a log file is lost or damaged"},
		{"store/MANIFEST-*", overwrite("nonsense"), "its store does not open"},
		{"store/WITNESS", overwrite("twelve bytes"), "WITNESS is damaged"},
	} {
		path := t.TempDir()
		dir, err := Open(vfs.Default, path, options)
		testkit.Must(t, err)
		testkit.Must(t, engine.Save(t.Context(), dir.Engine, "k", "v"))
		testkit.Must(t, dir.Close())

		files, _ := filepath.Glob(filepath.Join(path, test.files))
		for _, file := range files {
			testkit.Must(t, test.damage(file))
		}
		for range 2 { // A refused start must not mend the evidence.
			if _, err := Open(vfs.Default, path, options); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%s: got %v; want an error with %q", test.files, err, test.want)
			}
		}
	}
}

func TestPowerCutWhileTheFolderIsMade(t *testing.T) {
	disk := testkit.NewDisk()
	var cuts []*testkit.Disk
	disk.BeforeSync.Store(new(func(string) {
		cuts = append(cuts, disk.AfterPowerCut(0, 0), disk.AfterPowerCut(100, 0))
	}))
	first, err := Open(disk, "/data", options)
	testkit.Must(t, err)
	disk.BeforeSync.Store(nil)
	testkit.Must(t, engine.Save(t.Context(), first.Engine, "k", "v"))
	defer first.Close()

	for i, cut := range cuts {
		dir, err := Open(cut, "/data", options)
		if err != nil || !dir.IsNew {
			t.Fatalf("cut %d of %d: %v", i, len(cuts), err)
		}
		testkit.Must(t, dir.Close())
	}
	again, err := Open(disk.AfterPowerCut(0, 0), "/data", options)
	testkit.Must(t, err)
	defer again.Close()
	entry, err := engine.Get(t.Context(), again.Engine, "k")
	if len(cuts) == 0 || !entry.Exists() || again.ID != first.ID {
		t.Fatalf("after %d cuts, got %+v, %v, and folder %v for %v", len(cuts), entry, err, again.ID, first.ID)
	}
}

func TestARiseOfTheFormatIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	logged := options
	logged.Logger = slog.New(slog.NewTextHandler(&log, nil))
	dir, err := Open(testkit.NewDisk(), "/data", logged)
	testkit.Must(t, err)
	for _, version := range []int{1, 2, 2} {
		testkit.Must(t, dir.RaiseFormat(t.Context(), version))
	}
	testkit.Must(t, dir.Close())
	testkit.Equal(t, strings.Count(log.String(), "format has risen"), 1)
}
