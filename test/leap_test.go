package test

import (
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/testkit"
)

const decade = 3650 * day

// datesOf gives the times in a new ID and a new UUID, and the schedule's next tick.
func datesOf(t *testing.T, c *testkit.Conn) map[string]time.Time {
	t.Helper()
	id, err := uuid.Parse(c.Do("NEXTUUID").Text)
	testkit.Must(t, err)
	return map[string]time.Time{
		"an ID":         idTime(t, c),
		"a UUID":        time.Unix(id.Time().UnixTime()),
		"the next tick": time.UnixMilli(intField(t, c.Do("CRON.LIST").Items[0], "next_ms")),
	}
}

func TestShortLeapLeavesNoTrace(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *node{
		"alone":      func(t *testing.T) *node { return startNode(t, "--clock-leap-wait=1h") },
		"in cluster": func(t *testing.T) *node { return newCluster(t).start("--clock-leap-wait=1h") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := start(t)
			c := n.dial()
			expectReply(t, c.Do("CRON.SET", "s", "@every 50ms", "q", "p", "OVERLAP", "ALLOW"), "+OK")
			lastJob := func() string { return c.Do("CRON.LIST").Items[0].Field("last_job").Text }
			for _, offset := range []time.Duration{decade, 0} {
				n.setClock(offset)
				before := lastJob()
				testkit.Eventually(t, "the schedule fires", func() bool { return lastJob() != before })
				for what, date := range datesOf(t, c) {
					if time.Until(date).Abs() > time.Hour {
						t.Fatalf("with the clock ahead by %v, %s is dated %v", offset, what, date)
					}
				}
				held := time.Duration(n.metric("nextid_clock_leap_seconds")) * time.Second
				testkit.Equal(t, held.Round(day), offset)
			}
			n.logged("the wall clock leapt forward")
		})
	}
}

func TestLeapThatLastsIsFollowed(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--clock-leap-wait=200ms")
	c := n.dial()
	expectReply(t, c.Do("CRON.SET", "s", "@every 50ms", "q", "p"), "+OK")
	n.setClock(decade)
	for what := range datesOf(t, c) {
		testkit.Eventually(t, what+" follows", func() bool { return time.Until(datesOf(t, c)[what]) > decade-day })
	}
}
