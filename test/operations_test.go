package test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestPauseAndCancel(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	running := addJob(c, "q p")
	_, held := claimJob(t, c, "q", long)
	c.Script("JOB.PAUSE q -> +OK\nJOB.PAUSE q -> +OK\nJOB.PAUSE empty -> +OK")
	waiting, child := addJob(c, "q p UNIQUE u"), addJob(c, "next p AFTER "+running)
	n.Kill()

	c = n.start().dial()
	script(c, `
		JOB.CLAIM q 1000 WAIT 20 -> $-1
		JOB.STATS -> [… $queues [$empty [… $paused :1] $next [… $paused :0] `+
		`$q [$blocked :0 $waiting :1 $running :1 … $paused :1]] …]
		JOB.CANCEL <running>     -> :1
		JOB.CANCEL <running>     -> :0
		JOB.CANCEL 1             -> :0
		JOB.RENEW <held> 1000    -> -NOTHELD the job is cancelled…
		JOB.DONE <held>          -> -NOTHELD the job is cancelled…
		JOB.INFO <running>       -> …$state $cancelled …$outcome $cancelled …
		JOB.INFO <child>         -> …$state $blocked $why $its parent <running> is cancelled…
		JOB.CANCEL <child>       -> :1
		JOB.RETRY <child>        -> -ERR the job was cancelled before its parents were done…
		JOB.CANCEL <waiting>     -> :1
		JOB.ADD q p UNIQUE u     -> $<waiting>
		JOB.RETRYALL q           -> :0
		JOB.STATS q -> [$blocked :0 $waiting :0 $running :0 $done :0 $dead :0 $late_ms :0 $cancelled :2 $paused :1]
		JOB.RETRY <waiting>      -> +OK`, "<running>", running, "<held>", held, "<child>", child, "<waiting>", waiting)

	worker := n.dial()
	worker.Send("JOB.CLAIM q 1000000 WAIT 60000\r\n")
	testkit.Eventually(t, "the worker waits", func() bool { return c.Info("job_waiters") == "1" })
	testkit.Eventually(t, "the pause is shown", func() bool {
		_, page := n.get("/metrics")
		return strings.Contains(page, `nextid_job_queue_paused{queue="q"} 1`)
	})
	c.Script("JOB.RESUME q -> +OK")
	worker.Expect("[$id $" + waiting + " …")
}

func TestPriorityAndTimeout(t *testing.T) {
	t.Parallel()
	c := startNode(t).dial()
	for _, job := range []string{
		"f", "never PRIORITY 100 DELAY 1000000", "d PRIORITY 2", "a PRIORITY 10", "g", "e PRIORITY 2", "b PRIORITY 10",
	} {
		addJob(c, "q "+job)
	}
	c.Script(`
		JOB.DEL ` + addJob(c, "q gone PRIORITY 50") + ` -> :1
		JOB.ADD q p PRIORITY 101 -> -ERR PRIORITY must be an integer from 0 to 100…`)
	addJob(c, "q c PRIORITY 9")
	var order strings.Builder
	for _, job := range repeat(c, 8, func(int) string { return "JOB.CLAIM q 1000000" }) {
		order.WriteString(job.Field("payload").Text)
	}
	testkit.Equal(t, order.String(), "abcdefg")

	id := addJob(c, "slow p TIMEOUT 200 ATTEMPTS 1")
	job, held := claimJob(t, c, "slow", long)
	testkit.Equal(t, job.Field("timeout_ms").Text, "200")
	awaitReply(t, c, "-NOTHELD the attempt has reached its TIMEOUT", strings.Fields("JOB.RENEW "+held+" 1000000")...)
	awaitState(t, c, id, "dead")
	c.Script("JOB.INFO " + id + " -> …$why $attempt 1 was its last, and timed out …$outcome $timed_out …")
}

