package test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/testkit"
)

// docs/workers.md shows from here

func newGenerator(ctx context.Context, rdb *redis.Client, pool, owner string) (*generator.Generator, error) {
	ask := func(ctx context.Context, words ...any) (map[string]int64, error) {
		cmd := redis.NewMapStringIntCmd(ctx, words...)
		_ = rdb.Process(ctx, cmd)
		return cmd.Result()
	}
	lease, err := ask(ctx, "WORKER.LEASE", pool, owner, 30_000)
	if err != nil {
		return nil, err
	}
	return generator.NewOnLease(ctx, generator.Config{}, generator.Lease{
		Worker: lease["worker"],
		From:   time.UnixMilli(lease["from_ms"]),
		Until:  time.UnixMilli(lease["until_ms"]),
		Renew: func(ctx context.Context, ttl time.Duration) (time.Time, error) {
			renewed, err := ask(ctx, "WORKER.RENEW", pool, lease["token"], ttl.Milliseconds())
			return time.UnixMilli(renewed["until_ms"]), err
		},
		Release: func(ctx context.Context, until time.Time) error {
			return rdb.Do(ctx, "WORKER.RELEASE", pool, lease["token"], "UNTIL", until.UnixMilli()).Err()
		},
	})
}

// to here

type workerLease struct{ worker, token, from, until int64 }

func askLease(t *testing.T, c *testkit.Conn, request string) workerLease {
	t.Helper()
	reply := c.Do(strings.Fields(request)...)
	return workerLease{
		worker: intField(t, reply, "worker"),
		token:  intField(t, reply, "token"),
		from:   intField(t, reply, "from_ms"),
		until:  intField(t, reply, "until_ms"),
	}
}

func TestWorkerCommands(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, before := n.dial(), time.Now().UnixMilli()
	ann, bob := askLease(t, c, "WORKER.LEASE p ann 600000 MAX 1"), askLease(t, c, "WORKER.LEASE p bob 600000 MAX 1")
	if ann.worker != 0 || bob.worker != 1 ||
		ann.from < before || ann.from > time.Now().UnixMilli() || ann.until != ann.from+600_000 {
		t.Errorf("got %+v and %+v", ann, bob)
	}
	n.Kill()
	c = n.start().dial()
	again := askLease(t, c, "WORKER.LEASE p ann 600000 MAX 1")
	if again.worker != 0 || again.from != ann.until || again.until <= again.from || again.token <= ann.token {
		t.Errorf("%+v follows %+v", again, ann)
	}
	c.Script(fmt.Sprintf(`
		WORKER.LEASE p cy 1000 MAX 1  -> -TRYAGAIN the workers from 0 to 1 are all held…
		WORKER.LEASE p/1 cy 1000      -> [$worker :0 …]
		WORKER.RENEW p %d 1000        -> -NOTHELD…
		WORKER.RELEASE p %[1]d        -> :0
		WORKER.RENEW other %[2]d 1000 -> -NOTHELD…
		WORKER.RENEW p %[2]d 1        -> [$worker :1 $token :%[2]d $from_ms :%[3]d $until_ms :%[4]d]
		WORKER.INFO p                 -> [[$worker :0 $owner $ann …] [$worker :1 $owner $bob …]]
		WORKER.RELEASE p %[2]d UNTIL %[5]d -> :1
		WORKER.RELEASE p %[2]d UNTIL %[3]d -> :0
		WORKER.RENEW p %[2]d 1000     -> -NOTHELD…
		WORKER.LEASE p cy 1000 MAX 1  -> [$worker :1 $token :… $from_ms :%[5]d …]
		WORKER.LEASE p dee 3600000 MAX 65535 -> [$worker :2 …]
		WORKER.LEASE p dee 3600001    -> -ERR ttl-ms must be an integer from 1 to 3600000…
		WORKER.LEASE %[6]s %[6]s 1    -> [$worker :0 …]
		WORKER.LEASE %[6]sx a 1       -> -ERR a pool and an owner must each have 1 to 256 bytes
		WORKER.INFO none              -> []`,
		ann.token, bob.token, bob.from, bob.until, bob.until-1, strings.Repeat("n", 256)))

	// A clock that was a day ahead leaves a span that the next owner must not be given.
	n.setClock(day)
	ahead := askLease(t, c, "WORKER.LEASE wild ann 1000")
	n.setClock(0)
	mended := askLease(t, c, "WORKER.LEASE wild ann 1000")
	if mended.worker == ahead.worker || mended.from > time.Now().UnixMilli() {
		t.Errorf("%+v follows %+v", mended, ahead)
	}
}

