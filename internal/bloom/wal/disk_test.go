package wal

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/diskspace"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestLogThatIsShorterThanWasSyncedIsDamaged(t *testing.T) {
	t.Parallel()
	disk := testkit.NewDisk()
	w := open(t, disk)
	s := newSubject(t, w)
	testkit.Must(t, errors.Join(s.add(50), w.log.Sync()))
	betweenFrames := w.log.durable
	testkit.Must(t, errors.Join(s.add(50), w.Close()))
	const log, marker = "/filters/000001.log", "/filters/000001.latest"
	for name, damage := range map[string]struct {
		path   string
		change func([]byte) []byte
	}{
		"cut between frames": {log, func(data []byte) []byte { return data[:betweenFrames] }},
		"cut in a frame":     {log, func(data []byte) []byte { return data[:betweenFrames+5] }},
		"zeros to its end":   {log, func(data []byte) []byte { clear(data[betweenFrames:]); return data }},
		"a bad marker":       {marker, func([]byte) []byte { return []byte("twelve bytes") }},
	} {
		copied := disk.AfterPowerCut(0, 0)
		rewrite(t, copied, damage.path, damage.change)
		checked := Check(Options{FS: copied, Dir: "/filters", Logger: testkit.Quiet})
		_, opened := tryOpen(copied, s.ID)
		for _, err := range []error{checked, opened} {
			if !strings.Contains(fmt.Sprint(err), damage.path+" is damaged") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	rewrite(t, disk, marker, func([]byte) []byte { return []byte{} }) // as the first release left it
	s.survives(disk, s.added)
}

func TestStartRewritesWhatAFailedSyncDropped(t *testing.T) {
	t.Parallel()
	disk := testkit.NewLossyDisk()
	start := func(live ...ID) *WAL {
		w, err := Open(Options{FS: disk, Dir: "/filters", MaxMemory: 1 << 30, Logger: testkit.Quiet}, Only(live...))
		testkit.Must(t, err)
		w.stop()
		w.workers.Wait()
		return w
	}
	w := start()
	s := newSubject(t, w)
	for _, recovers := range []func() error{
		func() error { return w.log.Sync() },
		func() error { return start(s.ID).Close() }, // as after kill -9
	} {
		testkit.Must(t, s.add(50))
		disk.Fails.Store(new(func(string) bool { return true }))
		testkit.Equal(t, w.log.Sync() != nil, true)
		disk.Fails.Store(nil)
		testkit.Must(t, recovers())
		after, err := disk.AfterReboot()
		testkit.Must(t, err)
		s.survives(after, s.added)
	}
}

func TestFiltersLeaveTheReserve(t *testing.T) {
	t.Parallel()
	disk := testkit.NewDisk()
	w := open(t, disk)
	setFree := func(bytes uint64) {
		disk.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: bytes, TotalBytes: 1 << 40})
		w.log.space.Measure()
	}
	design, _ := bloom.NewDesign(2_000_000, 0.01, 2)
	f, err := w.Create(design, false)
	testkit.Must(t, err)
	setFree(diskspace.Reserve/2 + 1<<20)
	testkit.Is(t, w.log.Refusal(), diskspace.ErrLow)
	testkit.Must(t, w.Snapshot(t.Context())) // An empty filter takes no room, however large.

	for n := range 1000 {
		_, err := f.Add(f.At(time.Time{}, nil), item(f, n))
		testkit.Must(t, err)
	}
	testkit.Must(t, w.log.Sync())
	disk.BeforeSync.Store(new(func(name string) { t.Errorf("%s was written without room for the snapshot", name) }))
	testkit.Is(t, w.Snapshot(t.Context()), diskspace.ErrLow)

	setFree(1 << 30)
	disk.BeforeSync.Store(new(func(string) { setFree(1 << 20) })) // Another program fills the disk meanwhile.
	testkit.Is(t, w.Snapshot(t.Context()), diskspace.ErrLow)
	disk.BeforeSync.Store(nil)

	setFree(1 << 30)
	testkit.Must(t, errors.Join(w.log.Refusal(), w.Snapshot(t.Context())))
}