func TestRetryAllAndPurge(t *testing.T) {
	t.Parallel()
	const count = 250
	c := startNode(t).dial()
	ids := repeat(c, count, numbered("JOB.ADD q %d ATTEMPTS 1"))
	claims := repeat(c, count, func(int) string { return "JOB.CLAIM q 1000000" })
	repeat(c, count, func(i int) string {
		return "JOB.FAIL " + claims[i].Field("id").Text + " " + claims[i].Field("token").Text
	})
	chain := ids[0].Text
	for range 5 {
		chain = addJob(c, "q link AFTER "+chain)
	}
	c.Script(fmt.Sprintf(`
		MULTI              -> +OK
		JOB.RETRYALL q     -> +QUEUED
		JOB.ADD few p      -> +QUEUED
		JOB.PURGE few WAITING -> +QUEUED
		EXEC               -> [-ERR the queue has too many such jobs for one commit… $… :1]
		JOB.RETRYALL q     -> :%d
		JOB.PURGE q dead   -> :0
		JOB.PURGE q waiting -> :%d
		JOB.PURGE q blocked -> :5
		JOB.PURGE q waiting -> :1
		JOB.STATS          -> [… $queues [] …]`, count, count-1))
}

func TestScheduleControlsAndGraphs(t *testing.T) {
	t.Parallel()
	c := startNode(t).dial()
	const etl = "CRON.SET etl @yearly extract e PRIORITY 5 THEN a work x etl THEN b work y etl THEN load store z a,b"
	c.Script(`
		CRON.RUN etl -> -ERR there is no schedule 'etl'
		CRON.SET etl @yearly q p THEN a q p b THEN b q p a -> -ERR the step 'a' must come after the schedule's name ` +
		`or earlier steps, and 'b' is neither
		CRON.SET etl @yearly q p THEN etl q p etl           -> -ERR each step needs a name of its own…
		` + etl + ` -> +OK
		CRON.PAUSE etl -> +OK
		` + etl + ` -> +OK
		CRON.LIST -> [[… $paused :1 $priority :5 $timeout_ms $-1 $then ` +
		`[[$step $a $queue $work $after [$etl] $last_job $…] … ` +
		`[$step $load $queue $store $after [$a $b] $last_job $…]]]]
		CRON.RUN etl -> $…`)
	first := c.Do("CRON.LIST").Items[0].Field("last_job").Text
	testkit.Equal(t, c.Do("JOB.INFO", first).Field("step").Text, "etl")
	for _, step := range []string{"extract e", "work x", "work y", "store z"} {
		queue, payload, _ := strings.Cut(step, " ")
		if queue != "store" {
			c.Script("JOB.CLAIM store 1000 -> $-1")
		}
		job, held := claimJob(t, c, queue, long)
		testkit.Equal(t, job.Field("payload").Text, payload)
		c.Script("JOB.DONE " + held + " -> +OK")
	}

	// The largest graph has a queue for each job, and so the most records. Its ticks skip while one is unfinished.
	wide, after := []string{"CRON.SET", "wide", "@every 20ms", "q0", "p", "PRIORITY", "1"}, "wide"
	for i := 1; i <= 19; i++ {
		wide, after = append(wide, "THEN", fmt.Sprint(i), fmt.Sprint("q", i), "p", after), fmt.Sprint(after, ",", i)
	}
	expectReply(t, c.Do(append(wide, "THEN", "20", "q", "p", "wide")...), "-ERR THEN may be given at most 19 times")
	expectReply(t, c.Do(wide...), "+OK")
	testkit.Eventually(t, "ticks are skipped", func() bool {
		return len(c.Do("CRON.LIST").Items[1].Field("skips").Text) > 1
	})
	c.Script("CRON.PAUSE wide -> +OK\nJOB.STATS -> [$blocked :19 $waiting :1 …]")

	// Under a cancelled job the graph cannot go on, so it no longer holds the ticks up.
	c.Script(`
		JOB.CANCEL ` + c.Do("CRON.LIST").Items[1].Field("last_job").Text + ` -> :1
		JOB.CLAIM q0 1000 WAIT 100 -> $-1
		CRON.RESUME wide -> +OK`)
	claimJob(t, c, "q0", long)
	c.Script("JOB.STATS -> [$blocked :38 …]")
}

// visitedToday is the options of a LINK.RESTORE.
func visitedToday() string {
	today := time.Now().UTC().Add(-time.Minute).Format(time.DateOnly)
	return fmt.Sprintf("LASTVISIT %d DAYS %s=7", time.Now().UnixMilli(), today)
}

