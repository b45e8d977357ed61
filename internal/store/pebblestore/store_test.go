package pebblestore

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/store/storetest"
	"github.com/nextid-project/nextid/internal/testkit"
)

func open(t *testing.T, disk *testkit.Disk, create bool, timeout time.Duration) *Store {
	t.Helper()
	s, err := Open(Options{FS: disk, Dir: "store", Create: create, Timeout: timeout, Logger: testkit.Quiet})
	testkit.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func put(t *testing.T, s *Store, key, value string) error {
	_, err := s.Commit(t.Context(), storetest.Puts(key, value))
	return err
}

func get(t *testing.T, s *Store, key string) string {
	t.Helper()
	entry, err := store.GetOne(t.Context(), s, key)
	testkit.Must(t, err)
	return string(entry.Value)
}

func TestSuite(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, testkit.NewDisk(), true, testkit.Patience) })
}

func TestPowerCutLosesNothingAcknowledged(t *testing.T) {
	disk := testkit.NewDisk()
	s := open(t, disk, true, testkit.Patience)
	var acknowledged [4]atomic.Int64
	var stop atomic.Bool
	var writers sync.WaitGroup
	for w := range acknowledged {
		writers.Go(func() {
			for n := int64(1); !stop.Load(); n++ {
				if err := put(t, s, strconv.Itoa(w), strconv.FormatInt(n, 10)+strings.Repeat(" ", 3000)); err != nil {
					t.Error(err)
					return
				}
				acknowledged[w].Store(n)
			}
		})
	}
	defer writers.Wait()
	defer stop.Store(true)

	for cut := range 20 {
		w := cut % len(acknowledged)
		testkit.Eventually(t, "more is written", func() bool { return acknowledged[w].Load() > int64(20*cut) })
		floor := acknowledged[w].Load()
		survivor := open(t, disk.AfterPowerCut(cut%3*40, uint64(cut)), false, testkit.Patience)
		if n, _ := strconv.ParseInt(strings.TrimSpace(get(t, survivor, strconv.Itoa(w))), 10, 64); n < floor {
			t.Fatalf("write %d was acknowledged, and the store came back with %d", floor, n)
		}
		testkit.Must(t, survivor.Close())
	}
}

func TestUnsyncedWriteIsNotShown(t *testing.T) {
	disk := testkit.NewDisk()
	s := open(t, disk, true, testkit.Patience)
	syncing, proceed := make(chan struct{}), make(chan struct{})
	disk.BeforeSync.Store(new(func(string) {
		disk.BeforeSync.Store(nil)
		close(syncing)
		<-proceed
	}))
	committed := make(chan error)
	go func() { committed <- put(t, s, "k", "new") }()
	<-syncing
	testkit.Eventually(t, "Pebble shows the write", func() bool {
		isShown := false
		return lookUp(s.db, dataKey("k"), func([]byte) { isShown = true }) == nil && isShown
	})
	if value := get(t, s, "k"); value != "" {
		t.Errorf("read %q before it was durable", value)
	}
	close(proceed)
	testkit.Must(t, <-committed)
	if value := get(t, s, "k"); value != "new" {
		t.Errorf("read %q after it was acknowledged", value)
	}
}

func TestFailingDiskIsOutlasted(t *testing.T) {
	for cause, fault := range map[error]func(*testkit.Disk) *atomic.Bool{
		syscall.ENOSPC: func(d *testkit.Disk) *atomic.Bool { return &d.Full },
		syscall.EIO:    func(d *testkit.Disk) *atomic.Bool { return &d.SyncsFail },
	} {
		t.Run(cause.Error(), func(t *testing.T) {
			disk := testkit.NewDisk()
			s := open(t, disk, true, 300*time.Millisecond)
			testkit.Must(t, put(t, s, "before", "1"))

			fault(disk).Store(true)
			if err := put(t, s, "in flight", "1"); !errors.Is(err, store.ErrUncertain) || !errors.Is(err, cause) {
				t.Errorf("the commit in flight: %v", err)
			}
			if err := put(t, s, "refused", "1"); !errors.Is(err, store.ErrUnavailable) || !errors.Is(err, cause) {
				t.Errorf("a later commit: %v", err)
			}
			if get(t, s, "before") != "1" {
				t.Error("reads stopped")
			}

			fault(disk).Store(false)
			testkit.Eventually(t, "the store recovers", func() bool { return put(t, s, "after", "1") == nil })
			survivor := open(t, disk.AfterPowerCut(0, 0), false, testkit.Patience)
			for key, want := range map[string]string{"before": "1", "in flight": "1", "refused": "", "after": "1"} {
				if got := get(t, survivor, key); got != want {
					t.Errorf("after a power cut, %q is %q", key, got)
				}
			}
		})
	}
}

func TestClosedStoreRefuses(t *testing.T) {
	s := open(t, testkit.NewDisk(), true, testkit.Patience)
	testkit.Must(t, s.Close())
	_, err := s.Get(t.Context(), "k")
	if commitErr := put(t, s, "k", "v"); !errors.Is(err, store.ErrUnavailable) || !errors.Is(commitErr, store.ErrUnavailable) {
		t.Fatalf("got %v and %v", err, commitErr)
	}
}
