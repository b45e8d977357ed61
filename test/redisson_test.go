package test

import (
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// CI does not build Redisson. These scripts are our own, and send the commands that 3.27's do.
const (
	// The lock is a hash with a count for its holder. Another gets the time to wait.
	lockOrWait = `local name, holder, lease = KEYS[1], ARGV[1], ARGV[2]
		if redis.call("exists", name) == 1 and redis.call("hexists", name, holder) == 0 then
			return redis.call("pttl", name)
		end
		redis.call("hincrby", name, holder, 1)
		redis.call("pexpire", name, lease)`
	renewIfHeld = `return redis.call("hexists", KEYS[1], ARGV[1]) == 1 and redis.call("pexpire", KEYS[1], ARGV[2]) or 0`
	// The outcome is kept under the request's own key, for a retry.
	unlockAndTell = `local name, channel, request, holder, publish = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2]
		local earlier = redis.call("get", request)
		if earlier or redis.call("hexists", name, holder) == 0 then return earlier and tonumber(earlier) end
		local freed = redis.call("hincrby", name, holder, -1) == 0 and 1 or 0
		if freed == 1 then redis.call("del", name) redis.call(publish, channel, 0) end
		redis.call("set", request, freed, "px", 100000)
		return freed`
	checkSize     = `assert(redis.call("hget", KEYS[1], "size") == (ARGV[1] or false), "changed")`
	renameBoth    = `redis.call("rename", KEYS[1], ARGV[1]) return redis.call("rename", KEYS[2], ARGV[2])`
	compareAndSet = `if redis.call("get", KEYS[1]) ~= ARGV[1] then return 0 end
		redis.call("set", KEYS[1], ARGV[2]) return 1`
	takeIDs = `local first, size = redis.call("get", KEYS[1]), redis.call("get", KEYS[2])
		redis.call("incrby", KEYS[1], size)
		return {first, size}`
)

func TestRedissonsCommandPattern(t *testing.T) {
	t.Parallel()
	aloneAndInACluster(t, func(t *testing.T, servers []*node) {
		first, last := servers[0], servers[len(servers)-1]
		checkRedissonLock(t, first.dial(), last.dial(), last.dial())
		checkRedissonFilter(t, first.dial(), last.dial())
		checkRedissonNumbers(t, first.dial(), last.dial())
	}, "--counter-keys", "stock:*")
}

func checkRedissonLock(t *testing.T, holder, waiter, listener *testkit.Conn) {
	const channel, lease = "redisson_lock__channel:{l}", "1000000"
	unlock := func(c *testkit.Conn, who, request string) testkit.Value {
		return c.Do("EVAL", unlockAndTell, "3", "l", channel, request, who, "PUBLISH")
	}
	for range 2 {
		expectReply(t, holder.Do("EVAL", lockOrWait, "1", "l", "ann", lease), "$-1")
	}
	if wait := waiter.Int("EVAL", lockOrWait, "1", "l", "bob", lease); wait < 900_000 || wait > 1_000_000 {
		t.Errorf("the waiter was told %d ms", wait)
	}
	expectReply(t, listener.Do("SUBSCRIBE", channel), "[$subscribe")
	expectReply(t, holder.Do("EVAL", renewIfHeld, "1", "l", "ann", "2000000"), ":1")
	expectReply(t, waiter.Do("EVAL", renewIfHeld, "1", "l", "bob", "1"), ":0")
	expectReply(t, unlock(waiter, "bob", "first"), "$-1")
	for range 2 { // The second is a retry.
		expectReply(t, unlock(holder, "ann", "second"), ":0")
	}
	waiter.Script("HGET l ann -> $1")
	expectReply(t, unlock(holder, "ann", "third"), ":1")
	listener.Expect("[$message $" + channel + " $0]")
	expectReply(t, waiter.Do("EVAL", lockOrWait, "1", "l", "bob", "50"), "$-1")

	// This holder never renews, as if it had been killed.
	testkit.Eventually(t, "the lock is free", func() bool {
		return holder.Do("EVAL", lockOrWait, "1", "l", "ann", lease).Kind == '$'
	})
	expectReply(t, waiter.Do("EVAL", renewIfHeld, "1", "l", "bob", lease), ":0")
}

// Each use of the filter is one pipeline, which first checks its settings.
func checkRedissonFilter(t *testing.T, maker, user *testkit.Conn) {
	const config = "{f}:config"
	maker.Send(testkit.Request("EVAL", checkSize, "1", config) +
		"HMSET " + config + " size 7298440 hashIterations 2\r\n")
	maker.Expect("$-1", "+OK")
	expectReply(t, user.Do("EVAL", checkSize, "1", config), "-ERR user_script:1: changed")
	check := testkit.Request("EVAL", checkSize, "1", config, "7298440")
	maker.Send(check + "SETBIT f 7298439 1\r\nSETBIT f 5 1\r\n")
	maker.Expect("$-1", ":0", ":0")
	user.Send(check + "GETBIT f 7298439\r\nGETBIT f 6\r\nHGETALL " + config + "\r\nBITCOUNT f\r\n")
	user.Expect("$-1", ":1", ":0", "[$size $7298440 $hashIterations $2]", ":2")
	expectReply(t, user.Do("EVAL", renameBoth, "2", "f", config, "g", "{g}:config"), "+OK")
	maker.Script("GETBIT g 5 -> :1\nDEL g {g}:config f " + config + " -> :2")
}

func checkRedissonNumbers(t *testing.T, one, other *testkit.Conn) {
	one.Script("SETNX ids 9007199254740993 -> :1\nSETNX {ids}:allocation 50 -> :1")
	expectReply(t, one.Do("EVAL", takeIDs, "2", "ids", "{ids}:allocation"), "[$9007199254740993 $50]")
	expectReply(t, other.Do("EVAL", takeIDs, "2", "ids", "{ids}:allocation"), "[$9007199254741043 $50]")

	one.Script("SET stock:a 5 -> +OK\nINCR stock:a -> :6\nSET order 5 -> +OK\nINCR order -> :6")
	other.Script("DECR stock:a -> :5\nGETSET stock:a 3 -> $5")
	expectReply(t, one.Do("EVAL", compareAndSet, "1", "stock:a", "3", "-2"), ":1")
	other.Script(`
		GET stock:a     -> $-2
		DECR order      -> -ERR the key is a sequence at 6…--counter-keys…
		GETSET order 3  -> -ERR the key is a sequence at 6…--counter-keys…`)
	expectReply(t, one.Do("EVAL", compareAndSet, "1", "order", "6", "3"), "-ERR the key is a sequence at 6")
	expectReply(t, one.Do("EVAL", compareAndSet, "1", "order", "6", "9"), ":1")
	other.Script("INCR order -> :10")
}
