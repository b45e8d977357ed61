package test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func addJob(c *testkit.Conn, args string) string {
	return strconv.FormatInt(c.Int(strings.Fields("JOB.ADD "+args)...), 10)
}

// claimJob returns the job, and its ID and token as a request has them.
func claimJob(t *testing.T, c *testkit.Conn, queue string, leaseMs int) (job testkit.Value, idAndToken string) {
	t.Helper()
	job = c.Do("JOB.CLAIM", queue, strconv.Itoa(leaseMs), "WAIT", "30000")
	if job.Field("id").Text == "" {
		t.Fatalf("claiming from %s: %v", queue, job)
	}
	return job, job.Field("id").Text + " " + job.Field("token").Text
}

func awaitState(t *testing.T, c *testkit.Conn, id, state string) {
	t.Helper()
	testkit.Eventually(t, "job "+id+" is "+state, func() bool {
		return c.Do("JOB.INFO", id).Field("state").Text == state
	})
}

const long = 1_000_000

func TestJobCommands(t *testing.T) {
	c := startNode(t).dial()
	later, id := addJob(c, "q later DELAY 1000000"), addJob(c, "q hello UNIQUE u")
	script(c, `
		JOB.ADD q other unique u  -> $<id>
		JOB.STATS q               -> [$blocked :0 $waiting :2 $running :0 $done :0 $dead :0 $late_ms :…]
		JOB.LIST q waiting 0      -> [$0 [$<id> $<later>]]
		JOB.CLAIM q 1000000       -> [$id $<id> $token :1 $attempt :1 $payload $hello $due_ms :1… `+
		`$tick_ms $-1 $timeout_ms $-1]
		JOB.CLAIM q 1000 WAIT 20  -> $-1
		JOB.RENEW <id> 1 2000000  -> +OK
		JOB.RENEW <id> 2 1000     -> -NOTHELD…
		JOB.DONE <id> 0           -> -NOTHELD…
		JOB.RETRY <id>            -> -ERR the job is running, and only a dead one…
		JOB.DONE <id> 1 first     -> +OK
		JOB.DONE <id> 1 second    -> +OK
		JOB.FAIL <id> 1           -> -NOTHELD the job is done…
		JOB.RENEW <id> 1 1000     -> -NOTHELD…
		JOB.INFO <id> -> [$id $<id> $queue $q $state $done $why $-1 $payload $hello $result $first $unique $u `+
		`…$attempts [[$attempt :1 $token :1 … $outcome $done $reason $-1]] `+
		`$priority :0 $timeout_ms $-1 $step $-1]
		JOB.ADD q again UNIQUE u  -> $<id>
		JOB.DEL <id>              -> :1
		JOB.DEL <id>              -> :0
		JOB.INFO <id>             -> $-1
		JOB.DONE <id> 1           -> -NOTHELD there is no such job…
		JOB.STATS -> [$blocked :0 $waiting :1 $running :0 $done :0 $dead :0 $late_ms :0 `+
		`$queues [$q [$blocked :0 $waiting :1 …]] $cancelled :0]
		JOB.ADD q p AFTER <id>    -> -ERR the parent <id> is unknown…
		JOB.ADD q p AFTER x       -> -ERR AFTER must be a job's ID…
		JOB.ADD q p AT 1798211169 -> -ERR AT takes Unix milliseconds, and 1798211169 looks like seconds…
		JOB.ADD q p DELAY 1 AT 1798211169000 -> -ERR syntax error: DELAY and AT exclude each other…[AFTER id]...…
		JOB.LIST q gone 0         -> -ERR …must be one of…
		JOB.LIST q dead 12        -> -ERR invalid cursor`, "<id>", id, "<later>", later)
	expectReply(t, c.Do("JOB.ADD", "a b", "p"),
		"-ERR a queue must have 1 to 128 bytes of text, with no spaces, and 'a b' does not")
	if addJob(c, "q p UNIQUE u") == id || addJob(c, "other p UNIQUE u") == addJob(c, "q p UNIQUE u") {
		t.Error("a UNIQUE key outlived its job, or its queue")
	}
}

func TestTwoFailuresThenSuccessIsDoneAtAttemptThree(t *testing.T) {
	c := startNode(t).dial()
	id := addJob(c, "q p BACKOFF 20")
	_, first := claimJob(t, c, "q", long)
	c.Script("JOB.FAIL " + first + " refused -> +OK")
	_, second := claimJob(t, c, "q", 1)
	_, third := claimJob(t, c, "q", long)
	script(c, `
		JOB.FAIL <1> again -> +OK
		JOB.DONE <1>       -> -NOTHELD…
		JOB.DONE <2>       -> -NOTHELD the lease has lapsed
		JOB.FAIL <2>       -> -NOTHELD the lease has lapsed
		JOB.DONE <3>       -> +OK
		JOB.INFO <id> -> …$state $done …$attempt :3 $max_attempts :3 …`+
		`$outcome $failed $reason $refused]…$outcome $lapsed …$outcome $done …`,
		"<id>", id, "<1>", first, "<2>", second, "<3>", third)
}

