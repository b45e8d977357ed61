package job

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
	"github.com/nextid-project/nextid/internal/testkit"
)

func start(t testing.TB, world *collectiontest.World, amend ...func(*Options)) *Jobs {
	var lastID atomic.Int64
	next := func() (int64, error) { return lastID.Add(1), nil }
	options := Options{
		Runner: world.Runner, NewID: next, TryID: next, Retention: 10 * time.Minute, Logger: testkit.Quiet,
	}
	if world.Own != nil {
		options.Index = InTables{}
	}
	for _, change := range amend {
		change(&options)
	}
	js := Start(world.Open(), options)
	t.Cleanup(func() { testkit.Must(t, js.Close()) })
	return js
}

func tablesAt(own engine.Engine) table.Set { return Tables(&Tokens{Own: own}) }

// inBubble runs a test on a fake clock, where a sleep takes no time.
func inBubble(t *testing.T, test func(*testing.T, *collectiontest.World)) {
	synctest.Test(t, func(t *testing.T) {
		world := collectiontest.Local(t, Collection)
		synctest.Wait() // for the engine to load
		test(t, world)
	})
}

func TestClaimLeavesTheLoopOnlyToWaitOrForAPage(t *testing.T) {
	inBubble(t, func(t *testing.T, world *collectiontest.World) {
		c := world.Client(start(t, world).Family())
		for range 1000 {
			c.Do("JOB.ADD q p")
		}
		for i := range 1000 {
			if got := c.Do("JOB.CLAIM q 100000 WAIT 1000"); got.Field("id").Text != strconv.Itoa(i+1) {
				t.Fatalf("claim %d gave %v", i+1, got)
			}
		}
		if c.Blocked > 10 {
			t.Errorf("%d commands left the loop", c.Blocked)
		}
		began := time.Now()
		if got := c.Do("JOB.CLAIM q 100000 WAIT 1000"); got.String() != "$-1" || time.Since(began) != time.Second {
			t.Errorf("an empty queue gave %v after %v", got, time.Since(began))
		}
	})
}

func TestMultiIsOneCommitAndNeverWaits(t *testing.T) {
	inBubble(t, func(t *testing.T, world *collectiontest.World) {
		js, began := start(t, world), time.Now()
		replies := world.Client(js.Family(), js.CronFamily()).Multi(
			"JOB.CLAIM q 1000 WAIT 3000", "JOB.ADD q p", "JOB.ADD q p AFTER 99",
			"CRON.SET s @daily q p", "JOB.CLAIM q 1000 WAIT 3000", "JOB.STATS")
		claimedAdded := replies[4].Field("id").Text == replies[1].Text
		if replies[0].String() != "$-1" || replies[2].Kind != '-' || !claimedAdded || time.Since(began) > 0 {
			t.Errorf("got %v after %v", replies, time.Since(began))
		}
		revisions := map[int64]bool{}
		testkit.Must(t, engine.Visit(t.Context(), world.Engine, engine.Prefix(root), func(entry engine.Entry) error {
			revisions[entry.Revision] = true
			return nil
		}))
		if len(revisions) != 1 || js.records.Usage().Items != 1 {
			t.Errorf("the records have the revisions %v, and %+v", revisions, js.records.Usage())
		}
	})
}

func TestWaitersAreWokenOnTime(t *testing.T) {
	inBubble(t, func(t *testing.T, world *collectiontest.World) {
		js, began := start(t, world, func(o *Options) { o.LeaseMargin = 250 }), time.Now()
		took := make(chan time.Duration)
		for range 4 {
			go func() {
				world.Client(js.Family()).Do("JOB.CLAIM q 2000 WAIT 60000")
				took <- time.Since(began)
			}()
		}
		synctest.Wait()
		world.Client(js.Family()).Multi(
			"JOB.ADD q p ATTEMPTS 1", "JOB.ADD q p ATTEMPTS 2 BACKOFF 0", "JOB.ADD q p ATTEMPTS 1 DELAY 500")
		got := []time.Duration{<-took, <-took, <-took, <-took}
		if want := []time.Duration{0, 0, 501 * time.Millisecond, 2251 * time.Millisecond}; !slices.Equal(got, want) {
			t.Errorf("the workers had their jobs after %v; want %v", got, want)
		}
	})
}