func TestRacingOwnersGetDifferentWorkers(t *testing.T) {
	t.Parallel()
	nodes := threeServers(t)
	workers := make([]int64, 48)
	var racers sync.WaitGroup
	for i := range workers {
		c := nodes[i%len(nodes)].dial()
		racers.Go(func() {
			reply := c.Do("WORKER.LEASE", "p", fmt.Sprint("pod", i), "600000")
			if reply.Kind == '-' {
				t.Error(reply)
			}
			workers[i], _ = strconv.ParseInt(reply.Field("worker").Text, 10, 64)
		})
	}
	racers.Wait()
	slices.Sort(workers)
	for i, worker := range workers {
		testkit.Equal(t, worker, int64(i))
	}
}

func TestGeneratorRunsOnALease(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	rdb := redis.NewClient(&redis.Options{Addr: n.address()})
	defer rdb.Close()
	start := func() (*generator.Generator, int64) {
		g, err := newGenerator(t.Context(), rdb, "orders", "pod")
		testkit.Must(t, err)
		id, err := g.Next(t.Context())
		testkit.Must(t, err)
		return g, id
	}
	closed, _ := start()
	testkit.Must(t, closed.Close())
	frozen, id := start()
	if parts, _ := generator.DefaultLayout().Decode(id); time.Until(parts.Time) > time.Second {
		t.Errorf("after a release, IDs are dated %v", parts.Time)
	}

	// A process with the same name takes over, while the first goes on.
	successor, first := start()
	ids := make([]int64, 100_000)
	testkit.Must(t, frozen.Lane(0).Fill(t.Context(), ids))
	if last := ids[len(ids)-1]; last >= first {
		t.Errorf("the old holder has reached %d, and the new one began at %d", last, first)
	}
	testkit.Must(t, frozen.Close())
	testkit.Equal(t, len(n.dial().Do("WORKER.INFO", "orders").Items), 1)
	testkit.Must(t, successor.Close())
	n.dial().Script("WORKER.INFO orders -> []")
}

// The manual's class makes IDs under a lease that is taken over, and that is too short for its IDs.
func TestPythonHolderInTheManual(t *testing.T) {
	t.Parallel()
	needs(t, "redis-py", "python3", "-c", "import redis")
	program := codeBlock(t, "docs/workers.md", "python") + `
r = redis.Redis(port=` + startNode(t).port + `, protocol=3)
first, second = Snowflakes(r, "orders", "pod", ttl_ms=20), Snowflakes(r, "orders", "pod", ttl_ms=20)
ids = []
while len(ids) < 100_000:
    ids += [holder.next() for holder in (first, second) for _ in range(5000)]
    time.sleep(0.03)
print(len(ids), len(set(ids)), {id >> 12 & 1023 for id in ids})`
	contains(t, runTool(t, "", "python3", "-c", program), "100000 100000 {0}")
}

func TestRestoreRepeatsNoSpanAndNoBackfill(t *testing.T) {
	t.Parallel()
	old, restored := startNode(t, "--backfill-node-id=1023"), newNode(t)
	c := old.dial()
	ann := askLease(t, c, "WORKER.LEASE p ann 1000")
	c.Int("NEXTID", "AT", "2024-05-17")
	backup := old.backUp()
	forgotten := askLease(t, c, "WORKER.LEASE p ann 3600000")
	old.Kill()

	restored.restore(0, "Refill the filters", backup, "--skip=0", "--yes")
	c = restored.start("--backfill-node-id=1023").dial()
	c.Script(fmt.Sprintf("WORKER.RENEW p %d 1000 -> -NOTHELD…", ann.token))
	if next := askLease(t, c, "WORKER.LEASE p ann 1000"); next.from < forgotten.until || next.token <= forgotten.token {
		t.Errorf("%+v follows %+v", next, forgotten)
	}
	c.Script("NEXTID AT 2024-05-17 -> -ERR a restore may have lost count of the IDs that AT gave as node 1023…")

	restored.stop()
	refusal := restored.start("--backfill-node-id=1022").dial().Do("NEXTID", "AT", "2024-05-17").Text
	_, advice, _ := strings.Cut(refusal, "also start the server with ")
	restored.stop()
	flags := append(strings.Fields(advice), "--backfill-node-id=1022")
	restored.start(flags...).dial().Int("NEXTID", "AT", "2024-05-17")
	testkit.Equal(t, len(strings.Fields(advice)), 2)
}
