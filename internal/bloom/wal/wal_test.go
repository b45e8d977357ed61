package wal

import (
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/testkit"
)

func tryOpen(disk *testkit.Disk, live ...ID) (*WAL, error) {
	w, err := Open(Options{FS: disk, Dir: "/filters", MaxMemory: 1 << 30, Logger: testkit.Quiet}, Only(live...))
	if err != nil {
		return nil, err
	}
	w.stop() // The tests decide when to sync.
	w.workers.Wait()
	if len(w.filters) != len(live) {
		return nil, errors.New("a filter is missing")
	}
	return w, nil
}

func open(t *testing.T, disk *testkit.Disk, live ...ID) *WAL {
	t.Helper()
	w, err := tryOpen(disk, live...)
	testkit.Must(t, err)
	return w
}

// A subject is a filter that is given the items 0, 1, 2 and so on.
type subject struct {
	sync.Mutex
	*Filter
	t     *testing.T
	added int
}

func newSubject(t *testing.T, w *WAL) *subject {
	design, _ := bloom.NewDesign(10, 1e-12, 2)
	f, err := w.Create(design, false)
	testkit.Must(t, errors.Join(err, w.log.Persist()))
	return &subject{Filter: f, t: t}
}

func item(f *Filter, n int) bloom.Hash { return f.Hash([]byte{byte(n), byte(n >> 8), byte(n >> 16)}) }

// add writes each item in a frame of its own.
func (s *subject) add(count int) (err error) {
	for end := s.added + count; s.added < end && err == nil; s.added++ {
		if s.Room() == 0 {
			design, _ := s.Design().Grown()
			testkit.Must(s.t, s.Extend(s, design))
		}
		_, err = s.Add(s.At(time.Time{}, nil), item(s.Filter, s.added))
		err = errors.Join(err, s.wal.log.Flush(s.Position()))
	}
	return err
}

// survives checks that a disk has the first items, with each layer's count right.
func (s *subject) survives(disk *testkit.Disk, atLeast int) {
	s.t.Helper()
	f := open(s.t, disk, s.ID).filters[s.ID]
	design := f.Design()
	_, items := design.Counts()
	for n := range max(atLeast, int(items)) {
		if !f.Has(item(f, n)) || int(items) < atLeast {
			s.t.Fatalf("item %d is lost; %d were safe, and it counts %d", n, atLeast, items)
		}
	}
	for _, shape := range design.Layers[:len(design.Layers)-1] {
		if shape.Items != shape.Capacity {
			s.t.Fatalf("the layers are %+v", design.Layers)
		}
	}
}

func TestPowerCutAtEverySync(t *testing.T) {
	type cut struct {
		disk *testkit.Disk
		safe int
	}
	disk := testkit.NewDisk()
	w := open(t, disk)
	s := newSubject(t, w)
	var cuts []cut
	synced := 0
	disk.BeforeSync.Store(new(func(string) {
		for _, keep := range []int{0, 50, 50} {
			cuts = append(cuts, cut{disk.AfterPowerCut(keep, uint64(len(cuts))), synced})
		}
		cuts = append(cuts, cut{disk.AfterPowerCut(100, 0), s.added}) // as after kill -9
	}))
	for round := range 9 {
		testkit.Must(t, s.add(400))
		switch round % 3 {
		case 0:
			testkit.Must(t, w.log.Sync())
		case 1:
			testkit.Must(t, w.Snapshot(t.Context()))
		case 2:
			w = open(t, disk, s.ID)
			s.Filter = w.filters[s.ID]
		}
		synced = s.added
	}
	disk.BeforeSync.Store(nil)
	for _, c := range cuts {
		s.survives(c.disk, c.safe)
		// A start must leave what it found, torn tail and all, fit for the next.
		s.survives(c.disk.AfterPowerCut(0, 0), c.safe)
	}
	t.Logf("%d cuts", len(cuts))
}

func TestSnapshotsWhileAdding(t *testing.T) {
	disk := testkit.NewDisk()
	w := open(t, disk)
	s := newSubject(t, w)
	done := make(chan error)
	go func() { done <- s.add(30_000) }()
	for running := true; running; {
		select {
		case err := <-done:
			testkit.Must(t, err)
			running = false
		default:
			testkit.Must(t, w.Snapshot(t.Context()))
		}
	}
	s.survives(disk.AfterPowerCut(100, 0), s.added)
	if names, _ := disk.List("/filters"); len(names) != 3 {
		t.Errorf("the folder has %q", names)
	}
}

