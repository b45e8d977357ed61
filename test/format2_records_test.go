package test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// given returns a reply that the server gave when the fixture was written.
func given(c *testkit.Conn, name string) string { return c.Do("HGET", "given", name).Text }

func checkFormat2Keys(t *testing.T, c *testkit.Conn) {
	c.Script(`
		SEQ.INFO plain      -> …$kind $plain]
		SEQ.INFO ranged     -> …$kind $ranged]
		DECR plain          -> -ERR …
		DECR ranged         -> -ERR …
		INCR counter        -> :4
		DECRBY counter 3    -> :1
		HGETALL hash        -> [$b $1 $a $text]
		HINCRBY hash b 1    -> :2
		HGET expiring field -> $value`)
	for _, key := range []string{"counter", "expiring"} {
		left := time.Duration(c.Int("TTL", key)) * time.Second
		if left < 364*day || left > 365*day {
			t.Errorf("%s has %v left of its year", key, left)
		}
	}
}

// The keys that begin with "logged" are only in the log. Of "window", "source", "mirror" and "bits", half is in a
// snapshot and half in the log. The window is an hour long, and has two generations.
func checkFormat2Filters(t *testing.T, c *testkit.Conn) {
	for _, key := range []string{"window", "source", "mirror", "logged:window", "logged:mirror"} {
		hasAll(t, c, key, items("item", 20))
	}
	c.Script(`
		BF.EXISTS filter item          -> :1
		BF.INFO empty CAPACITY         -> [:50000]
		BF.STATS window                -> [… $window_ms :3600000 …]
		BF.INFO window FILTERS         -> [:2]
		BF.CARD window                 -> :20
		BF.MADD window item0 item20    -> [:0 :1]
		BF.STATS logged:window         -> [… $window_ms :86400000 …]
		BF.ADD source item20           -> :1
		BF.MEXISTS mirror early item20 -> [:0 :1]
		BF.ADD logged:window item20    -> :1
		BF.EXISTS logged:mirror item20 -> :1

		BITCOUNT bits        -> :3
		STRLEN bits          -> :25001
		GETBIT bits 7        -> :1
		GETBIT bits 100000   -> :1
		SETBIT bits 200000 0 -> :1
		SETBIT bits 9 1      -> :0
		GET logged           -> $c

		BF.ADD brief item -> :1`)
	awaitReply(t, c, ":0", "BF.EXISTS", "brief", "item")
}

func checkFormat2Tokens(c *testkit.Conn) {
	script(c, `
		SEQ.NEXT orders ONCE order      -> $1
		SERIES.NEXT ledger ONCE invoice -> $INV-001
		NEXTID ONCE id                  -> $<id>
		NEXTUUID COUNT 2 ONCE uuids     -> [$<uuids>]
		NEXTID ONCE order               -> -ERR …`,
		"<id>", given(c, "id"), "<uuids>", strings.ReplaceAll(given(c, "uuids"), " ", " $"))
}

func checkFormat2Series(n *node, gap int) {
	t, c := n.t, n.dial()
	goesOn := func(request, prefix string, last int) {
		t.Helper()
		reply := c.Do(strings.Fields("SERIES.NEXT " + request)...)
		count, err := strconv.Atoi(strings.TrimPrefix(reply.Text, prefix))
		if err != nil || count <= last || count > last+1+gap {
			t.Errorf("%s went on at %v, after %s%d", request, reply, prefix, last)
		}
	}
	goesOn("scoped SCOPE berlin", "berlin-", 20)
	goesOn("scoped SCOPE paris", "paris-", 1)
	goesOn("dated", "SO-20720601-", 102)
	n.setClock(untilFixtures() - 10*time.Hour)
	goesOn("dated", "SO-20720531-", 104)
	n.setClock(untilFixtures())

	// So many of these have been given that another key, or a lower count, would repeat some.
	for name, count := range map[string]int{"hidden": 30, "code": 300} {
		old := strings.Fields(given(c, name))
		next := texts(c.Do("SERIES.NEXT", name, "COUNT", strconv.Itoa(count)))
		repeats := slices.ContainsFunc(next, func(number string) bool { return slices.Contains(old, number) })
		if len(old) == 0 || len(next) != count || repeats {
			t.Errorf("%s gave %q after %q", name, next, old)
		}
	}
	c.Script(`
		SERIES.NAMES 0    -> [$0 [$code $dated $hidden $ledger $scoped]]
		SERIES.INFO dated -> [$template $SO-{YYYY}{MM}{DD}-{SEQ:4} $zone $Asia/Shanghai $start …100 …]
		SERIES.VOID ledger INV-002 again -> :0
		SERIES.SKIP ledger INV-010 again -> :0
		SERIES.LIST ledger 0 -> [$0 [[$number $INV-001 $state $issued $token $invoice …] ` +
		`[$number $INV-002 $state $void …$reason $mistake …] ` +
		`[$number $INV-003 $state $skipped …$reason $elsewhere …$through $INV-010] ` +
		`[$number $INV-011 $state $issued …]]]`)
}

