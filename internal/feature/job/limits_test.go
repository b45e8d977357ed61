package job

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
	"github.com/nextid-project/nextid/internal/testkit"
)

func numbered(format string, count int) (requests []string) {
	for i := range count {
		requests = append(requests, fmt.Sprintf(format, i))
	}
	return requests
}

// expect takes requests in a MULTI, and which of them are refused for a limit.
func expect(t *testing.T, c *collectiontest.Client, want string, requests ...string) {
	t.Helper()
	var refused []bool
	for _, reply := range c.Multi(requests...) {
		refused = append(refused, strings.Contains(reply.Text, "at most 10000"))
	}
	testkit.Equal(t, fmt.Sprint(refused), want)
}

func checkPauseLimit(t *testing.T, c *collectiontest.Client) {
	t.Helper()
	c.Multi(numbered("JOB.PAUSE q%d", mostQueues-1)...)
	expect(t, c, "[false false true]", "JOB.PAUSE last", "JOB.PAUSE last", "JOB.PAUSE late")
	expect(t, c, "[false true]", "JOB.RESUME none", "JOB.PAUSE late")
	expect(t, c, "[false false true]", "JOB.RESUME last", "JOB.PAUSE late", "JOB.PAUSE later")
}

func TestPausesAreCountedOnTheLoop(t *testing.T) {
	inBubble(t, func(t *testing.T, world *collectiontest.World) {
		c := world.Client(start(t, world).Family())
		c.Do("JOB.PAUSE q0")
		testkit.Equal(t, c.Blocked, 0)
		checkPauseLimit(t, c)
	})
}

func TestLimitsInTablesNeedNoScan(t *testing.T) {
	var scans atomic.Int64
	world := collectiontest.Postgres(t, Collection, func(own engine.Engine) table.Set {
		set := tablesAt(own)
		for i, plain := range set.Tables {
			if plain.IsSmall {
				set.Tables[i].Scan = func(r table.Scanner, span engine.Range, limit int) {
					scans.Add(1)
					plain.Scan(r, span, limit)
				}
			}
		}
		return set
	})
	js := start(t, world)
	testkit.Must(t, js.Close())
	scans.Store(0)
	c := world.Client(js.Family(), js.CronFamily())
	checkPauseLimit(t, c)

	added := c.Multi(numbered("JOB.ADD q%d p", mostQueues+1)...)
	testkit.Equal(t, added[mostQueues-1].Kind, '$')
	testkit.Equal(t, added[mostQueues].Kind, '-')
	for i := range mostQueues / 2 {
		js.scheduler.itemAt(fmt.Sprint(queuePrefix, "q", i)).stopTimers()
	}
	expect(t, c, "[false false true]", "JOB.ADD q0 p", "JOB.ADD q9999 p", "JOB.ADD late p")
	expect(t, c, "[false false true]", "JOB.DEL "+added[1].Text, "JOB.ADD q1 p", "JOB.ADD late p")
	expect(t, c, "[false false true]", "JOB.DEL "+added[2].Text, "JOB.ADD late p", "JOB.ADD later p")
	testkit.Equal(t, scans.Load(), 0)

	t.Run("a digest changes only with its rows", func(t *testing.T) {
		digest := func(key string) string {
			entry, err := engine.Get(t.Context(), world.Engine, key)
			testkit.Must(t, err)
			return string(entry.Value)
		}
		for _, request := range []string{"CRON.SET s @daily q0 p", "CRON.PAUSE s", "CRON.DEL s", "JOB.RESUME q0"} {
			schedules, pauses := digest(scheduleDigestKey), digest(pauseDigestKey)
			c.Do(request)
			testkit.Equal(t, digest(scheduleDigestKey) != schedules, strings.HasPrefix(request, "CRON"))
			testkit.Equal(t, digest(pauseDigestKey) != pauses, strings.HasPrefix(request, "JOB"))
		}
	})
}

func TestIdleSchedulesShareOneLookAtTheWall(t *testing.T) {
	inBubble(t, func(t *testing.T, world *collectiontest.World) {
		const count = 100
		var looks, step atomic.Int64
		js := start(t, world, func(o *Options) {
			o.Wall = func() time.Time {
				looks.Add(1)
				return time.Now().Add(time.Duration(step.Load()))
			}
		})
		c := world.Client(js.Family(), js.CronFamily())
		c.Multi(numbered("CRON.SET s%d @daily q p", count)...)
		synctest.Wait()
		looks.Store(0)
		time.Sleep(10 * wallCheck)
		synctest.Wait()
		testkit.Equal(t, looks.Load(), 10)

		step.Store(int64(24 * time.Hour))
		time.Sleep(wallCheck)
		synctest.Wait()
		testkit.Equal(t, js.records.Usage().Items, count)
	})
}
