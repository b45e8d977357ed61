package job

import (
	"context"
	"flag"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testpg"
)

var queueNames = []string{"a", "a:b"}

// A trial runs commands with no background work but its own, and skips time.
type trial struct {
	*rapid.T
	world *collectiontest.World
	jobs  *Jobs
	run   func(string) testkit.Value

	ids       []string
	parents   map[string][]string
	claims    []testkit.Value
	completed map[string]string // tokens, by ID
}

func (x *trial) do(format string, args ...any) testkit.Value {
	reply := x.run(fmt.Sprintf(format, args...))
	isMentioned := func(fault string) bool { return strings.Contains(reply.Text, fault) }
	if slices.ContainsFunc([]string{"damaged", "internal", "too large"}, isMentioned) {
		x.Fatalf("%s: %v", fmt.Sprintf(format, args...), reply)
	}
	return reply
}

func (x *trial) someID() string {
	return rapid.SampledFrom(append([]string{"0"}, x.ids...)).Draw(x.T, "id")
}

func (x *trial) add() {
	options := []string{"", "", "DELAY 500000", "UNIQUE u", "BACKOFF 0", "PRIORITY 3", "PRIORITY 9 TIMEOUT 50000"}
	request := fmt.Sprint("JOB.ADD ", rapid.SampledFrom(queueNames).Draw(x.T, "queue"), " p ATTEMPTS 2 ",
		rapid.SampledFrom(options).Draw(x.T, "option"))
	var parents []string
	for range rapid.IntRange(0, 3).Draw(x.T, "parents") {
		parents = append(parents, x.someID())
	}
	reply := x.do("%s", strings.Join(append([]string{request}, parents...), " AFTER "))
	if reply.Kind == '$' && !slices.Contains(x.ids, reply.Text) {
		x.ids, x.parents[reply.Text] = append(x.ids, reply.Text), parents
	}
}

func (x *trial) claim(queue string) (job testkit.Value, found bool) {
	job = x.do("JOB.CLAIM %s 100000", queue)
	if job.Kind != '*' {
		return job, false
	}
	id := job.Field("id").Text
	for _, parent := range x.parents[id] {
		if x.completed[parent] == "" {
			x.Fatalf("%s was claimed before its parent %s was done", id, parent)
		}
	}
	if x.completed[id] != "" {
		x.Fatalf("%s was claimed after it was done", id)
	}
	x.claims = append(x.claims, job)
	return job, true
}

func (x *trial) end(claim testkit.Value, verb string) {
	id, token := claim.Field("id").Text, claim.Field("token").Text
	if x.do("JOB.%s %s %s 100000", verb, id, token).Text != "OK" || verb != "DONE" {
		return
	}
	if earlier := x.completed[id]; earlier != "" && earlier != token {
		x.Fatalf("%s was completed twice", id)
	}
	x.completed[id] = token
}

func (x *trial) pass(d time.Duration) {
	x.world.Clock.CatchUp(x.world.Clock.Now() + clock.Of(d))
	for _, name := range slices.Repeat(queueNames, 3) {
		testkit.Must(x, x.jobs.background(func(tx *jobTx) { tx.maintain(name) }))
	}
}

// check compares the three places that know a job's state.
func (x *trial) check() {
	for _, queue := range queueNames {
		stats := x.do("JOB.STATS %s", queue)
		for s := range states {
			listed := x.do("JOB.LIST %s %v 0 COUNT 1000", queue, s).Items[1].Items
			if fmt.Sprint(len(listed)) != stats.Field(s.String()).Text {
				x.Fatalf("%v are %v, and the counts are %v", listed, s, stats)
			}
			for _, id := range listed {
				if info := x.do("JOB.INFO %s", id.Text); info.Field("state").Text != s.String() {
					x.Fatalf("listed as %v: %v", s, info)
				}
			}
		}
	}
}

// drain must get every job done, and then removed, so that nothing is left.
func (x *trial) drain() {
	for round := 0; x.jobs.records.Usage().Items > 0; round++ {
		if round > 3+2*len(x.ids) {
			x.Fatalf("jobs are stuck: %v", x.do("JOB.STATS"))
		}
		for _, id := range x.ids {
			x.do("JOB.RETRY %s", id)
			why := x.do("JOB.INFO %s", id).Field("why").Text
			if strings.Contains(why, "cancelled") { // Nothing else would end it.
				x.do("JOB.CANCEL %s", id)
			}
		}
		for _, queue := range queueNames {
			for job, found := x.claim(queue); found; job, found = x.claim(queue) {
				x.end(job, "DONE")
			}
		}
		x.pass(2 * time.Hour)
	}
	testkit.Must(x, checkEmpty(x.Context(), x.world, x.jobs))
}

// checkEmpty fails if anything is left of the jobs.
func checkEmpty(ctx context.Context, world *collectiontest.World, js *Jobs) error {
	if world.URL != "" {
		left, err := testpg.Query(world.URL, `SELECT 'job ' || id FROM nextid.jobs
			UNION ALL SELECT 'edge to ' || child FROM nextid.job_edges
			UNION ALL SELECT 'count of ' || queue FROM nextid.job_counts GROUP BY queue, state HAVING sum(jobs) <> 0`)
		if left != "" {
			return fmt.Errorf("these are left: %s", left)
		}
		return err
	}
	return engine.Visit(ctx, world.Engine, engine.Prefix(root), func(entry engine.Entry) error {
		if entry.Key != totalsKey && entry.Key != engine.HeadKey(Collection) || js.records.Usage().Bytes != 0 {
			return fmt.Errorf("%q is left, with %+v", entry.Key, js.records.Usage())
		}
		return nil
	})
}

// limitCases gives a subtest fewer cases on an engine where each command takes a few trips.
// It does nothing if -rapid.checks has been given.
func limitCases(t *testing.T) {
	const fewCases = "10"
	checks, isGiven := flag.Lookup("rapid.checks"), false
	flag.Visit(func(given *flag.Flag) { isGiven = isGiven || given == checks })
	if isGiven || path.Base(t.Name()) == "local" {
		return
	}
	usual := checks.Value.String()
	testkit.Must(t, checks.Value.Set(fewCases))
	t.Cleanup(func() { testkit.Must(t, checks.Value.Set(usual)) })
}

func TestEveryJobEndsOnceAndLeavesNothing(t *testing.T) {
	collectiontest.EachEngine(t, Collection, tablesAt, func(t *testing.T, world *collectiontest.World) {
		jobs := start(t, world)
		testkit.Must(t, jobs.Close())
		run := world.Client(jobs.Family()).Do
		limitCases(t)
		rapid.Check(t, func(t *rapid.T) {
			x := &trial{
				T: t, world: world, jobs: jobs, run: run,
				parents: map[string][]string{}, completed: map[string]string{},
			}
			for range 60 {
				switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
				case action < 3:
					x.add()
				case action < 5:
					x.claim(rapid.SampledFrom(queueNames).Draw(t, "queue"))
				case action < 8 && len(x.claims) > 0:
					age := rapid.IntRange(0, len(x.claims)-1).Draw(t, "claim")
					x.end(x.claims[len(x.claims)-1-age], []string{"DONE", "FAIL", "RENEW"}[action-5])
				case action == 8:
					verb := rapid.SampledFrom([]string{"JOB.DEL", "JOB.RETRY", "JOB.CANCEL"}).Draw(t, "verb")
					x.do("%s %s", verb, x.someID())
				default:
					x.pass(time.Duration(rapid.IntRange(1, 12).Draw(t, "minutes")) * time.Minute)
				}
			}
			x.check()
			x.drain()
		})
	})
}
