package test

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// printsAsOnRedis runs a program whose last arguments are ports, against Redis, one server and three.
// It returns what the program printed for Redis.
func printsAsOnRedis(t *testing.T, program string, args ...string) string {
	run := func(t *testing.T, ports ...string) string {
		return runTool(t, "", program, slices.Concat(args, ports)...)
	}
	_, redisPort, err := net.SplitHostPort(startRedis(t).RemoteAddr().String())
	testkit.Must(t, err)
	want := run(t, redisPort)

	t.Run("alone", func(t *testing.T) { sameLines(t, run(t, startNode(t).port), want) })
	t.Run("three servers", func(t *testing.T) {
		cluster := newCluster(t)
		sameLines(t, run(t, cluster.start().port, cluster.start().port, cluster.start().port), want)
	})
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
	needs(t, "rate-limiter-flexible: run npm install in test/clients", "node", "-e", "require('rate-limiter-flexible'), require('ioredis')")
	contains(t, printsAsOnRedis(t, "node", "rate-limiter-flexible.mjs"),
		"consume 10: 10 used", "consume 11: refused", "while blocked: refused, 12 used, for 2 h", "reward: 3 used", "allowed at once: 10\n")
}

func TestLaravelRateLimiter(t *testing.T) {
	needs(t, "PHP with phpredis, Predis and Laravel's cache", "php", "-r",
		"new Redis; require 'Predis/Autoloader.php'; require 'Illuminate/Cache/autoload.php'; require 'Illuminate/Redis/autoload.php';")
	for _, driver := range []string{"phpredis", "predis"} {
		t.Run(driver, func(t *testing.T) {
			contains(t, printsAsOnRedis(t, "php", "laravel.php", driver), `attempt 5: "ran"`, "attempt 6: false", "hit 4: 4", "hit after put: 2")
		})
	}
}
