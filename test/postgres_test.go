package test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testpg"
	"github.com/nextid-project/nextid/test/harness"
)

// sharedPostgres serves all the tests that do it no harm, each with a database of its own. TestMain closes it.
var (
	sharedPostgres *testpg.Server
	startPostgres  = sync.OnceValue(func() (err error) {
		sharedPostgres, err = testpg.New("fsync=off")
		return err
	})
)

func newDatabase(t *testing.T) (name, url string) {
	testpg.Need(t)
	testkit.Must(t, startPostgres())
	name = sharedPostgres.NewDatabase(t)
	return name, sharedPostgres.URL(name)
}

func postgresFlag(t *testing.T) string {
	_, url := newDatabase(t)
	return "--postgres=" + url
}

// onPostgres reports whether a family's test is running under TestFamiliesOnPostgres.
func onPostgres(t *testing.T) bool { return strings.HasPrefix(t.Name(), "TestFamiliesOnPostgres") }

func nameOf(test func(*testing.T)) string {
	_, name, _ := strings.Cut(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name(), ".Test")
	return name
}

// collectionTests run on every engine.
var collectionTests = []func(*testing.T){
	TestPageGivesEachMatchingLinkOnce,
	TestLinkCommands, TestLinkPipelinesAndScan, TestRedirects, TestLinksAndMaxVisitsSurviveKills,
	TestAliasesThatArePaths, TestLinkImportFromBitly,

	TestJobCommands, TestTwoFailuresThenSuccessIsDoneAtAttemptThree, TestDeadParentBlocksItsChildUntilRetried,
	TestWideFansAndLargePayloads,
	TestDueJobIsNeverEarlyAndWakesAWorker, TestJobsSurviveAKillAndClockSteps, TestScheduleCommands,
	TestMissedTicksAndOverlap,
	TestPauseAndCancel, TestPriorityAndTimeout, TestRetryAllAndPurge, TestScheduleControlsAndGraphs,
	TestLinkEditsAndTags,
	TestListingsRunInOrderInATransaction, TestNothingWaitsInsideExec,
}

// Each node that these tests start has a database of its own.
func TestFamiliesOnPostgres(t *testing.T) {
	for _, test := range collectionTests {
		t.Run(nameOf(test), test)
	}
}

func expectRows(t *testing.T, url, sql, want string) {
	t.Helper()
	got, err := testpg.Query(url, sql)
	testkit.Must(t, err)
	testkit.Equal(t, got, want)
}

func (n *node) postgres(code int, says string, args ...string) {
	n.t.Helper()
	n.exits(code, says, slices.Concat([]string{"postgres"}, args, n.flags())...)
}

func TestServersStartTogetherAndShareADatabase(t *testing.T) {
	t.Parallel()
	name, url := newDatabase(t)
	pooled := testpg.URLAt(sharedPostgres.Pool(t), name)
	cluster := newCluster(t)
	nodes := []*node{
		cluster.node("--postgres", url),
		cluster.node("--postgres", url),
		cluster.node("--postgres", pooled),
	}
	for _, n := range nodes {
		n.begin()
	}
	var conns []*testkit.Conn
	for _, n := range nodes {
		testkit.Must(t, n.AwaitAnswer(n.address()))
		conns = append(conns, n.dial())
		awaitReply(t, n.dial(), "$-1", "LINK.GET", "a")
	}

	// Each of these is made once, whoever wins.
	var racers sync.WaitGroup
	replies := make([]string, len(conns))
	for i, c := range conns {
		racers.Go(func() {
			for n := range 40 {
				link := c.Do("LINK.ADD", fmt.Sprint("http://a/", n))
				replies[i] += fmt.Sprint(link, c.Do("JOB.ADD", "q", "p", "UNIQUE", fmt.Sprint(n)))
			}
		})
	}
	racers.Wait()
	if replies[0] != replies[1] || replies[1] != replies[2] || strings.Contains(replies[0], "-") {
		t.Errorf("the servers answered %q", replies)
	}
	expectRows(t, url, "SELECT count(*), count(DISTINCT url) FROM nextid.links", "40|40")
	expectRows(t, url, "SELECT queue, state, convert_from(payload, 'UTF8'), count(*) FROM nextid.jobs GROUP BY 1, 2, 3",
		"q|waiting|p|40")

	// A worker wakes at another server's job, with a notification and without. Tokens rise across servers.
	var last int64
	for i := range 6 {
		worker, adder := conns[i%3], conns[(i+1)%3]
		worker.Send("JOB.CLAIM wake 100000 WAIT 20000\r\n")
		testkit.Eventually(t, "the worker waits", func() bool { return nodes[i%3].dial().Info("job_waiters") == "1" })
		id, claim := addJob(adder, "wake p"), worker.Receive()
		token := intField(t, claim, "token")
		if claim.Field("id").Text != id || token <= last {
			t.Errorf("after the token %d, %s was added and %v claimed", last, id, claim)
		}
		last = token
	}
	cluster.start().dial().Script(`
		JOB.STATS -> -TRYAGAIN the jobs are in PostgreSQL; start this server with --postgres
		NEXTID    -> $…`)
}