func checkFormat2Links(c *testkit.Conn) {
	c.Script(`
		LINK.INFO menu.pdf  -> …$url $https://example.com/menu …$pass_query :0 $tags [$print] …
		LINK.INFO docs/café -> …$url $https://example.com/cafe …
		LINK.INFO tagged    -> …$visits :3 …$pass_query :1 $tags [$print $summer] ` +
		`$visits_by_day [$2072-05-31 :2 $2072-06-01 :1]]
		LINK.SCAN 0 TAG print      -> [$0 [$menu.pdf $tagged]]
		LINK.SCAN 0 TAG summer     -> [$0 [$tagged]]
		LINK.EDIT tagged TAGS sale -> +OK
		LINK.SCAN 0 TAG print      -> [$0 [$menu.pdf]]`)
}

func finishNext(t *testing.T, c *testkit.Conn, queue, payload string) {
	t.Helper()
	job, idAndToken := claimJob(t, c, queue, long)
	testkit.Equal(t, job.Field("payload").Text, payload)
	c.Script("JOB.DONE " + idAndToken + " -> +OK")
}

func checkFormat2Jobs(t *testing.T, c *testkit.Conn) {
	// This one's lease had a day to run, and its timeout a minute.
	slow := addJob(c, "slow p UNIQUE u")
	awaitState(t, c, slow, "dead")
	script(c, `
		JOB.INFO <slow>         -> …$timeout_ms :60000 …
		JOB.CLAIM ranked 600000 -> […$payload $high …$timeout_ms :60000]
		JOB.CLAIM ranked 600000 -> […$payload $low …]

		JOB.CLAIM paused 1000 -> $-1
		JOB.RESUME paused     -> +OK
		JOB.CLAIM paused 1000 -> […$payload $held …]
		JOB.ADD empty p       -> $…
		JOB.CLAIM empty 1000  -> $-1

		JOB.STATS undone            -> [$blocked :1 $waiting :0 …$cancelled :1 $paused :0]
		JOB.LIST undone CANCELLED 0 -> [$0 [$<cancelled>]]
		JOB.CLAIM undone 1000       -> $-1
		JOB.RETRY <cancelled>       -> +OK`, "<slow>", slow, "<cancelled>", addJob(c, "undone p UNIQUE u"))
	finishNext(t, c, "undone", "parent")
	finishNext(t, c, "undone", "child")
}

// checkFormat2Schedules leaves the clock an hour on.
func checkFormat2Schedules(n *node) {
	t, c := n.t, n.dial()
	c.Script(`
		CRON.LIST -> [[$name $etl …$paused :0 $priority :7 $timeout_ms :60000 $then [[$step $clean …]]] ` +
		`[$name $resting …$paused :1 …] [$name $weekdays $expr $0 0 9 ? * 6L …$dialect $quartz …]]`)
	for range 2 { // The first graph is in the fixture.
		clean := c.Do("JOB.LIST", "transform", "BLOCKED", "0").Items[1].Items[0].Text
		c.Script("JOB.INFO " + clean + " -> …$schedule $etl …$priority :7 $timeout_ms :60000 $step $clean]")
		c.Script("JOB.CLAIM transform 1000 -> $-1")
		finishNext(t, c, "extract", "sales")
		c.Script("JOB.CLAIM warehouse 1000 -> $-1")
		finishNext(t, c, "transform", "rows")
		finishNext(t, c, "warehouse", "totals")
		c.Script("CRON.RUN etl -> $…")
	}
	c.Script("JOB.CLAIM ticks 1000 -> $-1\nCRON.RESUME resting -> +OK") // It would have fired at 01:00.
	n.setClock(untilFixtures() + time.Hour)
	finishNext(t, c, "ticks", "p")
}
