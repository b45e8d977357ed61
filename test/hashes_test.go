package test

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

var hashAndUpdateCommands = comparison{
	templates: []string{
		"HSET K F V", "HSET K F V F V", "HSET K F V F", "HMSET K F V F V", "HSETNX K F V", "HDEL K F", "HDEL K F F F",
		"HSET K F V F V F V F V F V F V F V F V F V F V", "HMGET K F F F F F F F F F F", "HDEL K F F F F F F F F F F",
		"HGET K F", "HMGET K F F", "HGETALL K", "HKEYS K", "HVALS K", "HLEN K", "HEXISTS K F", "HSTRLEN K F",
		"HINCRBY K F V", "HINCRBY K F V", "HSCAN K 0", "HSCAN K 0 S S", "HSCAN K x",
		"GETSET K V", "GETDEL K", "GETDEL K", "GETEX K", "GETEX K E", "GETEX K E E", "APPEND K V",
		"GET K", "MGET K K", "SET K V GET", "SET K V NX", "DECR K", "TYPE K", "DEL K", "RENAME K K",
		"EXPIREAT K 4000000002", "PEXPIRETIME K", "PEXPIRETIME K",
	},
	choices: map[string][]string{
		"K": {"a", "b", "c"},
		"F": {"f", "g", "F", "count", ""},
		"V": {"x", "", "1", "-7", "007", "9223372036854775807", "-9223372036854775808"},
		"S": {"MATCH [fg]", "MATCH c*", "COUNT 1", "NOVALUES"},
		"E": {"PERSIST", "EXAT 4000000000", "pxat 4000000001500", "EXAT 1000", "EX 0", "PX -1", "KEEPTTL"},
	},
	rounds: 600,
}

func TestHashesAndUpdatesAnswerAsInRedis(t *testing.T) {
	t.Parallel()
	hashAndUpdateCommands.run(t, startNode(t))
	cluster, shorter := newCluster(t), hashAndUpdateCommands
	shorter.rounds = 100
	shorter.run(t, cluster.start(), cluster.start())
}

func TestFractionsAddUpAsInRedis(t *testing.T) {
	t.Parallel()
	if runtime.GOARCH != "amd64" {
		t.Skip("Redis's own sums have other digits on this processor")
	}
	comparison{
		templates: []string{
			"INCRBYFLOAT K N", "INCRBYFLOAT K N", "INCRBYFLOAT K N", "INCRBYFLOAT K ODD", "SET K ODD", "DEL K",
			"HINCRBYFLOAT K f N", "HINCRBYFLOAT K f N", "HINCRBYFLOAT K f ODD", "DEL K",
			"EXPIREAT K 4000000000", "EXPIRETIME K",
		},
		choices: map[string][]string{
			"K": {"a", "b"},
			"N": strings.Fields("0.1 0.2 -0.3 1 -1 10.50 5.0e3 1234567.891 -1e-17 4e-18 .5 3. +2 -0 " +
				"9223372036854775807 1E20"),
			"ODD": {
				"", "x", "inf", "-Infinity", "nan", "0x1.8p1", "0X10", "0b1", "1_0", "1e", "1p2", "010",
				"\t1", "1\t", "1,5",
				"1e4932", "1e4933", "1e-4950", "1e-4960", "1e99999999999", "0e9999",
			},
		},
		rounds: 400,
	}.run(t, startNode(t))
}

func TestHashes(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, other := n.dial(), n.dial()
	const tooLarge = "-ERR a hash may have at most 1024 fields, with 65536 bytes of names and values"
	expectReply(t, c.Do(slices.Concat([]string{"HSET", "wide"}, items("f", 2048))...), ":1024")
	expectReply(t, c.Do("HSET", "large", "f", strings.Repeat("v", 64<<10-1)), ":1")
	expectReply(t, c.Do("APPEND", "text", strings.Repeat("v", 64<<10)), ":65536")
	c.Script(`
		HSET wide f0 changed more v  -> ` + tooLarge + `
		HINCRBY wide more 1          -> ` + tooLarge + `
		HSETNX large g v             -> ` + tooLarge + `
		APPEND text v                -> -ERR string exceeds maximum allowed size of 65536 bytes
		HSET h b 1 a 2               -> :2
		EXPIRE h 1000                -> :1
		LOCK.ACQUIRE h ann 1000      -> -WRONGTYPE…
		SCAN 0 COUNT 99 MATCH ? TYPE hash -> [$0 [$h]]
		WATCH h                      -> +OK`)
	other.Script("HINCRBY h b 4 -> :5")
	c.Script("MULTI -> +OK\nHDEL h b -> +QUEUED\nEXEC -> *-1")
	n.Kill()
	n.start().dial().Script(`
		HGETALL h          -> [$b $5 $a $2]
		TTL h              -> :…
		PERSIST h          -> :1
		HMGET wide f0 more -> [$f1 $-1]
		HLEN wide          -> :1024
		HSTRLEN large f    -> :65535`)
}

func TestServersAgreeOnHashes(t *testing.T) {
	t.Parallel()
	servers := threeServers(t)
	var clients sync.WaitGroup
	for _, n := range servers { // The first of these raises the format, which must fail none of the others.
		c := n.dial()
		clients.Go(func() {
			for range 30 {
				reply, _ := c.Try("HINCRBY", "h", "n", "1")
				expectReply(t, reply, ":")
			}
		})
	}
	clients.Wait()
	left, right := servers[0].dial(), servers[1].dial()
	left.Script("HGET h n -> $90")

	// If the hash that a transaction only reads were not compared, both sides could find the other's field absent.
	for _, n := range items("", 50) {
		left.Script("HSET left" + n + " x x -> :1\nHSET right" + n + " x x -> :1")
		var theirs string
		clients.Go(func() {
			reply, _ := transact(right, "HEXISTS left"+n+" f", "HSET right"+n+" f v")
			theirs = reply.String()
		})
		reply, _ := transact(left, "HEXISTS right"+n+" f", "HSET left"+n+" f v")
		clients.Wait()
		if reply.String() == theirs {
			t.Fatalf("both sides of pair %s got %v", n, reply)
		}
	}
}

func TestFirstHashLeavesEveryServerWorking(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	first, second := cluster.start().dial(), cluster.start().dial()
	first.Script("HSET h f v -> :1")
	second.Script("HGET h f -> $v")
}

func TestHashRaisesTheFormatAndIsBackedUpAndMoved(t *testing.T) {
	t.Parallel()
	n, restored := startNode(t), newNode(t)
	n.dial().Script("HDEL h f -> :0\nHGET h f -> $-1\nGETSET k v -> $-1")
	expectFormat(t, n, "1")
	expectReply(t, n.dial().Do("EVAL", "return redis.pcall('hset', 'h', 'f', 'v')", "0"), ":1")
	expectFormat(t, n, "2")

	restored.restore(0, "Restored", n.backUp(), "--skip", "1000", "--yes")
	expectFormat(t, restored, "2")
	restored.start().dial().Script("HGETALL h -> [$f $v]")

	n.stop()
	n.exits(0, "including 2 keys", "check", "--dir", n.dir)
	n.args = newCluster(t).flags
	n.admin(0, "Moved 2 keys", "move")
	n.start().dial().Script("HGETALL h -> [$f $v]")
}