func TestTransactionWithKeysAndADatabase(t *testing.T) {
	t.Parallel()
	n := startNode(t, postgresFlag(t), "--allow-flush")
	c := n.dial()
	c.Script(`
		MULTI                     -> +OK
		JOB.ADD q p               -> +QUEUED
		SET k v                   -> +QUEUED
		LINK.ADD http://a ALIAS a -> +QUEUED
		JOB.ADD q p AFTER 1       -> +QUEUED
		JOB.STATS                 -> +QUEUED
		GET k                     -> +QUEUED
		EXEC -> [$… +OK $a -ERR the parent 1 is unknown… [$blocked :0 $waiting :1 … $queues [$q […]] …] $v]
		WATCH k                   -> +OK`)
	n.dial().Do("SET", "k", "w")
	c.Script("MULTI -> +OK\nLINK.DEL a -> +QUEUED\nEXEC -> *-1\nLINK.GET a -> $http://a")
	c.Script("FLUSHALL -> +OK\nLINK.GET a -> $-1\nJOB.STATS -> [… $waiting :0 … $queues [] …]")
}

func TestWrongDatabasesAreRefused(t *testing.T) {
	t.Parallel()
	_, url := newDatabase(t)
	owner, other := startNode(t, "--postgres", url), newNode(t, "--postgres", url)
	c := owner.dial()
	addJob(c, "q p")
	_, held := claimJob(t, c, "q", long)
	other.refusesToStart("belongs to another server or cluster")

	testkit.Must(t, testpg.Exec(url, "UPDATE nextid.meta SET version = version + 1"))
	const refusal = "-TRYAGAIN the store is unavailable: PostgreSQL: " +
		"the database cannot be used: its schema has version"
	awaitReply(t, c, refusal, "JOB.STATS")
	owner.stop()
	owner.refusesToStart("from a newer nextid")
	testkit.Must(t, testpg.Exec(url, "UPDATE nextid.meta SET version = version - 1"))
	owner.refusesToStart("it is empty", postgresFlag(t))

	c = owner.start().dial()
	other.postgres(0, "now this server's", "adopt")
	c.Script("JOB.ADD q p -> -TRYAGAIN…\nNEXTID -> $…")
	c = other.start().dial()
	c.Script("JOB.DONE " + held + " -> +OK")
	addJob(c, "q p")
	if job, _ := claimJob(t, c, "q", long); len(job.Field("token").Text) < 10 {
		t.Errorf("the tokens began again: %v", job)
	}
}

func TestPasswordOfTheDatabaseIsNeverShown(t *testing.T) {
	t.Parallel()
	const password = "s3cr@t/word"
	name, url := newDatabase(t)
	setUp := "CREATE USER guarded PASSWORD '" + password + "'; CREATE SCHEMA nextid AUTHORIZATION guarded"
	testkit.Must(t, testpg.Exec(url, setUp))
	file, at := tempFile(t, "\ufeff"+password+"\r\n"), "@"+sharedPostgres.Address+"/"+name

	for url, says := range map[string]string{
		"postgres://guarded:s3cr" + at:              "password authentication failed",
		"postgres://guarded:" + password + "%" + at: "cannot be read",
	} {
		n := newNode(t, "--postgres", url)
		n.begin()
		if code := n.Wait(); code != 1 || !strings.Contains(n.Output(), says) || strings.Contains(n.Output(), "s3cr") {
			t.Errorf("exit code %d, and:\n%s", code, n.Output())
		}
	}
	n := startNode(t, "--postgres", "postgres://guarded"+at, "--postgres-password-file", file)
	n.dial().Script("LINK.ADD http://a ALIAS a -> $a\nCONFIG GET postgres -> []")
}

