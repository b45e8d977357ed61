package local_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/engine/local"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestSuite(t *testing.T) {
	memories := map[string]int64{"in memory": plentyOfMemory, "with a small table": 2 << 10, "with no table": 0}
	for name, memory := range memories {
		t.Run(name, func(t *testing.T) {
			enginetest.Run(t, func(t *testing.T) engine.Engine { return newFixture(t, memory).local })
		})
	}
}

func TestClosedEngineRefuses(t *testing.T) {
	f := newFixture(t, plentyOfMemory)
	testkit.Must(t, f.local.Close())
	_, err := engine.Get(t.Context(), f, "k")
	testkit.Is(t, err, engine.ErrUnavailable)
	_, err = f.Snapshot(t.Context(), engine.Everything)
	testkit.Is(t, err, engine.ErrUnavailable)
	_, err = f.Try(engine.ReadWrite, enginetest.Puts("k", "v"))
	testkit.Is(t, err, engine.ErrUnavailable)
	f.Refuses(engine.ErrUnavailable, enginetest.Puts("k", "v"))
}

func TestCloseKeepsWhatNobodyWaitsFor(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		_, err := f.Try(engine.ReadWrite, enginetest.Puts("k", "v"))
		testkit.Must(t, err)
		testkit.Must(t, f.local.Close())
		f.afterPowerCut().Holds("k=v", "k")
	})
}

func TestStoppedWatchHearsNoMore(t *testing.T) {
	f, heard := newFixture(t, plentyOfMemory), ""
	stopKey := f.Watch(engine.Only("k"), func(key string) { heard += key + "1" })
	defer f.Watch(engine.Only("k"), func(key string) { heard += key + "2" })()
	stopRange := f.Watch(engine.Prefix("k"), func(key string) { heard += key + "3" })
	stopKey()
	stopRange()
	f.Put("k", "")
	testkit.Equal(t, heard, "123k2")
}

// The first release wrote the folder: three commits, of which the first is in a table and the others in the log.
func TestReleasedFolderOpensWhole(t *testing.T) {
	options := enginetest.LocalOptions(vfs.Default, nil)
	options.Dir, options.Create = filepath.Join(t.TempDir(), "store"), false
	testkit.Must(t, os.CopyFS(options.Dir, os.DirFS("testdata/released")))
	e := enginetest.OpenLocal(t, options)
	s := enginetest.Subject{Engine: e, T: t}
	s.Holds("in a table=1 in the log=2 replaced=2 k/\x00\xff=",
		"in a table", "in the log", "replaced", "deleted", "k/\x00\xff")
	s.Put("new", "4")

	const at = "\x00\x00\x00\x00\x00\x00\x00"
	want := map[string]string{
		"din a table": at + "\x011", "dk/\x00\xff": at + "\x01", "din the log": at + "\x022", "dreplaced": at + "\x022",
		"dnew": at + "\x044", "r": at + "\x04",
	}
	stored, err := e.Stored()
	testkit.Must(t, err)
	testkit.Equal(t, fmt.Sprintf("%q", stored), fmt.Sprintf("%q", want))
}

func TestViewAllocatesNothing(t *testing.T) {
	e, found := loaded(t, 10), 0
	get := func(tx *engine.Tx) error {
		found += len(tx.Get("k/1").Value) + len(tx.Get("absent").Value)
		return tx.CheckSize()
	}
	allocations := testing.AllocsPerRun(100, func() {
		_, err := e.Try(engine.ReadOnly, get)
		testkit.Must(t, err)
		testkit.Must(t, e.View(t.Context(), get))
	})
	testkit.Equal(t, allocations, 0)
	testkit.Equal(t, found, 2*101*len("value"))
}

func loaded(t testing.TB, keys int) *local.Engine {
	e := enginetest.Local(t, nil)
	testkit.Eventually(t, "the table is loaded", e.IsLoaded)
	enginetest.Subject{Engine: e, T: t}.Do(func(tx *engine.Tx) {
		for _, key := range numbered(keys) {
			tx.Put(key, []byte("value"))
		}
	})
	return e
}

func numbered(count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprint("k/", i)
	}
	return keys
}

func BenchmarkGet(b *testing.B) {
	e, keys, i := loaded(b, 100_000), numbered(100_000), 0
	get := func(tx *engine.Tx) error {
		tx.Get(keys[i%len(keys)])
		return nil
	}
	b.ReportAllocs()
	for ; b.Loop(); i++ {
		if _, err := e.Try(engine.ReadOnly, get); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkPut has a sync for each round of an event loop, on a disk in memory.
func BenchmarkPut(b *testing.B) {
	for _, round := range []int{1, 50, 800} {
		b.Run(fmt.Sprint("round=", round), func(b *testing.B) {
			e, keys, value, i := loaded(b, 100_000), numbered(100_000), []byte("other"), 0
			put := func(tx *engine.Tx) error {
				tx.Put(keys[i%len(keys)], value)
				return nil
			}
			b.ReportAllocs()
			for ; b.Loop(); i++ {
				commit, err := e.Try(engine.ReadWrite, put)
				if err == nil && i%round == 0 {
					err = commit.Log.Flush(commit.Position)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
