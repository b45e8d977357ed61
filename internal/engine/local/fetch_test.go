package local_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
)

// withColdKeys runs a test on an engine that has just started,
// and can read nothing from its tables until the barrier opens.
func withColdKeys(t *testing.T, memory int64, test func(*testing.T, *fixture, *barrier)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, memory)
		// The fillers keep the revision, which Open must read, out of the keys' block.
		filler := string(make([]byte, 8<<10))
		f.Put("k/changed", "old", "k/deleted", "old", "k/kept", "old", "y", filler, "z", filler)
		f.restart()
		testkit.Must(t, f.local.Close())
		reads := f.holdUp(isReadOfFirstBlock)
		defer reads.open()
		f.open()
		synctest.Wait()
		test(t, f, reads)
	})
}

func changeAndDelete(tx *engine.Tx) error {
	tx.Delete("k/deleted")
	return enginetest.Puts("k/changed", "new", "k/added", "new")(tx)
}

var coldKeys = []string{"k/added", "k/changed", "k/deleted", "k/kept"}

const afterTheChange = "k/added=new k/changed=new k/kept=old"

func TestWritesOvertakeTheLoad(t *testing.T) {
	withColdKeys(t, plentyOfMemory, func(t *testing.T, f *fixture, reads *barrier) {
		testkit.Equal(t, f.local.IsLoaded(), false)
		_, err := f.Try(engine.ReadOnly, refuseIfTaken("k/kept"))
		testkit.Is(t, err, engine.ErrWouldBlock)
		f.Refuses(nil, changeAndDelete)

		reads.open()
		synctest.Wait()
		testkit.Equal(t, f.local.IsLoaded(), true)
		f.Holds(afterTheChange, coldKeys...)
		_, err = f.Try(engine.ReadOnly, refuseIfTaken("never written"))
		testkit.Must(t, err)
	})
}

// The reads are of the store as it was before the change, and end after it.
func TestColdReadsHoldUpNobodyAndBringNothingBack(t *testing.T) {
	for _, memory := range []int64{plentyOfMemory, 4 << 10} {
		withColdKeys(t, memory, func(t *testing.T, f *fixture, reads *barrier) {
			var got []engine.Entry
			var scanned string
			get := f.start(func(tx *engine.Tx) error {
				got = []engine.Entry{tx.Get("k/changed"), tx.Get("k/deleted"), tx.Get("k/kept")}
				return nil
			})
			scan := f.start(func(tx *engine.Tx) error {
				scanned = enginetest.Show(tx.Scan(engine.Prefix("k/"), 9))
				return nil
			})
			f.Refuses(nil, changeAndDelete)
			f.Holds("k/changed=new", "k/changed", "k/deleted")
			f.Put("crowd", string(make([]byte, 8<<10))) // It empties a small table.
			f.isWaiting(get, scan)

			reads.open()
			testkit.Must(t, <-get)
			testkit.Must(t, <-scan)
			testkit.Equal(t, enginetest.Show(got), "k/changed=new k/deleted= k/kept=old")
			testkit.Equal(t, scanned, afterTheChange)
			synctest.Wait()
			f.Holds(afterTheChange, coldKeys...)
		})
	}
}

func TestUnreadableKeyIsNotTakenForAbsent(t *testing.T) {
	withColdKeys(t, plentyOfMemory, func(_ *testing.T, f *fixture, reads *barrier) {
		reads.fails.Store(true)
		reads.open()
		synctest.Wait()
		f.Refuses(engine.ErrUnavailable, refuseIfTaken("k/kept"))
		f.Refuses(engine.ErrUnavailable, func(tx *engine.Tx) error {
			tx.Create("k/kept", nil)
			return nil
		})
		reads.fails.Store(false)
		f.Refuses(errTaken, refuseIfTaken("k/kept"))
	})
}

func TestFavoredKeysStayInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 64<<10)
		f.options.Favored = engine.Prefix("z/")
		f.Put("z/1", "")
		fill := func(tx *engine.Tx) {
			for _, key := range numbered(2000) {
				tx.Put(key, make([]byte, 100))
			}
		}
		f.Do(fill)
		f.restart()
		synctest.Wait()
		f.Do(fill)
		_, err := f.Try(engine.ReadOnly, refuseIfTaken("z/1"))
		testkit.Is(t, err, errTaken)
	})
}

func TestCountersSurviveEvictionAndLoads(t *testing.T) {
	const workers, rounds, memory = 4, 150, 16 << 10
	f, keys := newFixture(t, memory), numbered(400)
	var want [400]atomic.Int64
	for life := range uint64(3) {
		var group sync.WaitGroup
		for worker := range uint64(workers) {
			random := rand.New(rand.NewPCG(life, worker))
			group.Go(func() {
				for range rounds {
					chosen := random.Perm(len(keys))[:3]
					err := f.Update(t.Context(), func(tx *engine.Tx) error {
						for _, i := range chosen {
							enginetest.Add(tx, keys[i], 1)
						}
						return nil
					})
					if err != nil {
						t.Error(err)
					}
					for _, i := range chosen {
						want[i].Add(1)
					}
				}
			})
		}
		group.Wait()
		if used := f.local.Memory(); used == 0 || used > memory {
			t.Errorf("the table takes %d bytes", used)
		}
		f.restart()
	}
	for i, key := range keys {
		testkit.Equal(t, string(f.Get(key).Value), strings.TrimPrefix(fmt.Sprint(want[i].Load()), "0"))
	}
}
