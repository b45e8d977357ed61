package collection_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

func put(key, value string) collection.Body {
	return func(tx *collection.Tx) error {
		tx.Put(key, []byte(value))
		tx.Charge(1, 10)
		return tx.CheckSpace()
	}
}

func look(t *testing.T, c *collection.Collection) (keys int, now clock.Time) {
	t.Helper()
	testkit.Must(t, c.View(t.Context(), func(tx *collection.Tx) error {
		keys, now = len(tx.Scan(engine.Prefix("x/k/"), 1e6)), tx.Now()
		return nil
	}))
	return keys, now
}

func TestOnlyABodyThatWritesAndSucceedsIsCharged(t *testing.T) {
	collectiontest.EachEngine(t, "x", nil, func(t *testing.T, world *collectiontest.World) {
		world.Space = 25
		c, ctx := world.Open(), t.Context()
		testkit.Must(t, errors.Join(c.Update(ctx, put("x/k/1", "")), c.Update(ctx, put("x/k/2", ""))))
		before, err := engine.Get(ctx, world.Engine, "x/head")
		testkit.Must(t, err)

		if err := c.Update(ctx, put("x/k/3", "")); command.CodeOf(err) != command.OutOfMemory {
			t.Errorf("past the space: got %v", err)
		}
		err = c.Update(ctx, func(tx *collection.Tx) error {
			tx.Delete("x/k/1")
			tx.Fail(errors.ErrUnsupported)
			return nil
		})
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("after Fail: got %v", err)
		}
		testkit.Must(t, c.Update(ctx, func(*collection.Tx) error { return nil }))

		after, err := engine.Get(ctx, world.Engine, "x/head")
		testkit.Must(t, err)
		keys, _ := look(t, c)
		want := collection.Usage{Items: 2, Bytes: 20}
		if keys != 2 || after.Revision != before.Revision || c.Usage() != want || world.Open().Usage() != want {
			t.Errorf("%d keys, %+v, and the head %s", keys, c.Usage(), after.Value)
		}
	})
}

// Each change names its key after the number of keys, so two that overlapped would write the same one.
func TestScansHoldAcrossServers(t *testing.T) {
	join := collectiontest.Cluster(t, "x")
	addNext := func(tx *collection.Tx) error {
		return put(fmt.Sprint("x/k/", len(tx.Scan(engine.Prefix("x/k/"), 1e6))), "")(tx)
	}
	var clients sync.WaitGroup
	for range 3 {
		c := join().Open()
		for range 4 {
			clients.Go(func() {
				for range 25 {
					err := c.Update(t.Context(), addNext)
					// On a slow machine it may run out of time.
					for tries := 1; command.CodeOf(err) == command.TryAgain && tries < 10; tries++ {
						err = c.Update(t.Context(), addNext)
					}
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	clients.Wait()
	c := join().Open()
	if keys, _ := look(t, c); keys != 300 || c.Usage() != (collection.Usage{Items: 300, Bytes: 3000}) {
		t.Errorf("%d keys, and %+v, after 300 changes", keys, c.Usage())
	}
}

func TestTimeDoesNotGoBackOnAServerThatIsBehind(t *testing.T) {
	join := collectiontest.Cluster(t, "x")
	ahead, behind := join().Open(), join().Open()
	later := ahead.Clock.Now() + clock.Of(time.Hour)
	ahead.Clock.CatchUp(later)
	testkit.Must(t, ahead.Update(t.Context(), put("x/k/1", "")))
	if _, now := look(t, behind); now < later || behind.Clock.Now() < later {
		t.Errorf("the time is %d, and the clock says %d, after a change at %d", now, behind.Clock.Now(), later)
	}
}

func TestUsageFollowsOtherServers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := collectiontest.Local(t, "x")
		world.RefreshPeriod = time.Second
		c := world.Open()
		testkit.Must(t, world.Open().Update(t.Context(), put("x/k/1", "")))
		time.Sleep(world.RefreshPeriod)
		synctest.Wait()
		if c.Usage().Items != 1 {
			t.Errorf("got %+v", c.Usage())
		}
	})
}

// A deafEngine loses all hints but the first.
type deafEngine struct{ engine.Engine }

func (deafEngine) Watch(_ engine.Range, hint func(string)) func() {
	hint("")
	return func() {}
}

func TestMirrorFollowsChanges(t *testing.T) {
	for _, rereadPeriod := range []time.Duration{0, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			world := collectiontest.Local(t, "x")
			if rereadPeriod > 0 {
				world.Engine, world.RereadPeriod = deafEngine{world.Engine}, rereadPeriod
			}
			c, ctx := world.Open(), t.Context()
			testkit.Must(t, errors.Join(c.Update(ctx, put("x/k/1", "a")), c.Update(ctx, put("x/k/2", "b"))))
			seen := map[string]string{}
			m := c.Mirror("x/k/", func(entry engine.Entry, _ clock.Time) {
				seen[entry.Key] = fmt.Sprint(string(entry.Value), entry.Exists())
			})
			synctest.Wait()
			testkit.Must(t, c.Update(ctx, func(tx *collection.Tx) error {
				tx.Delete("x/k/2")
				tx.Put("x/other", nil)
				return put("x/k/3", "c")(tx)
			}))
			time.Sleep(rereadPeriod)
			synctest.Wait()
			m.Close()
			if !maps.Equal(seen, map[string]string{"x/k/1": "atrue", "x/k/2": "false", "x/k/3": "ctrue"}) {
				t.Errorf("rereading every %v: got %v", rereadPeriod, seen)
			}
		})
	}
}