func TestFailingDisk(t *testing.T) {
	disk := testkit.NewDisk()
	w := open(t, disk)
	s := newSubject(t, w)
	testkit.Must(t, s.add(20))
	disk.Full.Store(true)
	if err := s.add(1); err == nil || w.log.Refusal() == nil || w.Snapshot(t.Context()) == nil {
		t.Fatalf("a full disk went unnoticed: %v", err)
	}
	s.survives(disk.AfterPowerCut(100, 0), 20)
	disk.Full.Store(false)

	disk.SyncsFail.Store(true)
	if w.log.Sync() == nil {
		t.Fatal("a failed sync went unnoticed")
	}
	disk.SyncsFail.Store(false)
	testkit.Must(t, errors.Join(w.log.Sync(), w.log.Refusal()))
	s.survives(disk.AfterPowerCut(0, 0), 21)
}

func rewrite(t *testing.T, disk *testkit.Disk, path string, change func([]byte) []byte) {
	file, err := disk.Open(path)
	testkit.Must(t, err)
	data, err := io.ReadAll(file)
	testkit.Must(t, errors.Join(err, file.Close(), disk.Remove(path)))
	data = change(data)
	if data != nil {
		file, err = disk.Create(path, vfs.WriteCategoryUnspecified)
		testkit.Must(t, err)
		_, err = file.Write(data)
		testkit.Must(t, errors.Join(err, file.Close()))
	}
}

func TestDamageStopsTheStartAndATornTailDoesNot(t *testing.T) {
	disk := testkit.NewDisk()
	w := open(t, disk)
	s := newSubject(t, w)
	testkit.Must(t, errors.Join(s.add(100), w.Snapshot(t.Context()), s.add(100)))
	w = open(t, disk, s.ID)
	s.Filter = w.filters[s.ID]
	testkit.Must(t, errors.Join(s.add(50), w.log.Sync(), s.add(50)))
	const snapshot, older, latest = "/filters/000002.snapshot", "/filters/000002.log", "/filters/000003.log"

	flip := func(at int) func([]byte) []byte {
		return func(data []byte) []byte {
			data[(at+len(data))%len(data)] ^= 0x10
			return data
		}
	}
	cut := func(data []byte) []byte { return data[:len(data)-3] }
	remove := func([]byte) []byte { return nil }
	holeWhereSynced := func(data []byte) []byte { return slices.Replace(data, 512, 1024, make([]byte, 512)...) }
	strayBytes := func(data []byte) []byte { return append(data, "a few stray bytes, and some more"...) }
	for path, damages := range map[string][]func([]byte) []byte{
		snapshot: {flip(0), flip(100), flip(-1), cut},
		older:    {flip(0), flip(1000), flip(-1), cut, remove},
		latest:   {flip(0), flip(22), flip(1000), flip(-200), remove, holeWhereSynced},
	} {
		for i, damage := range damages {
			copied := disk.AfterPowerCut(100, 0)
			rewrite(t, copied, path, damage)
			if _, err := tryOpen(copied, s.ID); err == nil || !strings.Contains(err.Error(), path) {
				t.Errorf("%s, damage %d: %v", path, i, err)
			}
		}
	}
	for _, tear := range []func([]byte) []byte{flip(-1), cut, strayBytes} {
		copied := disk.AfterPowerCut(100, 0)
		rewrite(t, copied, latest, tear)
		s.survives(copied, s.added-1)
	}

	testkit.Must(t, w.Close())
	copied := disk.AfterPowerCut(0, 0)
	rewrite(t, copied, latest, flip(-30))
	if _, err := tryOpen(copied, s.ID); err == nil {
		t.Error("after a clean stop, damage to the last add passed for a torn tail")
	}

	copied = disk.AfterPowerCut(100, 0)
	rewrite(t, copied, snapshot, remove)
	_, withoutSnapshot := tryOpen(copied, s.ID)
	if _, withoutFolder := tryOpen(testkit.NewDisk(), s.ID); withoutSnapshot == nil || withoutFolder == nil {
		t.Errorf("it started without its snapshot (%v) or its folder (%v)", withoutSnapshot, withoutFolder)
	}
}