func TestLinkEditsAndTags(t *testing.T) {
	t.Parallel()
	n := withLinks(newNode(t, "--link-schemes", "mailto"))
	c := n.dial()
	shared := c.Do("LINK.ADD", "http://shared").Text
	script(c, `
		LINK.RESTORE old http://a?id=7#top VISITS 7 MAXVISITS 7 EXPIRES 1000000000000 <days> -> :1
		LINK.EDIT old                  -> -ERR say what to change…
		LINK.EDIT none TTL 5           -> -ERR no link has the key 'none'
		LINK.EDIT old MAXVISITS 8      -> +OK
		LINK.INFO old                  -> …$state $expired …
		LINK.EDIT old PERSIST TAGS Sale,,b|sale PASSQUERY -> +OK
		LINK.INFO old                  -> …$state $live …$pass_query :1 $tags [$b $sale] $visits_by_day [$2… :7]]
		LINK.EDIT <shared> TAGS sale   -> +OK
		LINK.FIND http://shared        -> $<shared>
		LINK.ADD http://b ALIAS b TAGS b -> $b
		LINK.SCAN 0 TAG B              -> [$0 [$b $old]]
		LINK.SCAN 0 TAG b COUNT 1      -> [$98 [$b]]
		LINK.SCAN 98 TAG b             -> [$0 [$old]]
		LINK.DEL b                     -> :1
		LINK.EDIT <shared> TTL 100 TAGS b -> +OK
		LINK.FIND http://shared        -> $-1
		LINK.SCAN 0 TAG sale           -> [$0 [$old]]
		LINK.ADD http://c TAGS 1,2,3,4,5,6,7,8,9,10,11 -> -ERR a link may have at most 10 tags
		LINK.ADD mailto:a@b PASSQUERY  -> -ERR PASSQUERY is only for http and https…
		LINK.SET old mailto:a@b        -> -ERR PASSQUERY is only for http and https…`,
		"<shared>", shared, "<days>", visitedToday())

	n.expect(http.MethodGet, "old?utm=a+b&ID=8&x=%0d%0aSet-Cookie:1", http.StatusFound,
		"http://a?id=7&utm=a+b&x=%0D%0ASet-Cookie%3A1#top", "no-store")
	n.expect(http.MethodGet, "old", http.StatusGone, "", "no-store")
	c.Script("LINK.EDIT old MAXVISITS 0 DROPQUERY -> +OK")
	n.expect(http.MethodGet, "old?utm=a", http.StatusFound, "http://a?id=7#top", "no-store")
	c.Script("LINK.EDIT old MAXVISITS 9 -> +OK\nLINK.INFO old -> …$state $used_up …$visits :9 …")
}

func TestWorkerPostsJobs(t *testing.T) {
	t.Parallel()
	hungUp := make(chan string, 2)
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch payload, _ := io.ReadAll(r.Body); string(payload) {
		case "hang":
			<-r.Context().Done()
			hungUp <- r.Header.Get("Idempotency-Key")
		case "moved":
			http.Redirect(w, r, "/", http.StatusFound)
		case "bad":
			told := []string{
				r.Header.Get("Idempotency-Key"), r.Header.Get("Nextid-Job-Attempt"), r.Header.Get("X-Team"),
			}
			http.Error(w, strings.Join(told, " "), http.StatusTeapot)
		}
	}))
	t.Cleanup(endpoint.Close)
	n := startNode(t)
	c := n.dial()
	n.launch("work", "q", "--server", n.address(), "--url", endpoint.URL,
		"--header", "X-Team: blue", "--lease", "3s", "-c", "4")
	good, moved, bad := addJob(c, "q good"), addJob(c, "q moved ATTEMPTS 1"), addJob(c, "q bad ATTEMPTS 2 BACKOFF 0")
	awaitState(t, c, good, "done")
	awaitState(t, c, moved, "dead")
	awaitState(t, c, bad, "dead")
	c.Script("JOB.INFO " + bad + " -> …$reason $status 418: " + bad + " 2 blue]]…")

	cancelled := addJob(c, "q hang")
	awaitState(t, c, cancelled, "running")
	c.Script("JOB.CANCEL " + cancelled + " -> :1")
	testkit.Equal(t, <-hungUp, cancelled)
	timedOut := addJob(c, "q hang TIMEOUT 500 ATTEMPTS 1")
	awaitState(t, c, timedOut, "dead")
	n.exits(2, "--url must start with", "work", "q", "--url", "example.com")
}