func TestOutageOfTheDatabase(t *testing.T) {
	t.Parallel()
	name, _ := newDatabase(t)
	network := harness.NewProxy(t, sharedPostgres.Address)
	n := withLinks(newNode(t, "--postgres", testpg.URLAt(network.Address, name), "--link-stale", "1h"))
	c := n.dial()
	c.Script(`
		LINK.ADD http://a ALIAS hot             -> $hot
		LINK.ADD http://a ALIAS cold            -> $cold
		LINK.ADD http://a ALIAS few MAXVISITS 9 -> $few`)
	n.expectStatuses(map[string]int{"hot": http.StatusFound, "few": http.StatusFound})

	network.LoseRepliesAfter("farewell")
	c.Script("JOB.ADD q p -> $…")
	c.Script("JOB.ADD q farewell -> -UNCERTAIN…")
	network.Set(harness.Refuse)
	awaitReply(t, c, "-TRYAGAIN", "JOB.STATS")
	c.Script("JOB.ADD q p -> -TRYAGAIN…\nLINK.GET hot -> -TRYAGAIN…\nNEXTID -> $…\nSET k v -> +OK")
	testkit.Eventually(t, "a stale link is used", func() bool {
		n.expectStatuses(map[string]int{"hot": http.StatusFound})
		return n.metric("nextid_link_stale_redirects_total") > 0
	})
	n.expectStatuses(map[string]int{"cold": http.StatusServiceUnavailable, "few": http.StatusServiceUnavailable})
	testkit.Equal(t, n.metric("nextid_postgres_failing"), 1)

	n.Kill()
	c = n.start().dial()
	c.Script(`
		NEXTID    -> $…
		JOB.STATS -> -TRYAGAIN the store is unavailable: PostgreSQL cannot be reached; the server's log says why`)
	network.Set(harness.None)
	awaitReply(t, c, "[$blocked :0 $waiting :2 ", "JOB.STATS")
}

func (n linkNode) expectStatuses(byKey map[string]int) {
	n.t.Helper()
	for key, want := range byKey {
		testkit.Equal(n.t, fmt.Sprint(key, n.open(key).status), fmt.Sprint(key, want))
	}
}

func TestRestoredDatabaseGivesNoTokenTwice(t *testing.T) {
	t.Parallel()
	name, url := newDatabase(t)
	n := newNode(t)
	addJob(n.start("--postgres", url).dial(), "q p")
	n.stop()
	earlier := sharedPostgres.URL(sharedPostgres.NewDatabase(t, name))
	lost, held := claimJob(t, n.start("--postgres", url).dial(), "q", long)
	n.Kill()

	c := n.start("--postgres", earlier).dial()
	again, _ := claimJob(t, c, "q", long)
	if again.Field("id").Text != lost.Field("id").Text ||
		intField(t, again, "token") <= intField(t, lost, "token") {
		t.Errorf("%v follows %v", again, lost)
	}
	c.Script("JOB.DONE " + held + " -> -NOTHELD…")

	// A backup of the server says what it lacks, and goes on with the same database.
	backup, restored := filepath.Join(t.TempDir(), "backup"), newNode(t, "--postgres", earlier)
	n.exits(0, "pg_dump --schema nextid", "backup", backup, "--server", n.address())
	n.stop()
	restored.restore(0, "Refill", backup, "--skip=0", "--yes")
	restored.start().dial().Script("JOB.STATS q -> [$blocked :0 $waiting :0 $running :1 …]")
}

// fillCollections makes one of everything, and returns the requests that show it.
func fillCollections(t *testing.T, c *testkit.Conn) (requests [][]string) {
	keys, parent := addLinks(c, 250), addJob(c, "q parent UNIQUE u PRIORITY 3 TIMEOUT 1000000")
	child := addJob(c, "q child AFTER "+parent)
	addJob(c, "finished p")
	done, held := claimJob(t, c, "finished", long)
	script(c, `
		JOB.DONE `+held+` result -> +OK
		LINK.DEL `+keys[0]+`     -> :1
		LINK.RESTORE café http://a VISITS 7 MAXVISITS 9 EXPIRES 4000000000000 PERMANENT TAGS a,b PASSQUERY <days> -> :1
		CRON.SET nightly @yearly q payload TZ Asia/Tokyo THEN next q more nightly -> +OK
		CRON.PAUSE nightly -> +OK
		JOB.PAUSE finished -> +OK`, "<days>", visitedToday())
	return [][]string{
		{"LINK.SCAN", "0", "COUNT", "1000"},
		{"LINK.INFO", "café"},
		{"LINK.SCAN", "0", "TAG", "b"},
		{"LINK.FIND", "https://example.com/249"},
		{"LINK.ADD", "http://b", "ALIAS", keys[0]},
		{"JOB.INFO", parent},
		{"JOB.INFO", child},
		{"JOB.INFO", done.Field("id").Text},
		{"JOB.ADD", "q", "p", "UNIQUE", "u"},
		{"JOB.LIST", "q", "blocked", "0"},
		{"JOB.STATS", "finished"},
		{"CRON.LIST"},
	}
}

