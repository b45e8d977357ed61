package local_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/engine/local"
	"github.com/nextid-project/nextid/internal/testkit"
)

var errTaken = errors.New("the key is taken")

// refuseIfTaken has an outcome that rests on a key, and writes nothing.
func refuseIfTaken(key string) engine.Func {
	return func(tx *engine.Tx) error {
		if tx.Get(key).Exists() {
			return errTaken
		}
		return nil
	}
}

func TestUnsyncedWriteIsNotShown(t *testing.T) {
	for _, memory := range []int64{plentyOfMemory, 0} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, memory)
			f.Put("k/deleted", "old")
			var heard atomic.Int64
			defer f.Watch(engine.Only("k/new"), func(key string) { heard.Add(int64(len(key))) })()
			syncs := f.holdUp(isLogSync)
			defer syncs.open()
			write := f.start(func(tx *engine.Tx) error {
				tx.Scan(engine.Prefix("k/"), 9) // The pages then have the writes too.
				tx.Delete("k/deleted")
				tx.OnCommit(func() { heard.Add(100) })
				return enginetest.Puts("k/new", "1")(tx)
			})
			testkit.Equal(t, f.local.PebbleShows("k/new"), true)
			f.isWaiting(write)
			f.Holds("k/deleted=old", "k/deleted", "k/new")
			f.scans("k/", "k/deleted=old")
			testkit.Equal(t, enginetest.Show(f.All(engine.Everything)), "k/deleted=old")
			testkit.Equal(t, heard.Load(), 0)

			syncs.open()
			testkit.Must(t, <-write)
			testkit.Equal(t, heard.Load(), 105)
			f.Holds("k/new=1", "k/deleted", "k/new")
			f.scans("k/", "k/new=1")
		})
	}
}

func TestOutcomesWaitForWhatTheyRestOn(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		syncs := f.holdUp(isLogSync)
		defer syncs.open()
		first := f.start(enginetest.Puts("a", "1"))
		refusedByFirst := f.start(refuseIfTaken("a"))
		second := f.start(enginetest.Puts("b", "1"))
		third := f.start(enginetest.Puts("c", "1"))
		refusedBySecond := f.start(refuseIfTaken("b"))
		commit, err := f.Try(engine.ReadWrite, refuseIfTaken("c"))
		testkit.Is(t, err, errTaken)
		f.isWaiting(first, refusedByFirst, second, third, refusedBySecond)

		syncs.passOne()
		testkit.Must(t, <-first)
		testkit.Is(t, <-refusedByFirst, errTaken)
		f.isWaiting(second, third, refusedBySecond)
		testkit.Equal(t, commit.Log.IsQuick(commit.Position), false)
		f.Holds("a=1", "a", "b", "c")

		syncs.passOne() // The rest share it.
		testkit.Must(t, errors.Join(<-second, <-third, commit.Log.Flush(commit.Position)))
		testkit.Is(t, <-refusedBySecond, errTaken)
	})
}

func TestExclusiveStartsOnceEarlierUpdatesHaveEnded(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		syncs := f.holdUp(isLogSync)
		defer syncs.open()
		f.start(enginetest.Puts("a", "1"))
		var hasRun atomic.Bool
		exclusive := f.start(func(tx *engine.Tx) error {
			hasRun.Store(tx.Exclusive() == nil)
			return nil
		})
		testkit.Equal(t, hasRun.Load(), false)
		syncs.open()
		testkit.Must(t, <-exclusive)
		testkit.Equal(t, hasRun.Load(), true)
	})
}

func TestFullBatchMakesUpdatesWait(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		syncs := f.holdUp(isLogSync)
		defer syncs.open()
		f.start(enginetest.Puts("syncing", ""))
		f.start(enginetest.Puts("open", string(make([]byte, local.LargestBatch))))
		_, err := f.Try(engine.ReadWrite, enginetest.Puts("tried", ""))
		testkit.Is(t, err, engine.ErrWouldBlock)
		var hasRun atomic.Bool
		waiting := f.start(func(*engine.Tx) error {
			hasRun.Store(true)
			return nil
		})
		testkit.Equal(t, hasRun.Load(), false)
		syncs.open()
		testkit.Must(t, <-waiting)
	})
}

func TestFailingLogKeepsTheBatchBack(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var works atomic.Bool
		log := &enginetest.Log{Sync: func() error { return map[bool]error{false: syscall.EIO}[works.Load()] }}
		f.Refuses(engine.ErrUncertain, func(tx *engine.Tx) error {
			tx.SyncFirst(log)
			return enginetest.Puts("k", "1")(tx)
		})
		testkit.Equal(t, f.local.PebbleShows("k"), false)
		works.Store(true)
		time.Sleep(time.Second)
		f.Holds("k=1", "k")
	})
}

func TestCallerWhoLeavesDuringTheCommitIsUncertain(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		syncs := f.holdUp(isLogSync)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := f.Update(ctx, enginetest.Puts("k", "1"))
		syncs.open()
		testkit.Is(t, err, engine.ErrUncertain)
	})
}

