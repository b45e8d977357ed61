package local_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/nextid-project/nextid/internal/diskspace"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/engine/local"
	"github.com/nextid-project/nextid/internal/testkit"
)

func withEssentialKey(t *testing.T, memory int64) *fixture {
	f := onDisk(t, testkit.NewDisk())
	f.options.Create, f.options.Memory, f.options.Essential = true, memory, []engine.Range{engine.Only("ceiling")}
	return f.open()
}

func (f *fixture) setFree(bytes uint64) {
	f.disk.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: bytes, TotalBytes: 1 << 40})
	f.local.MeasureRoom()
}

func deletes(key string) engine.Func {
	return func(tx *engine.Tx) error {
		tx.Delete(key)
		return nil
	}
}

func TestReserveIsKeptForEssentialKeys(t *testing.T) {
	t.Parallel()
	f := withEssentialKey(t, plentyOfMemory)
	f.Put("a", "1")
	f.Put("b", "1")
	f.setFree(diskspace.Reserve + 1000)
	f.Refuses(diskspace.ErrLow, enginetest.Puts("a", strings.Repeat("x", 2000)))
	f.setFree(diskspace.Reserve - 1)
	f.Refuses(engine.ErrUnavailable, enginetest.Puts("a", "2"))
	testkit.Must(t, f.Update(t.Context(), deletes("b")))
	f.setFree(1000)
	f.Refuses(diskspace.ErrLow, deletes("a"))
	f.Put("ceiling", "1")
	f.setFree(1 << 30)
	f.Put("c", "1")
	f.Holds("a=1 c=1 ceiling=1", "a", "b", "c", "ceiling")
}

// To delete a link or a job also rewrites its collection's head.
func TestPutsThatArePartOfADeletionMayUseHalfOfTheReserve(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plentyOfMemory)
	f.Put("item", "1", "count", "1")
	remove := func(tx *engine.Tx) error {
		start := tx.Savepoint()
		tx.Delete("item")
		tx.Put("count", []byte("0"))
		tx.FreesSince(start)
		return nil
	}
	f.setFree(diskspace.Reserve/2 - 1)
	f.Refuses(diskspace.ErrLow, remove)
	f.setFree(diskspace.Reserve - 1)
	testkit.Must(t, f.Update(t.Context(), remove))
	f.Holds("count=0", "item", "count")
}

func TestStartOnAFullDiskFailsAtOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plentyOfMemory)
	f.Put("k", "v")
	testkit.Must(t, f.local.Close())
	for _, file := range []string{".sst", "MANIFEST", ".log", "OPTIONS|dbtmp", "marker", "WITNESS"} {
		full := onDisk(t, f.disk.AfterPowerCut(0, 0))
		full.before.Store(new(func(op errorfs.Op) error {
			takesRoom := op.Kind == errorfs.OpCreate ||
				op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt
			for part := range strings.SplitSeq(file, "|") {
				if takesRoom && strings.Contains(op.Path, part) {
					return syscall.ENOSPC
				}
			}
			return nil
		}))
		if _, err := local.Open(full.options); !diskspace.IsFull(err) {
			t.Errorf("without room for %s: %v", file, err)
		}
		onDisk(t, full.disk.AfterPowerCut(100, 0)).open().Holds("k=v", "k")
	}
}

// firstTable is the oldest.
func (f *fixture) firstTable() (path string, size int64) {
	names, err := f.disk.List(f.options.Dir)
	testkit.Must(f.T, err)
	for _, name := range names {
		name = f.disk.PathJoin(f.options.Dir, name)
		if strings.HasSuffix(name, ".sst") && (path == "" || name < path) {
			path = name
		}
	}
	info, err := f.disk.Stat(path)
	testkit.Must(f.T, err)
	return path, info.Size()
}

