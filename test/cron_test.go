package test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestScheduleCommands(t *testing.T) {
	c := startNode(t).dial()
	set := func(words ...string) testkit.Value { return c.Do(append([]string{"CRON.SET", "s"}, words...)...) }
	next := func() string { return c.Do("CRON.LIST").Items[0].Field("next_ms").Text }
	expectReply(t, set("@every 1h", "q", "p"), "+OK")
	before := next()
	time.Sleep(5 * time.Millisecond)
	expectReply(t, set(" @EVERY  1h", "other", "new", "misfire", "all"), "+OK")
	c.Script("CRON.LIST -> [[$name $s $expr $@every 1h $queue $other $tz $UTC " +
		"$misfire $all $overlap $skip $last_ms $-1 $last_job $-1 $next_ms :" + before + " " +
		"$skips :0 $paused :0 $priority :0 $timeout_ms $-1 $then []]]")
	c.Script(`
		CRON.SET s @sometimes q p        -> -ERR the expression is not valid…
		CRON.SET s @daily q p TZ Nowhere -> -ERR unknown zone…
		CRON.SET s @daily q p TZ asia/tokyo -> +OK`)
	if ms, _ := strconv.ParseInt(next(), 10, 64); time.UnixMilli(ms).UTC().Format(time.TimeOnly) != "15:00:00" {
		t.Errorf("midnight in Tokyo is not %d", ms)
	}
	c.Script("CRON.DEL s -> :1\nCRON.DEL s -> :0\nCRON.LIST -> []")
}

func TestMissedTicksAndOverlap(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	for _, policy := range []string{"ONCE", "SKIP", "ALL"} {
		expectReply(t, c.Do("CRON.SET", policy, "@every 1h", policy, "p", "MISFIRE", policy), "+OK")
	}
	awaitRound := func(want string) {
		t.Helper()
		testkit.Eventually(t, "the waiting jobs and the skips are "+want, func() bool {
			var got strings.Builder
			for _, s := range c.Do("CRON.LIST").Items {
				waiting := c.Do("JOB.STATS", s.Field("queue").Text).Field("waiting").Text
				got.WriteString(waiting + "/" + s.Field("skips").Text + " ")
			}
			return got.String() == want
		})
	}
	n.setClock(200*time.Hour + time.Minute)
	awaitRound("100/0 1/0 0/1 ")
	n.Kill()
	n.setClock(time.Hour)
	c = n.start().dial()
	n.setClock(201*time.Hour + time.Minute)
	awaitRound("101/0 1/1 0/2 ")
}

func TestTwoServersAndOneTriggerGiveOneRun(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	nodes := []*node{cluster.start(), cluster.start()}
	conns := []*testkit.Conn{nodes[0].dial(), nodes[1].dial()}
	var last int64
	for i := range 30 {
		c := conns[i%len(conns)]
		expectReply(t, c.Do("CRON.SET", "s", "@every 50ms", "q", "p", "MISFIRE", "ALL", "OVERLAP", "ALLOW"), "+OK")
		job, held := claimJob(t, c, "q", long)
		tick := intField(t, job, "tick_ms")
		if last != 0 && tick != last+50 {
			t.Fatalf("the tick %d followed %d", tick, last)
		}
		last = tick
		conns[0].Script("JOB.DONE " + held + " -> +OK")
		if i == 15 {
			nodes[1].Kill()
			conns = conns[:1]
		}
	}
}
