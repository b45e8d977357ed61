package test

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// targets are the ports of a Redis, of a single server and of a cluster, which several programs may use in turn.
type targets struct {
	redis, alone string
	cluster      []string
}

func startTargets(t *testing.T, flags ...string) (all targets) {
	_, port, err := net.SplitHostPort(startRedis(t).RemoteAddr().String())
	testkit.Must(t, err)
	all.redis, all.alone = port, startNode(t, flags...).port
	for _, n := range threeServers(t, flags...) {
		all.cluster = append(all.cluster, n.port)
	}
	return all
}

// printsAsOnRedis runs a program whose last arguments are ports, against each target.
// It returns what that printed for Redis.
func (all targets) printsAsOnRedis(t *testing.T, program string, args ...string) string {
	run := func(t *testing.T, ports ...string) string {
		return runTool(t, "", program, slices.Concat(args, ports)...)
	}
	want := run(t, all.redis)
	t.Run("alone", func(t *testing.T) { sameLines(t, run(t, all.alone), want) })
	t.Run("three servers", func(t *testing.T) { sameLines(t, run(t, all.cluster...), want) })
	return want
}

func sameLines(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(want, "\n")
	if len(gotLines) != len(wantLines) {
		t.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
	for i, line := range gotLines {
		if line != wantLines[i] {
			t.Errorf("got %q; Redis gave %q", line, wantLines[i])
		}
	}
}

func TestRateLimiterFlexible(t *testing.T) {
	needs(t, "rate-limiter-flexible: run npm install in test/clients",
		"node", "-e", "require('rate-limiter-flexible'), require('ioredis')")
	contains(t, startTargets(t).printsAsOnRedis(t, "node", "rate-limiter-flexible.mjs"),
		"consume 10: 10 used", "consume 11: refused", "while blocked: refused, 12 used, for 2 h",
		"reward: 3 used", "allowed at once: 10\n")
}