func repliesTo(c *testkit.Conn, requests [][]string) (replies string) {
	for _, request := range requests {
		replies += c.Do(request...).String() + "\n"
	}
	return replies
}

func TestMoveIntoPostgres(t *testing.T) {
	t.Parallel()
	for source, flags := range map[string]func(*testing.T) []string{
		"folder": func(*testing.T) []string { return nil },
		"etcd":   func(t *testing.T) []string { return newCluster(t).flags },
	} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			checkMove(t, startNode(t, flags(t)...))
		})
	}
}

func checkMove(t *testing.T, n *node) {
	name, url := newDatabase(t)
	requests := fillCollections(t, n.dial())
	before := repliesTo(n.dial(), requests)
	n.stop()
	n.refusesToStart("run `nextid postgres move`", "--postgres", url)

	network := harness.NewProxy(t, sharedPostgres.Address)
	network.LoseRepliesAfter("example.com/200")
	n.postgres(1, "until this command has run to its end", "move", "--postgres", testpg.URLAt(network.Address, name))
	n.refusesToStart("run it again", "--postgres", url)
	n.postgres(0, "Copied 251 links.\nCopied 3 jobs.\nCopied 1 schedule.", "move", "--postgres", url)

	c := n.start("--postgres", url).dial()
	if after := repliesTo(c, requests); after != before {
		t.Errorf("before the move:\n%s\nafter it:\n%s", before, after)
	}
	_, held := claimJob(t, c, "q", long)
	c.Script(`
		JOB.DONE ` + held + ` -> +OK
		JOB.CLAIM q 1000 -> […$payload $child …]
		LINK.ADD http://new ALIAS new -> $new`)
	n.stop()
	n.postgres(0, "Done", "move", "--postgres", url)
	n.start("--postgres", url).dial().Script("LINK.GET new -> $http://new")
}

func TestServerWithADatabaseMovesIntoACluster(t *testing.T) {
	t.Parallel()
	database := postgresFlag(t)
	n := startNode(t, database)
	c := n.dial()
	addJob(c, "q later DELAY 3600000")
	addJob(c, "q now")
	first, held := claimJob(t, c, "q", long)
	n.stop()
	cluster := newCluster(t)
	waiting := cluster.start(database)
	c = waiting.dial()
	c.Script("JOB.STATS -> -TRYAGAIN…wait for `nextid cluster move`…")
	n.args = append(n.args, cluster.flags...)
	n.admin(0, "Moved", "move")

	awaitReply(t, c, "[$blocked :0 $waiting :1 $running :1", "JOB.STATS")
	c.Script("JOB.CLAIM q 1000 -> $-1")
	waiting.logged("the cluster's format has risen")
	c = n.start().dial()
	c.Script("JOB.CLAIM q 1000 -> $-1\nJOB.DONE " + held + " -> +OK")
	addJob(c, "q next")
	next, _ := claimJob(t, c, "q", long)
	if intField(t, next, "token") <= intField(t, first, "token") {
		t.Errorf("%v follows %v", next, first)
	}
}

func TestDoneJobsMakeRoomOnEtcd(t *testing.T) {
	t.Parallel()
	n := newCluster(t).start("--etcd-jobs-space=40kb", "--job-retention=1h")
	c := n.dial()
	var ids []string
	for i := range 80 {
		queue := fmt.Sprint("q", i%2)
		ids = append(ids, addJob(c, fmt.Sprint(queue, " p UNIQUE u", i)))
		_, held := claimJob(t, c, queue, long)
		c.Script("JOB.DONE " + held + " -> +OK")
	}
	c.Script("JOB.INFO " + ids[0] + " -> $-1\nJOB.INFO " + ids[79] + " -> […$state $done …]")
	for i, id := range ids {
		testkit.Equal(t, addJob(c, fmt.Sprint("q", i%2, " p UNIQUE u", i)), id)
	}
	awaitReply(t, c, "-OOM the jobs have used their", "JOB.ADD", "q0", "p")
	c.Script("JOB.STATS -> […$done :0 …]")
	if n.metric("nextid_jobs_evicted_total") != 80 {
		t.Error("not all the done jobs were evicted")
	}
}
