package test

import (
	"math/rand/v2"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func startRedis(t *testing.T, flags ...string) *testkit.Conn {
	if _, err := exec.LookPath("redis-server"); err != nil {
		testkit.Lacks(t, "redis-server")
	}
	port := harness.FreePort()
	args := slices.Concat(flags, []string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir()})
	redis, err := harness.Start(nil, "redis-server", args...)
	testkit.Must(t, err)
	t.Cleanup(redis.Kill)
	testkit.Must(t, redis.AwaitAnswer(harness.Loopback(port)))
	return testkit.Dial(t, harness.Loopback(port))
}

// A comparison sends the same seeded random commands to nextid and to Redis, and wants the same replies, types and all.
// Half are in RESP2 and half in RESP3, and a third are in transactions.
type comparison struct {
	// Each word of a template that is among the choices is replaced by one of them. A choice is split at its
	// spaces, so it may be several words. The empty choice is one empty word.
	templates []string
	choices   map[string][]string
	// A round is five commands.
	rounds int
}

// run gives each round to one of the servers, which must be one cluster.
func (c comparison) run(t *testing.T, servers ...*node) {
	t.Helper()
	redis, random := startRedis(t), rand.New(rand.NewPCG(3, 4))
	var conns []*testkit.Conn
	for _, n := range servers {
		conns = append(conns, n.dial())
	}
	for _, protocol := range []string{"2", "3"} {
		for _, conn := range append(conns, redis) {
			conn.Do("HELLO", protocol)
		}
		for round := range c.rounds / 2 {
			ours := conns[random.IntN(len(conns))]
			for _, words := range c.round(random, round%3 == 0) {
				got, want := ours.Do(words...), redis.Do(words...)
				if !reflect.DeepEqual(got, want) {
					t.Fatalf("RESP%s, round %d: %q\n got %.500q\nwant %.500q", protocol, round, words, got, want)
				}
			}
		}
	}
}

func (c comparison) round(random *rand.Rand, isTransaction bool) (requests [][]string) {
	for range 5 {
		requests = append(requests, c.command(random))
	}
	if isTransaction {
		requests = append(append([][]string{{"MULTI"}}, requests...), []string{"EXEC"})
	}
	return requests
}

func (c comparison) command(random *rand.Rand) (words []string) {
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for word := range strings.FieldsSeq(pick(c.templates)) {
		if choices := c.choices[word]; choices != nil {
			word = pick(choices)
		}
		words = append(words, strings.Split(word, " ")...)
	}
	return words
}
