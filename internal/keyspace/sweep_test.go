package keyspace

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestSweeperRemovesOnlyWhatHasExpired(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		f.store.Put(KeyOf("loaded"), string(Record{Kind: String, Deadline: f.in(time.Second)}.Encode()))
		f.start()
		for _, name := range []string{"due", "extended", "persisted", "replaced elsewhere"} {
			f.put(name, Record{Deadline: f.in(time.Second)})
		}
		f.do(func(tx *Tx) {
			tx.SetDeadline([]byte("extended"), f.in(time.Minute))
			tx.SetDeadline([]byte("persisted"), Never)
		})
		f.store.Put(KeyOf("replaced elsewhere"), string(Record{Kind: String, Deadline: f.in(time.Minute)}.Encode()))
		pass(time.Second)
		f.hasSize(5, 4)
		pass(2 * shortestRest)
		f.hasSize(3, 2)
		testkit.Equal(t, f.isStored("due") || f.isStored("loaded"), false)
		pass(time.Minute)
		f.hasSize(1, 0)
		testkit.Equal(t, f.isStored("persisted"), true)
		testkit.Equal(t, f.Expired(), 4)
	})
}

func TestDeadlinesThatDoNotFitAskForARecount(t *testing.T) {
	var d deadlines
	d.init()
	for at := range Time(mostDeadlines) {
		d.replace("k", Never, 10+at)
	}
	const first = 10 + mostDeadlines - 1 // to be left out
	d.replace("late", Never, first+5)
	d.replace("later", Never, first+9)
	d.replace("early", Never, 1)
	testkit.Equal(t, d.tree.Len(), mostDeadlines)
	testkit.Equal(t, fmt.Sprint(d.takeDue(10, 5)), "[early]")
	testkit.Equal(t, len(d.takeDue(forever, 2*mostDeadlines)), mostDeadlines-1)
	testkit.Equal(t, d.next(), first)
	areDue := [3]bool{d.takeRecount(first), d.takeRecount(first + 1), d.takeRecount(first + 1)}
	testkit.Equal(t, areDue, [3]bool{false, true, false})
}

func TestKeysWhoseDeadlinesDidNotFitAreRemoved(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		f.start()
		crowd := f.in(time.Second)
		for i := range Time(mostDeadlines) {
			f.deadlines.replace(fmt.Sprint(i), Never, crowd)
		}
		f.do(func(tx *Tx) {
			for i := range f.BatchSize() + 2 {
				tx.Engine.Fail(tx.Put(fmt.Append(nil, "k", i), Record{Kind: String, Deadline: f.in(time.Minute)}))
			}
		})
		f.put("last", Record{Deadline: f.in(2 * time.Minute)})
		f.deadlines.takeDue(forever, mostDeadlines)
		pass(time.Minute + time.Second)
		f.hasSize(1, 1)
		pass(time.Minute)
		testkit.Equal(t, len(f.store.All(Range)), 0)
	})
}

func TestRecountFindsOtherServersKeys(t *testing.T) {
	inBubble(t, Options{RecountPeriod: time.Minute}, func(t *testing.T, f fixture) {
		f.start()
		other := newFixture(t, f.Options)
		other.put("a", Record{Deadline: f.in(time.Second)})
		other.put("b", Record{Deadline: f.in(90 * time.Second)})
		other.put("c", Record{})
		var count int64
		f.view(func(tx *Tx) { count = tx.Count() })
		testkit.Equal(t, count, 3)
		pass(time.Minute + time.Second)
		f.hasSize(2, 1)
		pass(30 * time.Second)
		testkit.Equal(t, len(f.store.All(Range)), 1)
	})
}

// A faultyEngine may refuse updates, and lets a test act just after a snapshot is taken.
type faultyEngine struct {
	engine.Engine
	refuses       atomic.Bool
	afterSnapshot func()
}

func (e *faultyEngine) Update(ctx context.Context, fn engine.Func) error {
	if e.refuses.Load() {
		return engine.ErrUnavailable
	}
	return e.Engine.Update(ctx, fn)
}

