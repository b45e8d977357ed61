package test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/internal/testkit"
)

// The programs share their servers, and each begins with a flush.
func TestLibrariesAnswerAsOnRedis(t *testing.T) {
	t.Parallel()
	all := startTargets(t, "--allow-flush")
	t.Run("phpredis", func(t *testing.T) {
		needs(t, "PHP with phpredis", "php", "-r", "new Redis;")
		contains(t, all.printsAsOnRedis(t, "php", "phpredis.php"), "float: 1.75\n", "transaction: [1,1]\n", "keys: 3\n")
	})
	t.Run("redis-rb", func(t *testing.T) {
		needs(t, "Ruby with redis-rb", "ruby", "-e", "require 'redis'")
		contains(t, all.printsAsOnRedis(t, "ruby", "redis_rb.rb"), "hash: [2, 3, 0.1]\n", "script: 2\n")
	})
	t.Run("redis-py", func(t *testing.T) {
		needs(t, "redis-py", "python3", "-c", "import redis")
		contains(t, all.printsAsOnRedis(t, "python3", "redis_py_resp3.py"),
			"script: {'n': 7}\n", "keys: ['h', 'order']\n")
	})
	for _, driver := range []string{"phpredis", "predis"} {
		t.Run("Laravel on "+driver, func(t *testing.T) {
			needs(t, "PHP with phpredis, Predis and Laravel's cache", "php", "-r",
				"new Redis; require 'Predis/Autoloader.php'; "+
					"require 'Illuminate/Cache/autoload.php'; require 'Illuminate/Redis/autoload.php';")
			contains(t, all.printsAsOnRedis(t, "php", "laravel.php", driver),
				`attempt 5: "ran"`, "attempt 6: false", "hit 4: 4", "hit after put: 2",
				"lock: true", "lock again: false", "wait for it: LockTimeoutException",
				"release by another: false", `lock and run: "ran"`,
				`throttle 3: "ran"`, `throttle 4: "refused"`, "funnel: [2,2]")
		})
	}
}

// aloneAndInACluster gives a test one server, and then three.
func aloneAndInACluster(t *testing.T, test func(t *testing.T, servers []*node), flags ...string) {
	t.Run("alone", func(t *testing.T) { test(t, []*node{startNode(t, flags...)}) })
	t.Run("three servers", func(t *testing.T) { test(t, threeServers(t, flags...)) })
}

func TestRedisRate(t *testing.T) {
	t.Parallel()
	aloneAndInACluster(t, func(t *testing.T, servers []*node) {
		var limiters []*redis_rate.Limiter
		for _, n := range servers {
			client := redis.NewClient(&redis.Options{Addr: n.address(), ReadTimeout: testkit.Patience})
			t.Cleanup(func() { _ = client.Close() })
			limiters = append(limiters, redis_rate.NewLimiter(client))
		}
		ctx, limit := t.Context(), redis_rate.Limit{Rate: 1, Period: time.Hour, Burst: 10}
		var allowed atomic.Int64
		var clients sync.WaitGroup
		for i := range 30 {
			clients.Go(func() {
				result, err := limiters[i%len(limiters)].Allow(ctx, "api", limit)
				if err != nil {
					t.Error(err)
					return
				}
				allowed.Add(int64(result.Allowed))
			})
		}
		clients.Wait()
		testkit.Equal(t, allowed.Load(), 10)

		refused, err := limiters[0].Allow(ctx, "api", limit)
		testkit.Must(t, err)
		testkit.Equal(t, refused.RetryAfter.Round(time.Hour), time.Hour)
		testkit.Equal(t, refused.ResetAfter.Round(time.Hour), 10*time.Hour)

		testkit.Must(t, limiters[0].Reset(ctx, "api"))
		some, err := limiters[len(limiters)-1].AllowAtMost(ctx, "api", limit, 25)
		testkit.Must(t, err)
		testkit.Equal(t, some.Allowed, 10)
	})
}