func TestMirrorRereadsOnlyWhatADigestSaysHasChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := collectiontest.Local(t, "x")
		world.Engine, world.RereadPeriod = deafEngine{world.Engine}, time.Second
		c, ctx := world.Open(), t.Context()
		for _, key := range []string{"x/k/a", "x/k/b/1", "x/k/c", "x/digest"} {
			testkit.Must(t, c.Update(ctx, put(key, "old")))
		}
		var mu sync.Mutex
		var reports string
		m := c.Mirror("x/k/", func(entry engine.Entry, _ clock.Time) {
			mu.Lock()
			defer mu.Unlock()
			reports += entry.Key[len("x/k/"):] + " "
		}, collection.Digest{Prefix: "x/k/b/", Key: "x/digest"})
		defer m.Close()
		expect := func(wait time.Duration, want string) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			testkit.Equal(t, reports, want)
			reports = ""
		}
		expect(0, "a b/1 c ")
		expect(time.Second, "a c ")
		testkit.Must(t, c.Update(ctx, put("x/digest", "new")))
		expect(time.Second, "a b/1 c ")
		expect(time.Second, "a c ")
		m.Refresh("x/k/b/1")
		expect(0, "b/1 ")
		expect(time.Second, "a b/1 c ")
	})
}

// A failingEngine takes only so many updates.
type failingEngine struct {
	engine.Engine
	left int
}

func (e *failingEngine) Update(ctx context.Context, fn engine.Func) error {
	if e.left == 0 {
		return engine.ErrUnavailable
	}
	e.left--
	return e.Engine.Update(ctx, fn)
}

func TestTransferIsRefusedUntilWholeAndKeepsTheTime(t *testing.T) {
	const count = 300
	from, to, ctx := collectiontest.Local(t, "x"), collectiontest.Cluster(t, "x")(), t.Context()
	from.Clock.CatchUp(from.Clock.Now() + clock.Of(time.Hour))
	source, target := from.Open(), to.Open()
	for i := range count {
		testkit.Must(t, source.Update(ctx, put(fmt.Sprint("x/k/", i), strings.Repeat("v", max(0, i-count+5)<<17))))
	}
	transfer := collection.Transfer{
		Name: "x", Origin: "folder",
		From: from.Engine, FromClock: from.Clock,
		To: &failingEngine{to.Engine, 1}, ToClock: to.Clock,
	}
	if err := transfer.Check(ctx); !strings.Contains(fmt.Sprint(err), "--etcd-x-space") {
		t.Errorf("with no space: got %v", err)
	}
	transfer.Space = 10 * count
	_, err := transfer.Run(ctx)
	refusal := target.Update(ctx, put("x/k/early", ""))
	if !errors.Is(err, engine.ErrUnavailable) || !strings.Contains(fmt.Sprint(refusal), "being moved in") {
		t.Fatalf("a transfer that was cut short gave %v, and then a change gave %v", err, refusal)
	}

	transfer.To = to.Engine
	for range 2 {
		if items, err := transfer.Run(ctx); items != count || err != nil {
			t.Fatalf("got %d, %v", items, err)
		}
	}
	keys, now := look(t, target)
	if lag := (from.Clock.Now() - now).Duration(); keys != count || lag.Abs() > time.Minute {
		t.Errorf("%d keys came, and the time is %v behind", keys, lag)
	}
	transfer.Origin = "another"
	if err := transfer.Check(ctx); !strings.Contains(fmt.Sprint(err), "cannot be merged") {
		t.Errorf("from another folder: got %v", err)
	}
}
