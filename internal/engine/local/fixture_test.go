package local_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/engine/local"
	"github.com/nextid-project/nextid/internal/testkit"
)

// A fixture is an engine on a disk whose operations a test can see, and hold up.
type fixture struct {
	enginetest.Subject
	local   *local.Engine
	options local.Options
	disk    *testkit.Disk
	before  atomic.Pointer[func(errorfs.Op) error]
}

const plentyOfMemory = 64 << 20

func newFixture(t testing.TB, memory int64) *fixture {
	f := onDisk(t, testkit.NewDisk())
	f.options.Create, f.options.Memory = true, memory
	return f.open()
}

// onDisk is for a store that exists, and does not open it yet.
func onDisk(t testing.TB, disk *testkit.Disk) *fixture {
	f := &fixture{Subject: enginetest.Subject{T: t}, disk: disk}
	f.options = enginetest.LocalOptions(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if before := f.before.Load(); before != nil {
			return (*before)(op)
		}
		return nil
	})), nil)
	f.options.Create = false
	return f
}

func (f *fixture) open() *fixture {
	f.T.Helper()
	f.local = enginetest.OpenLocal(f.T, f.options)
	f.Engine, f.options.Create = f.local, false
	return f
}

// restart also moves the log into Pebble's tables.
func (f *fixture) restart() {
	f.T.Helper()
	testkit.Must(f.T, f.local.Close())
	f.open()
}

func (f *fixture) afterPowerCut() *fixture { return onDisk(f.T, f.disk.AfterPowerCut(0, 0)).open() }

// inBubble runs a test on a fake clock, with an engine that has loaded its table.
func inBubble(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, plentyOfMemory)
		synctest.Wait()
		test(t, f)
	})
}

// A barrier holds up some of the disk's operations.
type barrier struct {
	passes chan struct{}
	open   func()
	fails  atomic.Bool // the operations that pass
}

func (f *fixture) holdUp(isHeld func(errorfs.Op) bool) *barrier {
	b := &barrier{passes: make(chan struct{})}
	b.open = sync.OnceFunc(func() { close(b.passes) })
	f.before.Store(new(func(op errorfs.Op) error {
		if !isHeld(op) {
			return nil
		}
		<-b.passes
		if b.fails.Load() {
			return syscall.EIO
		}
		return nil
	}))
	return b
}

// passOne returns once all that follows from that operation has happened.
func (b *barrier) passOne() {
	b.passes <- struct{}{}
	synctest.Wait()
}

func isLogSync(op errorfs.Op) bool {
	return (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) && strings.HasSuffix(op.Path, ".log")
}

func isReadOfFirstBlock(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileReadAt && op.Offset == 0 && strings.HasSuffix(op.Path, ".sst")
}

// start returns once an update has ended, or waits for something.
func (f *fixture) start(fn engine.Func) <-chan error {
	defer synctest.Wait()
	return testkit.Background(func() error { return f.Update(f.T.Context(), fn) })
}

func (f *fixture) isWaiting(outcomes ...<-chan error) {
	f.T.Helper()
	for i, outcome := range outcomes {
		if len(outcome) > 0 {
			f.T.Fatalf("number %d was answered already, with %v", i, <-outcome)
		}
	}
}

// scans checks what a View finds in a range.
func (f *fixture) scans(prefix, want string) {
	f.T.Helper()
	var got string
	testkit.Must(f.T, f.View(f.T.Context(), func(tx *engine.Tx) error {
		got = enginetest.Show(tx.Scan(engine.Prefix(prefix), 100))
		return nil
	}))
	testkit.Equal(f.T, got, want)
}
