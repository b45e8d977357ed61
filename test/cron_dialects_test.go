package test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// newYear2027 is a Friday.
const newYear2027 = "1798761600000"

func nextTicks(c *testkit.Conn, words ...string) string {
	reply := c.Do(append([]string{"CRON.NEXT"}, words...)...)
	if reply.Kind == '-' {
		return reply.String()
	}
	var ticks []string
	for _, item := range reply.Items {
		ms, _ := strconv.ParseInt(strings.TrimPrefix(item.String(), ":"), 10, 64)
		ticks = append(ticks, time.UnixMilli(ms).UTC().Format("Jan 2 15:04:05"))
	}
	return strings.Join(ticks, ", ")
}

// checkPastedExpressions sets each through one connection, and looks at it through the other.
func checkPastedExpressions(t *testing.T, setter, reader *testkit.Conn) {
	t.Helper()
	for _, test := range []struct{ expr, dialect, ticks string }{
		{"0 12 * * ? *", "", "Jan 1 12:00:00, Jan 2 12:00:00"},
		{"0 12 * * ? *", "aws", "Jan 1 12:00:00, Jan 2 12:00:00"},
		{"0/10 * * * * ? *", "", "Jan 1 00:00:10, Jan 1 00:00:20"},
		{"0 0 9 ? * 2-6", "Quartz", "Jan 1 09:00:00, Jan 4 09:00:00"},
		{"0 0 9 ? * 2-6", "SPRING", "Jan 1 09:00:00, Jan 2 09:00:00"},
		{"0 0 9 1-7 * MON", "SPRING", "Jan 4 09:00:00, Feb 1 09:00:00"},
		{"0 0 9 1-7 * MON", "", "Jan 1 09:00:00, Jan 2 09:00:00"},
		{"0 9 * * 5L", "", "Jan 29 09:00:00, Feb 26 09:00:00"},
		{"0 0 */2 * 1", "UNIX", "Jan 11 00:00:00, Jan 25 00:00:00"},
		{"0 0 */2 * 1", "", "Jan 3 00:00:00, Jan 4 00:00:00"},
	} {
		var option []string
		if test.dialect != "" {
			option = []string{"DIALECT", test.dialect}
		}
		got := nextTicks(reader, slices.Concat([]string{test.expr, "FROM", newYear2027, "COUNT", "2"}, option)...)
		if got != test.ticks {
			t.Errorf("%+v: got %s", test, got)
		}
		first := func() string {
			return reader.Do(slices.Concat([]string{"CRON.NEXT", test.expr}, option)...).Items[0].Text
		}
		earliest := first()
		expectReply(t, setter.Do(slices.Concat([]string{"CRON.SET", "s", test.expr, "q", "p"}, option)...), "+OK")
		s := reader.Do("CRON.LIST").Items[0]
		// A tick may pass meanwhile, so the schedule's must be one of the ticks since.
		request := slices.Concat([]string{"CRON.NEXT", test.expr, "FROM", earliest, "COUNT", "100"}, option)
		ticks := reader.Do(request...).String()
		if s.Field("expr").Text != test.expr || !strings.Contains(earliest+ticks, s.Field("next_ms").Text) {
			t.Errorf("%+v is listed as %v", test, s)
		}
	}
	expectReply(t, setter.Do("CRON.SET", "other", "0 0 9 ? * 2-6", "q", "p"),
		"-ERR the expression is ambiguous, so add DIALECT: "+
			"in SPRING it means at 09:00:00 on Tuesday to Saturday; in QUARTZ it means at 09:00:00 on Monday to Friday")

	expectReply(t, setter.Do("CRON.SET", "s", "* * * * * ? *", "seconds", "p", "OVERLAP", "ALLOW"), "+OK")
	job, _ := claimJob(t, reader, "seconds", long)
	if !strings.HasSuffix(job.Field("tick_ms").Text, "000") {
		t.Errorf("the job is %v", job)
	}
}

func TestPastedExpressions(t *testing.T) {
	c := startNode(t).dial()
	checkPastedExpressions(t, c, c)
}