func TestFailingDiskIsOutlasted(t *testing.T) {
	for cause, fault := range map[error]func(*testkit.Disk) *atomic.Bool{
		syscall.ENOSPC: func(d *testkit.Disk) *atomic.Bool { return &d.Full },
		syscall.EIO:    func(d *testkit.Disk) *atomic.Bool { return &d.SyncsFail },
	} {
		// The large write needs a new log and a flush. With no table, every read needs Pebble.
		for _, c := range []struct{ size, memory int64 }{{0, plentyOfMemory}, {0, 0}, {3 << 20, 0}} {
			t.Run(fmt.Sprint(cause, c), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := newFixture(t, c.memory)
					f.Put("k/before", "1")
					f.options.Timeout = 2 * time.Second // Pebble repeats a failed flush for all that time.
					f.restart()
					fault(f.disk).Store(true)
					defer fault(f.disk).Store(false)
					padding := string(make([]byte, c.size))
					err := f.Update(t.Context(), enginetest.Puts("in flight", "1", "padding", padding))
					testkit.Is(t, err, engine.ErrUncertain)
					testkit.Is(t, err, cause)
					checkStalled(f, cause)

					fault(f.disk).Store(false)
					time.Sleep(time.Second)
					f.Put("after", "1")
					for _, each := range []*fixture{f, f.afterPowerCut()} {
						each.Holds("k/before=1 in flight=1 after=1", "k/before", "in flight", "refused", "after")
					}
				})
			})
		}
	}
}

// checkStalled wants every read of durable state to work, in every mode, and all else to be refused at once.
func checkStalled(f *fixture, cause error) {
	began := time.Now()
	f.Holds("k/before=1", "k/before", "in flight")
	f.scans("k/", "k/before=1")
	testkit.Equal(f.T, enginetest.Show(f.All(engine.Everything)), "k/before=1")
	for _, need := range []func(*engine.Tx) error{(*engine.Tx).Writable, (*engine.Tx).Exclusive} {
		in := func(fn engine.Func) engine.Func {
			return func(tx *engine.Tx) error { return errors.Join(need(tx), fn(tx)) }
		}
		scan := func(prefix string) engine.Func {
			return in(func(tx *engine.Tx) error {
				return map[int]error{1: errTaken}[len(tx.Scan(engine.Prefix(prefix), 9))]
			})
		}
		f.Refuses(errTaken, in(refuseIfTaken("k/before")))
		f.Refuses(errTaken, scan("k/"))
		f.Refuses(engine.ErrUnavailable, in(refuseIfTaken("in flight")))
		f.Refuses(engine.ErrUnavailable, scan("in"))
		f.Refuses(engine.ErrUnavailable, in(enginetest.Puts("refused", "1")))
		f.Refuses(cause, in(enginetest.Puts("refused", "1")))
	}
	testkit.Equal(f.T, time.Since(began), 0)
}

func TestViewThatWaitsAsTheDiskStalls(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		syncs := f.holdUp(isLogSync)
		defer syncs.open()
		write := f.start(enginetest.Puts("k", "1"))
		var commits atomic.Int64
		hooked := testkit.Background(func() error {
			return f.View(t.Context(), func(tx *engine.Tx) error {
				tx.OnCommit(func() { commits.Add(1) })
				return tx.Writable()
			})
		})
		testkit.Must(t, f.View(t.Context(), (*engine.Tx).Writable))
		testkit.Is(t, <-write, engine.ErrUncertain)
		testkit.Is(t, <-hooked, engine.ErrUncertain)
		syncs.open()
		synctest.Wait()
		testkit.Equal(t, commits.Load(), 1)
	})
}

func TestCloseGivesUpOnAFailingDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := enginetest.LocalOptions(testkit.NewDisk(), nil)
		e, err := local.Open(options)
		testkit.Must(t, err)
		disk := options.FS.(*testkit.Disk)
		disk.Full.Store(true)
		write := testkit.Background(func() error { return engine.Save(t.Context(), e, "k", 1) })
		synctest.Wait()
		err = e.Close()
		disk.Full.Store(false)
		time.Sleep(time.Second)
		testkit.Is(t, err, syscall.ENOSPC)
		testkit.Is(t, <-write, engine.ErrUncertain)
	})
}

func TestAnUrgentUpdateDoesNotWaitForAnExclusiveOne(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		goOn := make(chan struct{})
		exclusive := f.start(func(tx *engine.Tx) error {
			if err := tx.Exclusive(); err != nil {
				return err
			}
			<-goOn
			tx.Put("long", []byte("1"))
			return nil
		})
		testkit.Must(t, f.local.Urgent().Update(t.Context(), enginetest.Puts("ceiling", "1")))
		f.afterPowerCut().Holds("ceiling=1", "ceiling", "long")
		close(goOn)
		testkit.Must(t, <-exclusive)
	})
}

func TestAKeyIsStableUnlessAnUpdateMayPutIt(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		isStable := func(key string) (is bool) {
			testkit.Must(t, f.View(t.Context(), func(tx *engine.Tx) error { is = tx.IsStable(key); return nil }))
			return is
		}
		syncs := f.holdUp(isLogSync)
		syncing := f.start(func(tx *engine.Tx) error { tx.Put("syncing", nil); tx.Delete("deleted"); return nil })
		open := f.start(enginetest.Puts("open", ""))
		got := [4]bool{isStable("syncing"), isStable("open"), isStable("deleted"), isStable("other")}
		testkit.Equal(t, got, [4]bool{false, false, true, true})
		syncs.open()
		testkit.Must(t, errors.Join(<-syncing, <-open))
		f.Do(func(tx *engine.Tx) {
			if tx.Exclusive() == nil {
				testkit.Equal(t, isStable("other"), false)
			}
		})
		testkit.Equal(t, isStable("open"), true)
	})
}
