package test

import (
	"errors"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/nextid-project/nextid/internal/testkit"
)

func goRedis(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: startNode(t).address()})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestRedsync(t *testing.T) {
	client := goRedis(t)
	locks := redsync.New(goredis.NewPool(client))
	mutex := func(ttl time.Duration) *redsync.Mutex {
		return locks.NewMutex("job", redsync.WithExpiry(ttl), redsync.WithTries(1000),
			redsync.WithRetryDelay(10*time.Millisecond),
			redsync.WithTimeoutFactor(1))
	}
	first, second := mutex(time.Hour), mutex(time.Second)
	testkit.Must(t, first.Lock())
	client.Expire(t.Context(), "job", time.Minute)
	extended, err := first.Extend()
	if !extended || second.TryLock() == nil || client.TTL(t.Context(), "job").Val() <= time.Minute {
		t.Fatalf("it was not extended (%v), or not held", err)
	}
	if released, err := first.Unlock(); !released {
		t.Fatal(err)
	}
	testkit.Must(t, second.TryLock())
	testkit.Must(t, first.Lock()) // It waits for the second to expire.
	if released, _ := second.Unlock(); released {
		t.Error("an expired lock was released")
	}
}

func TestRedislock(t *testing.T) {
	locks, ctx := redislock.New(goRedis(t)), t.Context()
	first, err := locks.ObtainMulti(ctx, []string{"a", "b"}, time.Minute, &redislock.Options{Metadata: "note"})
	testkit.Must(t, err)
	if _, err := locks.Obtain(ctx, "b", time.Minute, nil); !errors.Is(err, redislock.ErrNotObtained) {
		t.Fatalf("a held lock gave %v", err)
	}
	testkit.Must(t, first.Refresh(ctx, time.Hour, nil))
	if ttl, err := first.TTL(ctx); ttl <= time.Minute {
		t.Fatalf("its TTL is %v, %v", ttl, err)
	}
	sameToken := &redislock.Options{Token: first.Token(), Metadata: "note"}
	_, err = locks.ObtainMulti(ctx, []string{"a", "b"}, time.Minute, sameToken)
	testkit.Must(t, errors.Join(err, first.Release(ctx)))

	expiring, err := locks.Obtain(ctx, "a", time.Second, nil)
	testkit.Must(t, err)
	retrying := &redislock.Options{RetryStrategy: redislock.LinearBackoff(10 * time.Millisecond)}
	_, err = locks.Obtain(ctx, "a", time.Minute, retrying)
	if released := expiring.Release(ctx); err != nil || !errors.Is(released, redislock.ErrLockNotHeld) {
		t.Errorf("after expiry: %v and %v", err, released)
	}
}

func TestRedisPyLock(t *testing.T) {
	needs(t, "redis-py", "python3", "-c", "import redis")
	contains(t, runTool(t, "", "python3", "redis_py_lock.py", startNode(t).port), "RESP2 passed", "RESP3 passed")
}

func TestNodeRedlock(t *testing.T) {
	needs(t, "redlock: run npm install in test/clients", "node", "-e", "require('redlock')")
	contains(t, runTool(t, "", "node", "redlock.mjs", startNode(t).port), "redlock passed")
}