func TestPastedExpressionsInACluster(t *testing.T) {
	cluster := newCluster(t)
	checkPastedExpressions(t, cluster.start().dial(), cluster.start().dial())
}

func TestCronNext(t *testing.T) {
	c := startNode(t).dial()
	c.Script(`
		CRON.NEXT @daily TZ asia/tokyo FROM ` + newYear2027 + ` COUNT 1 -> [:1798815600000]
		CRON.NEXT @every250ms FROM ` + newYear2027 + ` COUNT 2 -> [:1798761600250 :1798761600500]
		CRON.NEXT @daily FROM 253402300799999 -> []
		CRON.NEXT @daily FROM 1900000000 -> -ERR FROM takes Unix milliseconds, and 1900000000 looks like seconds…
		CRON.NEXT @daily COUNT 1001      -> -ERR …1000…
		CRON.NEXT @daily DIALECT jenkins -> -ERR …QUARTZ…
		CRON.NEXT @daily TZ Nowhere      -> -ERR unknown zone…
		MULTI -> +OK
		CRON.NEXT @daily FROM 1 COUNT 1 -> +QUEUED
		CRON.DEL s -> +QUEUED
		EXEC -> [[:86400000] :0]
		CRON.LIST -> []`)
	for want, reply := range map[int]testkit.Value{
		0:    c.Do("CRON.NEXT", "0 12 * * ? 2020", "FROM", "0"),
		10:   c.Do("CRON.NEXT", "@daily"),
		1000: c.Do("CRON.NEXT", "@daily", "COUNT", "1000"),
	} {
		if reply.Kind != '*' || len(reply.Items) != want {
			t.Errorf("got %v; want %d ticks", reply, want)
		}
	}
}

func TestDefaultDialectLeavesStoredSchedulesAlone(t *testing.T) {
	n := newNode(t)
	c := n.start("--cron-dialect", " Quartz").dial()
	expectReply(t, c.Do("CRON.SET", "s", "0 0 9 ? * 2-6 2199", "q", "p"), "+OK")
	expectReply(t, c.Do("CRON.SET", "t", "0 9 * * *", "q", "p"),
		"-ERR the expression is not valid in QUARTZ: it has 5 fields, not 6 or 7 "+
			"(second, minute, hour, day, month, weekday, year)")
	before := c.Do("CRON.LIST").String()
	n.stop()

	c = n.start("--cron-dialect", "spring").dial()
	expectReply(t, c.Do("CRON.SET", "s", "0 0 9 ? * 2-6 2199", "q", "p"), "+OK")
	expectReply(t, c.Do("CRON.LIST"), before)
	expectReply(t, c.Do("CRON.LIST").Items[0].Field("dialect"), "$quartz")
	if got := nextTicks(c, "0 0 9 ? * 1", "FROM", newYear2027, "COUNT", "1"); got != "Jan 4 09:00:00" {
		t.Errorf("Spring's day 1 is %s", got)
	}
}

func TestLogTellsOfAnotherMeaning(t *testing.T) {
	n := startNode(t)
	expectReply(t, n.dial().Do("CRON.SET", "s", "0 0 9 1-7 * MON", "q", "p"), "+OK")
	n.logged("in SPRING it means at 09:00:00 on day 1 to 7 of the month if that is Monday")
}

func TestScheduleEndsWithItsYears(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	last := time.Date(time.Now().Year()+2, 1, 1, 0, 0, 0, 0, time.UTC)
	expr := fmt.Sprint("0 0 1 1 ? ", last.Year())
	expectReply(t, c.Do("CRON.SET", "s", expr, "q", "p"), "+OK")
	n.setClock(time.Until(last) + time.Minute)
	job, _ := claimJob(t, c, "q", long)
	expectReply(t, job.Field("tick_ms"), fmt.Sprint(":", last.UnixMilli()))
	expectReply(t, c.Do("CRON.LIST").Items[0].Field("next_ms"), "$-1")
	expectReply(t, c.Do("CRON.SET", "s", expr, "q", "p"), "+OK")
	expectReply(t, c.Do("CRON.SET", "late", expr, "q", "p"),
		"-ERR the expression would never fire: its years have passed, or the clocks skip its times")
}
