package catalog_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/bloomcmd"
	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/feature/kv"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact"
	"github.com/nextid-project/nextid/internal/transact/transacttest"
)

type fixture struct {
	*transacttest.Server
	*testkit.Conn
}

// slowToLoad gives its keys only once a channel is closed.
type slowToLoad struct {
	engine.Engine
	loads chan struct{}
}

type slowSnapshot struct {
	engine.Snapshot
	loads chan struct{}
}

func (e slowToLoad) Snapshot(ctx context.Context, span engine.Range) (engine.Snapshot, error) {
	snapshot, err := e.Engine.Snapshot(ctx, span)
	return slowSnapshot{snapshot, e.loads}, err
}

func (s slowSnapshot) All(visit func(engine.Entry, error) bool) {
	<-s.loads
	s.Snapshot.All(visit)
}

// open waits for loads, unless that is nil.
func open(t *testing.T, disk *testkit.Disk, maxMemory int64, loads chan struct{}) (fixture, error) {
	return openOn(t, clock.Machine{}, disk, maxMemory, loads)
}

func openOn(
	t *testing.T, machine clock.Machine, disk *testkit.Disk, maxMemory int64, loads chan struct{},
) (fixture, error) {
	c := clock.New(machine)
	c.Resume(clock.Reading{})
	var e engine.Engine = enginetest.OpenLocal(t, enginetest.LocalOptions(disk, c))
	if loads != nil {
		e = slowToLoad{e, loads}
	}
	keys := keyspace.New(keyspace.Options{Engine: e, Clock: c, Logger: testkit.Quiet})
	s := transacttest.On(t, transact.New(transact.Options{Keys: keys}))
	options := wal.Options{FS: disk, Dir: "/filters", MaxMemory: maxMemory, Logger: testkit.Quiet}
	filters, err := bloomcmd.Open(s.Runner, catalog.Options{WAL: options, Patience: time.Second})
	if err != nil {
		return fixture{}, err
	}
	t.Cleanup(func() { testkit.Must(t, filters.Close()) })
	s.Serve(filters.Family(), filters.BitmapFamily(), kv.New(s.Runner).Family(), kv.New(s.Runner).StringFamily())
	synctest.Wait()
	return fixture{s, s.Dial()}, nil
}

func start(t *testing.T, disk *testkit.Disk, loads chan struct{}) fixture {
	f, err := open(t, disk, 1<<30, loads)
	testkit.Must(t, err)
	return f
}

func (f fixture) expectFilters(t *testing.T, want string) {
	t.Helper()
	if got := f.Info("filters"); got != want {
		t.Errorf("there are %s filters; want %s", got, want)
	}
}

func TestAFilterLivesAsLongAsAKeyRefersToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, testkit.NewDisk(), nil)
		f.Script(`
			BF.ADD a x -> :1
			BF.ADD b y -> :1
			MULTI -> +OK
			RENAME a swap -> +QUEUED
			RENAME b a -> +QUEUED
			RENAME swap b -> +QUEUED
			BF.RESERVE brief 0.01 10 -> +QUEUED
			DEL brief -> +QUEUED
			EXEC -> …
			BF.EXISTS a y -> :1
			BF.EXISTS b x -> :1
			BF.EXISTS swap x -> :0`)
		f.expectFilters(t, "2")
		f.Script("RENAME a b -> +OK\nBF.EXISTS b y -> :1\nBF.EXISTS a y -> :0\nPEXPIRE b 10 -> :1")
		f.expectFilters(t, "1")
		time.Sleep(11 * time.Millisecond)
		f.Script("BF.EXISTS b y -> :0")
		time.Sleep(time.Second)
		f.expectFilters(t, "0")
	})
}

func TestARenameIsNotShownBeforeItIsDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, testkit.NewDisk(), nil)
		f.Script("BF.ADD a x -> :1")
		release, renamer := f.HoldCommits(), f.Dial()
		renamer.Send(testkit.Request("RENAME", "a", "b"))
		synctest.Wait()
		f.Script("BF.EXISTS a x -> :1\nBF.EXISTS b x -> :0\nBF.ADD a y -> :1")
		release()
		renamer.Expect("+OK")
		f.Script("BF.EXISTS a x -> :0\nBF.EXISTS b x -> :1\nBF.EXISTS b y -> :1")
	})
}

