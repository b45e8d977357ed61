package local_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/engine/local"
	"github.com/nextid-project/nextid/internal/testkit"
)

// advance is a transaction of several keys, which all tell its number.
func advance(tx *engine.Tx, padding int) int {
	n := enginetest.Add(tx, "a", 1)
	tx.Put("padding", make([]byte, padding))
	tx.Delete(fmt.Sprint("only/", n-1))
	tx.Put(fmt.Sprint("only/", n), nil)
	enginetest.Add(tx, "z", 1)
	return n
}

// A crash is what a power cut left, and the number of the last transaction that had been acknowledged.
type crash struct {
	at           string
	disk         *testkit.Disk
	acknowledged int64
}

func (c crash) check(t *testing.T) {
	f := onDisk(t, c.disk)
	e, err := local.Open(f.options)
	if err != nil {
		t.Errorf("after a crash at %s: %v", c.at, err)
		return
	}
	defer e.Close()
	f.Engine = e
	f.Do(func(tx *engine.Tx) {
		n, only := enginetest.Number(tx, "a"), enginetest.Show(tx.Scan(engine.Prefix("only/"), 9))
		z := enginetest.Number(tx, "z")
		if !tx.Failed() && (int64(n) < c.acknowledged || z != n || only != fmt.Sprint("only/", n, "=")) {
			t.Errorf("after a crash at %s, with %d acknowledged: a=%d z=%d %s", c.at, c.acknowledged, n, z, only)
		}
	})
}

// syncDir does what Pebble relies on real file systems for: they keep the name of a
// new manifest once that is synced, and so before that of the marker which points to it.
func syncDir(fs vfs.FS, name string) error {
	dir, err := fs.OpenDir(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// The run covers new logs, a flush to a table, closing and recovery.
func TestCrashAtEachWriteAndSync(t *testing.T) {
	f := newFixture(t, plentyOfMemory)
	var acknowledged atomic.Int64
	commit := func(padding int) {
		var n int
		f.Do(func(tx *engine.Tx) { n = advance(tx, padding) })
		acknowledged.Store(int64(n))
	}
	commit(0)

	var mu sync.Mutex
	crashes, files := 0, ""
	f.before.Store(new(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() != errorfs.OpIsWrite {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		for _, kept := range []int{0, []int{30, 70, 100}[crashes/2%3]} {
			floor := acknowledged.Load()
			crash{op.Path, f.disk.AfterPowerCut(kept, uint64(crashes)), floor}.check(t)
			crashes++
		}
		files += op.Path
		if op.Kind == errorfs.OpCreate && strings.Contains(op.Path, "marker.manifest") {
			return syncDir(f.disk, f.options.Dir)
		}
		return nil
	}))
	for _, padding := range []int{0, 10, 40 << 10, 0, 130 << 10, 130 << 10, 0} {
		commit(padding)
	}
	f.restart()
	commit(0)
	testkit.Must(t, f.local.Close())
	if crashes < 100 || !strings.Contains(files, ".sst") || !strings.Contains(files, "MANIFEST") {
		t.Errorf("only %d crashes, in %s", crashes, files)
	}
}

func TestPowerCutAmidManyWriters(t *testing.T) {
	f := newFixture(t, plentyOfMemory)
	var mu sync.Mutex
	var crashes []crash
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 100 {
				var n int
				err := f.Update(t.Context(), func(tx *engine.Tx) error {
					n = advance(tx, 1000)
					return nil
				})
				if err != nil {
					t.Error(err)
				} else if n%20 == 0 {
					mu.Lock()
					disk := f.disk.AfterPowerCut(n%3*40, uint64(n))
					crashes = append(crashes, crash{fmt.Sprint("commit ", n), disk, int64(n)})
					mu.Unlock()
				}
			}
		})
	}
	writers.Wait()
	testkit.Equal(t, len(crashes), 20)
	for _, c := range crashes {
		c.check(t)
	}
}

func TestStoreThatLostCommitsIsRefused(t *testing.T) {
	empty := func(fs vfs.FS, path string) error {
		file, err := fs.Create(path, vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		return file.Close()
	}
	for name, c := range map[string]struct {
		suffix string
		damage func(vfs.FS, string) error
		want   string
	}{
		"log removed":        {".log", vfs.FS.Remove, "a log file is lost"},
		"log emptied":        {".log", empty, "a log file is lost"},
		"checkpoint removed": {"WITNESS", vfs.FS.Remove, "WITNESS"},
		"checkpoint emptied": {"WITNESS", empty, "WITNESS is damaged"},
		"all removed":        {"", vfs.FS.Remove, "does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, plentyOfMemory)
			f.Put("k", "v")
			testkit.Must(t, f.local.Close())
			files, err := f.disk.List(f.options.Dir)
			testkit.Must(t, err)
			for _, file := range files {
				if strings.HasSuffix(file, c.suffix) {
					testkit.Must(t, c.damage(f.disk, f.disk.PathJoin(f.options.Dir, file)))
				}
			}
			for range 2 { // The first refusal must not mend the evidence.
				if _, err := local.Open(f.options); err == nil || !strings.Contains(err.Error(), c.want) {
					t.Fatalf("got %v; want %q", err, c.want)
				}
			}
		})
	}
}