func TestIDThatNeedsAnUpdateIsAwaitedOutsideTheTransaction(t *testing.T) {
	inBubble(t, func(t *testing.T, world *collectiontest.World) {
		var reserved atomic.Bool
		js := start(t, world, func(o *Options) {
			next := o.NewID
			o.TryID = func() (int64, error) {
				if !reserved.Swap(false) {
					return 0, generator.ErrWouldWait
				}
				return next()
			}
			o.NewID = func() (int64, error) {
				_, err := world.Engine.Try(engine.ReadWrite, func(*engine.Tx) error { return nil })
				reserved.Store(err == nil)
				return 0, err
			}
		})
		c := world.Client(js.Family(), js.CronFamily())
		c.Do("JOB.ADD q p")
		c.Multi("JOB.STATS", "JOB.ADD q p", "CRON.SET s @hourly q p")
		time.Sleep(time.Hour)
		synctest.Wait()
		if got := c.Do("JOB.LIST q waiting 0").String(); got != "[$0 [$1 $2 $3]]" {
			t.Errorf("got %s", got)
		}
	})
}

func TestWideFanIsReleasedAndRemoved(t *testing.T) {
	const width = 200
	collectiontest.EachEngine(t, Collection, tablesAt, func(t *testing.T, world *collectiontest.World) {
		js := start(t, world)
		testkit.Must(t, js.Close())
		c := world.Client(js.Family())
		var join strings.Builder
		root := c.Do("JOB.ADD q root").Text
		for range width {
			join.WriteString(" AFTER " + c.Do("JOB.ADD q middle AFTER "+root).Text)
		}
		c.Do("JOB.ADD q join" + join.String())
		for i := range width + 2 {
			job := c.Do("JOB.CLAIM q 100000")
			got := c.Do(fmt.Sprint("JOB.DONE ", job.Field("id").Text, " ", job.Field("token").Text))
			if got.Text != "OK" || (i == width+1) != (job.Field("payload").Text == "join") {
				t.Fatalf("job %d: claimed %v, and got %v", i, job, got)
			}
			testkit.Must(t, js.background(func(tx *jobTx) { tx.maintain("q") }))
		}
		world.Clock.CatchUp(world.Clock.Now() + dayMs)
		for i := 0; i < width && js.records.Usage().Items > 0; i++ {
			testkit.Must(t, js.background(func(tx *jobTx) { tx.maintain("q") }))
		}
		testkit.Must(t, checkEmpty(t.Context(), world, js))
	})
}

func TestSkipAheadPassesTokensAndTicks(t *testing.T) {
	inBubble(t, func(t *testing.T, world *collectiontest.World) {
		js := start(t, world)
		testkit.Must(t, js.Close())
		c := world.Client(js.Family(), js.CronFamily())
		c.Multi("JOB.ADD q p", "CRON.SET s @hourly q p")
		raise := func(last int64) int64 { return last + 100 }
		testkit.Must(t, SkipAhead(t.Context(), world.Engine, world.Clock, raise, 150*time.Minute))
		token, next := c.Do("JOB.CLAIM q 1000").Field("token").Text, c.Do("CRON.LIST").Items[0].Field("next_ms").Text
		if token != "101" || next != strconv.FormatInt(time.Now().Add(3*time.Hour).UnixMilli(), 10) {
			t.Errorf("the next token is %s, and the next tick %s", token, next)
		}
	})
}

func TestEvictedJobKeepsItsUniqueKeyForTheRetention(t *testing.T) {
	inBubble(t, func(t *testing.T, world *collectiontest.World) {
		world.Space = 5000
		js := start(t, world)
		c := world.Client(js.Family())
		finish := func(queue, options string) string {
			id := c.Do("JOB.ADD " + queue + " p " + options).Text
			c.Do(fmt.Sprint("JOB.DONE ", id, " ", c.Do("JOB.CLAIM "+queue+" 1000").Field("token").Text))
			time.Sleep(time.Second)
			return id
		}
		needed, blocker := finish("a", ""), c.Do("JOB.ADD other p").Text
		child := c.Do("JOB.ADD other p AFTER " + needed + " AFTER " + blocker).Text
		evicted := finish("b", "UNIQUE u")
		finish("a", "")
		testkit.Equal(t, c.Do("JOB.INFO "+evicted).String(), "$-1")
		testkit.Equal(t, c.Do("JOB.INFO "+needed).Field("state").Text, "done")

		time.Sleep(js.Retention - 3*time.Second)
		testkit.Equal(t, c.Do("JOB.ADD b p UNIQUE u").Text, evicted)
		c.Multi("JOB.DEL "+child, "JOB.DEL "+blocker)
		time.Sleep(js.Retention)
		synctest.Wait()
		testkit.Must(t, checkEmpty(t.Context(), world, js))
	})
}

func BenchmarkAdd(b *testing.B) {
	world := collectiontest.Local(b, Collection)
	c := world.Client(start(b, world).Family())
	b.ResetTimer()
	c.Repeat(b, "JOB.ADD q payload", nil)
}

func BenchmarkClaim(b *testing.B) {
	world := collectiontest.Local(b, Collection)
	c := world.Client(start(b, world).Family())
	c.Repeat(b, "JOB.ADD q payload", nil)
	b.ResetTimer()
	c.Repeat(b, "JOB.CLAIM q 1000000", nil)
}