func TestAFilterThatReplacesAnotherIsWholeAfterAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := testkit.NewDisk()
		start(t, disk, nil).Script(`
			BF.ADD live old         -> :1
			BF.RESERVE next 0.01 10 -> +OK
			BF.ADD next x           -> :1
			RENAME next live        -> +OK`)
		start(t, disk.AfterPowerCut(0, 0), nil).Script("BF.EXISTS live x -> :1")
	})
}

func TestFiltersAreServedWhileTheKeysLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := testkit.NewDisk()
		start(t, disk, nil).Script(`
			BF.ADD a x    -> :1
			BF.ADD b y    -> :1
			BF.ADD c z    -> :1
			BF.ADD dead x -> :1
			DEL dead      -> :1`)
		loads := make(chan struct{})
		f := start(t, disk.AfterPowerCut(0, 0), loads)
		f.Script("BF.EXISTS a x -> :1\nRENAME b d -> +OK\nDEL c -> :1\nBF.ADD e w -> :1\nBF.EXISTS dead x -> :0")
		close(loads)
		synctest.Wait()
		f.Script(`
			BF.EXISTS a x -> :1
			BF.EXISTS b y -> :0
			BF.EXISTS d y -> :1
			BF.EXISTS c z -> :0
			BF.EXISTS e w -> :1`)
		f.expectFilters(t, "3")
	})
}

func TestAStartWaitsForTheKeysRatherThanRestoreTooMuch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := testkit.NewDisk()
		start(t, disk, nil).Script("BF.RESERVE dead 0.01 50000 -> +OK\nDEL dead -> :1\nBF.RESERVE a 0.01 50000 -> +OK")
		loads, began := make(chan struct{}), time.Now()
		time.AfterFunc(time.Minute, func() { close(loads) })
		f, err := open(t, disk.AfterPowerCut(0, 0), 100_000, loads)
		testkit.Must(t, err)
		if time.Since(began) < time.Minute {
			t.Error("it did not wait")
		}
		f.expectFilters(t, "1")
	})
}

func TestALostFilterIsNeverSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := testkit.NewDisk()
		start(t, disk, nil).Script("BF.ADD a x -> :1")
		damaged := func() *testkit.Disk {
			copied := disk.AfterPowerCut(0, 0)
			testkit.Must(t, copied.RemoveAll("/filters"))
			return copied
		}
		_, err := open(t, damaged(), 1<<30, nil)
		if err == nil || !strings.Contains(err.Error(), "has lost the filter") {
			t.Errorf("the start gave %v", err)
		}
		loads := make(chan struct{})
		f := start(t, damaged(), loads)
		f.Script("BF.EXISTS a x -> -ERR the key names a filter…")
		close(loads)
		synctest.Wait()
		f.Script("BF.EXISTS a x -> -ERR the key names a filter…")
	})
}

func TestANameThatPassesBetweenFiltersAlwaysHasOne(t *testing.T) {
	const pairs = 300
	synctest.Test(t, func(t *testing.T) {
		f := start(t, testkit.NewDisk(), nil)
		swaps := [][]string{{"MULTI"}}
		for i := range pairs {
			f.Script(fmt.Sprintf("BF.ADD a%d x -> :1\nBF.ADD b%[1]d x -> :1", i))
			swaps = append(swaps, []string{"RENAME", fmt.Sprint("a", i), fmt.Sprint("swap", i)})
		}
		for i := range pairs { // Each a is given up long before it is taken again.
			a, b := fmt.Sprint("a", i), fmt.Sprint("b", i)
			swaps = append(swaps, []string{"RENAME", b, a}, []string{"RENAME", fmt.Sprint("swap", i), b})
		}
		var isOver atomic.Bool
		var reader sync.WaitGroup
		exists := f.OnLoop("BF.EXISTS", "a0", "x")
		reader.Go(func() {
			for ; !isOver.Load(); runtime.Gosched() {
				if reply, err := exists(); err == nil && string(reply) != ":1\r\n" {
					t.Errorf("got %q", reply)
					return
				}
			}
		})
		for range 10 {
			for _, words := range swaps {
				f.Do(words...)
			}
			f.Script("EXEC -> [+OK…")
		}
		isOver.Store(true)
		reader.Wait()
	})
}