func (e *faultyEngine) Snapshot(ctx context.Context, span engine.Range) (engine.Snapshot, error) {
	defer e.afterSnapshot()
	return e.Engine.Snapshot(ctx, span)
}

func TestKeysThatCouldNotBeRemovedAreFoundAgain(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		faulty := &faultyEngine{Engine: f.Engine, afterSnapshot: func() {}}
		f.Engine = faulty
		f.start()
		f.put("a", Record{Deadline: f.in(time.Second)})
		faulty.refuses.Store(true)
		pass(time.Minute)
		faulty.refuses.Store(false)
		pass(2 * time.Second)
		testkit.Equal(t, f.isStored("a"), false)
	})
}

type unreadableOnce struct {
	engine.Engine
	hasFailed atomic.Bool
}

func (e *unreadableOnce) Snapshot(ctx context.Context, span engine.Range) (engine.Snapshot, error) {
	if !e.hasFailed.Swap(true) {
		return nil, engine.ErrUnavailable
	}
	return e.Engine.Snapshot(ctx, span)
}

func TestSharedKeysThatCouldNotBeLoadedAreReadAgain(t *testing.T) {
	inBubble(t, Options{RecountPeriod: time.Minute}, func(t *testing.T, f fixture) {
		f.store.Put(KeyOf("a"), string(Record{Kind: String}.Encode()))
		f.Engine = &unreadableOnce{Engine: f.Engine}
		testkit.Is(t, <-f.Load(t.Context(), func(string, Record) {}), engine.ErrUnavailable)
		f.Start()
		pass(2 * time.Second)
		f.hasSize(1, 0)
	})
}

// A diary is an Observer that writes down what it hears.
type diary struct {
	mu    sync.Mutex
	words []string
}

func (d *diary) note(word string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.words = append(d.words, word)
}

func (d *diary) Changed(c *Change) { d.note(c.From + ">" + c.Name) }

func (d *diary) Recount() (func(string, Record), func()) {
	d.note("(")
	return func(name string, _ Record) { d.note(name) }, func() { d.note(")") }
}

func TestObserverMissesNothing(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f fixture) {
		faulty, heard := &faultyEngine{Engine: f.Engine, afterSnapshot: func() {}}, new(diary)
		f.Engine = faulty
		f.Observe(heard)
		f.store.Put(KeyOf("a"), string(Record{Kind: String}.Encode()))
		f.start()
		testkit.Is(t, f.Update(t.Context(), func(tx *Tx) error {
			tx.Delete(a)
			return errRefused
		}), errRefused)
		f.do(func(tx *Tx) { tx.Engine.Fail(tx.Rename(a, b)) })
		faulty.afterSnapshot = func() { f.put("c", Record{}) }
		f.AskForRecount()
		pass(time.Second)
		testkit.Equal(t, strings.Join(heard.words, " "), "( a ) a>b >a ( >c b )")
		f.hasSize(2, 0)
	})
}

func TestStepOfTheWallClockIsStoredAndExpiresNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var step atomic.Int64
		c := clock.New(clock.Machine{Wall: func() time.Time { return time.Now().Add(time.Duration(step.Load())) }})
		c.Resume(clock.Reading{})
		f := newFixture(t, Options{Engine: enginetest.Local(t, c), Clock: c})
		hasOffset := func(want time.Duration) {
			t.Helper()
			reading, _, err := engine.Load[clock.Reading](t.Context(), f.Engine, clock.Key)
			testkit.Must(t, err)
			testkit.Equal(t, reading.Offset, want.Milliseconds())
		}
		step.Store(int64(time.Hour))
		f.put("a", Record{Deadline: f.in(time.Minute)})
		hasOffset(-time.Hour)

		f.start()
		step.Store(int64(2 * time.Hour))
		pass(2 * clockCheck)
		hasOffset(-2 * time.Hour)
		testkit.Equal(t, f.get("a").Exists(), true)
	})
}
