package test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/nextid-project/nextid/internal/testkit"
)

// runTool runs a client program, and returns all that it printed.
func runTool(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testkit.Lacks(t, program)
	}
	tool := exec.CommandContext(t.Context(), program, args...)
	tool.Dir, tool.Stdin = "clients", strings.NewReader(input)
	output, err := tool.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", tool, err, output)
	}
	return string(output)
}

// needs skips a test unless a probe for some library succeeds.
func needs(t *testing.T, what, program string, args ...string) {
	t.Helper()
	probe := exec.Command(program, args...)
	probe.Dir = "clients"
	if probe.Run() != nil {
		testkit.Lacks(t, what)
	}
}

func TestGoRedis(t *testing.T) {
	n, ctx := startNode(t, "--requirepass", "secret", "--node-id", "5"), t.Context()
	for _, protocol := range []int{0, 2} {
		client := redis.NewClient(&redis.Options{Addr: n.address(), Password: "secret", Protocol: protocol})
		t.Cleanup(func() { _ = client.Close() })
		id, err := client.Do(ctx, "NEXTID").Int64()
		testkit.Must(t, err)

		transaction := client.TxPipeline()
		batch := transaction.Do(ctx, "NEXTIDS", 3)
		_, err = transaction.Exec(ctx)
		testkit.Must(t, err)
		ids, err := batch.Int64Slice()
		testkit.Must(t, err)
		commands, err := client.Command(ctx).Result()
		testkit.Must(t, err)
		if len(ids) != 3 || ids[0] <= id || id>>12&1023 != 5 || commands["nextids"].Arity != -2 {
			t.Errorf("got %d, %v and %+v", id, ids, commands["nextids"])
		}
	}
}

func TestGoRedisBloomHelpers(t *testing.T) {
	for _, protocol := range []int{3, 2} {
		client, ctx := redis.NewClient(&redis.Options{Addr: startNode(t).address(), Protocol: protocol}), t.Context()
		t.Cleanup(func() { _ = client.Close() })
		got := fmt.Sprintln(
			client.BFReserveExpansion(ctx, "f", 0.001, 1000, 4).Val(), client.BFAdd(ctx, "f", "a").Val(),
			client.BFMAdd(ctx, "f", "a", "b").Val(), client.BFExists(ctx, "f", "b").Val(),
			client.BFMExists(ctx, "f", "a", "c").Val(),
			client.BFInsert(ctx, "g", &redis.BFInsertOptions{Capacity: 10, Error: 0.01, NonScaling: true}, "a").Val(),
			client.BFCard(ctx, "f").Val(), client.BFInfo(ctx, "f").Val().ExpansionRate,
			client.BFInfoCapacity(ctx, "g").Val().Capacity)
		if want := "OK true [false true] true [true false] [true] 2 4 10\n"; got != want {
			t.Errorf("RESP%d: got %swant %s", protocol, got, want)
		}
	}
}

func TestRueidis(t *testing.T) {
	address := startNode(t, "--node-id", "5").address()
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{address}})
	testkit.Must(t, err)
	defer client.Close()
	ctx := t.Context()
	id, err := client.Do(ctx, client.B().Arbitrary("NEXTID").Build()).ToString()
	testkit.Must(t, err)
	parts, err := client.Do(ctx, client.B().Arbitrary("DECODEID", id).Build()).AsMap()
	testkit.Must(t, err)
	field := parts["node"]
	if node, _ := field.AsInt64(); node != 5 {
		t.Errorf("%s decodes to %v", id, parts)
	}
	err = client.DoCache(ctx, client.B().Get().Key("k").Cache(), time.Minute).Error()
	if err == nil || rueidis.IsRedisNil(err) {
		t.Errorf("a cached read gave %v; want a refusal", err)
	}
}

func TestRedisCLI(t *testing.T) {
	n := startNode(t)
	cli := func(input string, args ...string) string {
		return runTool(t, input, "redis-cli", append([]string{"-p", n.port}, args...)...)
	}
	id := strings.TrimSpace(cli("", "NEXTID"))
	contains(t, cli("", "-3", "--no-raw", "DECODEID", id), `1# "id" => "`+id+`"`)
	contains(t, cli("help NEXTID\nhelp client setinfo\n"),
		"[SHARD n|KEY text] [FORMAT DEC|INT|HEX|BASE62]", "never been given", "LIB-NAME|LIB-VER value")
	contains(t, cli(strings.Repeat("NEXTID\r\n", 5000), "--pipe"), "errors: 0, replies: 5000")
	contains(t, cli("SET user:1 v\nhelp BF.RESERVE\n")+cli("", "--scan"),
		"error-rate capacity [EXPANSION n]", "user:1\n")
}

func TestRedisBenchmark(t *testing.T) {
	n := startNode(t)
	output := runTool(t, "", "redis-benchmark", "-p", n.port, "-n", "2000", "-q", "-t", "ping,incr") +
		runTool(t, "", "redis-benchmark", "-p", n.port, "-n", "3200", "-q", "-P", "16", "NEXTID")
	contains(t, output, "PING_INLINE: ", "PING_MBULK: ", "INCR: ", "NEXTID: ", "requests per second")
	if issued := n.metric("nextid_ids_total"); issued < 3200 || strings.Contains(output, "WARN") {
		t.Errorf("%v IDs were issued, and it said:\n%s", issued, output)
	}
}

func TestNodeClients(t *testing.T) {
	needs(t, "node-redis and ioredis: run npm install in test/clients",
		"node", "-e", "require('redis'), require('ioredis')")
	contains(t, runTool(t, "", "node", "node-clients.mjs", startNode(t).port), "node-redis passed", "ioredis passed")
}

func TestRedisPy(t *testing.T) {
	t.Parallel()
	needs(t, "redis-py", "python3", "-c", "import redis")
	contains(t, runTool(t, "", "python3", "redis_py.py", startNode(t).port), "RESP2 passed", "RESP3 passed")
}