func TestDeadParentBlocksItsChildUntilRetried(t *testing.T) {
	t.Parallel()
	c := startNode(t, "--job-retention", "1s").dial()
	early, parent := addJob(c, "early p"), addJob(c, "q p ATTEMPTS 1")
	child := addJob(c, "next p AFTER "+early+" AFTER "+parent+" AFTER "+parent)
	childless := addJob(c, "early p UNIQUE u")
	for range 2 {
		_, held := claimJob(t, c, "early", long)
		c.Script("JOB.DONE " + held + " -> +OK")
	}
	claimJob(t, c, "q", 1)
	awaitState(t, c, parent, "dead")
	awaitState(t, c, childless, "")
	script(c, `
		JOB.INFO <child> -> …$state $blocked $why $its parent <parent> is dead…`+
		`$parents [[$id $<early> $state $done] [$id $<parent> $state $dead]]…
		JOB.INFO <parent>  -> …$children [$<child>]…
		JOB.INFO <early>   -> …$state $done…
		JOB.DEL <early>    -> -ERR the job has blocked children, such as <child>…
		JOB.DEL <parent>   -> -ERR the job has blocked children…
		JOB.CLAIM next 100 -> $-1
		JOB.RETRY <parent> -> +OK`, "<child>", child, "<parent>", parent, "<early>", early)
	_, held := claimJob(t, c, "q", long)
	c.Script("JOB.DONE " + held + " -> +OK\nJOB.CLAIM next 1000000 -> [$id $" + child + " …")
	awaitState(t, c, early, "")
}

func TestWideFansAndLargePayloads(t *testing.T) {
	t.Parallel()
	const width = 300
	n := startNode(t)
	c := n.dial()
	root, after := addJob(c, "root p"), ""
	for _, id := range repeat(c, width, func(int) string { return "JOB.ADD middle p AFTER " + root }) {
		after += " AFTER " + id.Text
	}
	payload := strings.Repeat("x", 512<<10)
	join := addJob(c, "join "+payload+after)
	_, held := claimJob(t, c, "root", long)
	c.Script("JOB.DONE " + held + " -> +OK")
	n.Kill() // Most of the children have yet to be told.
	c = n.start().dial()
	awaitReply(t, c, fmt.Sprint("[$blocked :0 $waiting :", width), "JOB.STATS", "middle")

	listed := 0
	for cursor := "0"; listed == 0 || cursor != "0"; {
		page := c.Do("JOB.LIST", "middle", "WAITING", cursor, "COUNT", "70")
		cursor, listed = page.Items[0].Text, listed+len(page.Items[1].Items)
	}
	claims := repeat(c, width, func(int) string { return "JOB.CLAIM middle 1000000" })
	finish := func(i int) string {
		return "JOB.DONE " + claims[i].Field("id").Text + " " + claims[i].Field("token").Text
	}
	repeat(c, width-1, finish)
	c.Script("JOB.CLAIM join 1000 -> $-1\n" + finish(width-1) + " -> +OK")
	job, _ := claimJob(t, c, "join", long)
	if job.Field("id").Text != join || job.Field("payload").Text != payload || listed != width {
		t.Errorf("%d were listed, and the last job is %.100v", listed, job)
	}
}

func TestDueJobIsNeverEarlyAndWakesAWorker(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	const workers = 20
	var running sync.WaitGroup
	for range workers {
		worker := n.dial()
		running.Go(func() {
			job, _ := worker.Try("JOB.CLAIM", "q", "1000000", "WAIT", "50000")
			due, err := strconv.ParseInt(job.Field("payload").Text, 10, 64)
			if now := time.Now().UnixMicro(); err != nil || now < due {
				t.Errorf("got %v at %d", job, now)
			}
		})
	}
	quitter := n.dial()
	quitter.Send("JOB.CLAIM q 1000000 WAIT 50000\r\n")
	testkit.Eventually(t, "all wait", func() bool { return c.Info("job_waiters") == "21" })
	testkit.Must(t, quitter.Close())
	testkit.Eventually(t, "one has left", func() bool { return c.Info("job_waiters") == "20" })
	at := time.Now().UnixMilli() + 150
	for i := range workers / 2 {
		addJob(c, fmt.Sprint("q ", 1000*at, " AT ", at))
		addJob(c, fmt.Sprint("q ", time.Now().UnixMicro()+int64(i)*7000, " DELAY ", 7*i))
	}
	running.Wait()
}

func TestJobsSurviveAKillAndClockSteps(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	id := addJob(c, "q p")
	addJob(c, "q later DELAY 600000")
	job, held := claimJob(t, c, "q", 600_000)
	n.setClock(day)
	c.Script("JOB.CLAIM q 1000 WAIT 50 -> $-1\nJOB.RENEW " + held + " 600000 -> +OK")
	n.Kill()
	n.setClock(-day)
	c = n.start().dial()
	c.Script("JOB.CLAIM q 1000 -> $-1\nJOB.DONE " + held + " -> +OK\nJOB.DEL " + id + " -> :1")
	addJob(c, "q p")
	if next, _ := claimJob(t, c, "q", long); intField(t, next, "token") <= intField(t, job, "token") {
		t.Errorf("%v came after %v", next, job)
	}
}

func TestJobsLeaveRoomInEtcd(t *testing.T) {
	c := newCluster(t, "--etcd-jobs-space", "1100").start().dial()
	id := addJob(c, "q p")
	_, held := claimJob(t, c, "q", long)
	c.Script(`
		JOB.ADD q p -> -OOM the jobs have used…
		JOB.DONE ` + held + ` result -> +OK
		JOB.DEL ` + id + ` -> :1
		JOB.ADD q p -> $…`)
}