func (f *fixture) flipByte(path string, offset int64) {
	file, err := f.disk.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	testkit.Must(f.T, err)
	data, err := io.ReadAll(io.NewSectionReader(file, offset, 1))
	testkit.Must(f.T, err)
	_, err = file.WriteAt([]byte{^data[0]}, offset)
	testkit.Must(f.T, errors.Join(err, file.Sync(), file.Close()))
}

func (f *fixture) fillTable(keys int) {
	f.Do(func(tx *engine.Tx) {
		for _, key := range numbered(keys) {
			tx.Put(key, []byte(key))
		}
	})
	testkit.Must(f.T, f.local.Flush())
}

func TestDamageAnywhereInATableIsNamed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		sound := newFixture(t, 0)
		sound.fillTable(1000)
		testkit.Must(t, errors.Join(sound.local.Verify(t.Context()), sound.local.Close()))
		path, size := sound.firstTable()
		for offset := size - 1; offset >= 0; offset -= size / 50 {
			f := onDisk(t, sound.disk.AfterPowerCut(0, 0))
			f.flipByte(path, offset)
			f.options.Memory = 0
			e, err := local.Open(f.options)
			if err == nil {
				for _, key := range []string{"k/0", "k/500", "k/999"} {
					if _, err := engine.Get(t.Context(), e, key); err != nil && !errors.Is(err, local.ErrDamaged) {
						t.Errorf("byte %d, read: %v", offset, err)
					}
				}
				err = errors.Join(e.Verify(t.Context()), e.Close())
			}
			text := fmt.Sprint(err)
			if !strings.Contains(text, path) || !strings.Contains(text, "restore") ||
				errors.Is(err, engine.ErrUnavailable) {
				t.Errorf("byte %d of %d: %v", offset, size, err)
			}
		}
	})
}

// On the bubble's clock, work that never pauses would never let time pass.
func TestFailingCompactionsLeaveRoomForEssentialKeys(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := withEssentialKey(t, plentyOfMemory)
		f.fillTable(1000)
		testkit.Must(t, f.local.Close())
		path, _ := f.firstTable()
		f.flipByte(path, 10)
		f.open()
		var err error
		for flushes := 0; err == nil && flushes < 500; flushes++ {
			f.Put("ceiling", "1")
			testkit.Must(t, f.local.Flush())
			time.Sleep(300 * time.Millisecond)
			err = f.Update(t.Context(), enginetest.Puts("k/999", "v"))
		}
		testkit.Is(t, err, local.ErrDamaged)
		f.Put("ceiling", "2")
	})
}

func TestCompactionWaitsForRoom(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := withEssentialKey(t, plentyOfMemory)
		f.setFree(1000)
		for range 30 {
			f.Put("ceiling", "1")
			testkit.Must(t, f.local.Flush())
		}
		time.Sleep(time.Minute)
		before, _ := f.disk.List(f.options.Dir)
		f.setFree(1 << 30)
		time.Sleep(2 * time.Minute)
		if after, _ := f.disk.List(f.options.Dir); len(after) > len(before)-10 {
			t.Errorf("it had %d files without room, and %d with room", len(before), len(after))
		}
	})
}

func TestFailedSyncOfAnyFileLosesNothing(t *testing.T) {
	t.Parallel()
	for _, file := range []string{".log", ".sst", "MANIFEST"} {
		disk := testkit.NewLossyDisk()
		e := enginetest.OpenLocal(t, enginetest.LocalOptions(disk, nil))
		s := enginetest.Subject{Engine: e, T: t}
		var syncs atomic.Int32
		disk.Fails.Store(new(func(name string) bool { return strings.Contains(name, file) && syncs.Add(1)%2 == 1 }))
		s.Put("flushed", "1")
		testkit.Must(t, e.Flush())
		s.Put("logged", "2")
		testkit.Equal(t, syncs.Load() > 1, true)
		after, err := disk.AfterReboot()
		testkit.Must(t, err)
		onDisk(t, after).open().Holds("flushed=1 logged=2", "flushed", "logged")
	}
}
