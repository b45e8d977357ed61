package test

import (
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// The scripts have no spaces, at which a comparison would split them.
var bitmapCommands = comparison{
	templates: []string{
		"SETBIT K BIT V", "SETBIT K BIT V", "SETBIT K BIT 1", "SETBIT K BIT 1", "GETBIT K BIT", "GETBIT K BIT",
		"BITCOUNT K", "BITCOUNT K I I", "BITCOUNT K I I UNIT", "BITCOUNT K I I BIT_", "BITCOUNT K I",
		"GET K", "MGET K K", "STRLEN K", "GETRANGE K I I", "TYPE K", "DECR K", "SET K S", "SET K S O", "SETNX K S",
		"DEL K", "RENAME K K", "RENAMENX K K", "EXPIREAT K T", "EXPIRETIME K", "PERSIST K", "EXISTS K",
		"GETDEL K", "GETSET K S", "GETEX K PERSIST", "APPEND K S", "EVAL SCRIPT 1 K SMALL SMALL",
	},
	choices: map[string][]string{
		"K":     {"a", "b", "c"},
		"BIT":   {"0", "2", "3", "7", "8", "13", "70", "8191", "8192", "20000", "-1", "4294967296", "x"},
		"SMALL": {"2", "3", "7", "100"},
		"V":     {"0", "0", "1", "2", "on"},
		"I":     {"0", "1", "3", "9", "1023", "1024", "8192", "-1", "-2", "-9", "-99999", "9223372036854775807", "x"},
		"UNIT":  {"byte", "BIT", "bits", "BIT 1"},
		"BIT_":  {"bit"},
		"S":     {"", "12", "foobar"},
		"O":     {"GET", "KEEPTTL", "XX", "EXAT 4000000000"},
		"T":     {"1000", "4000000000"},
		"SCRIPT": {
			"return{redis.call('setbit',KEYS[1],ARGV[1],1),redis.call('getbit',KEYS[1],ARGV[2])," +
				"redis.call('setbit',KEYS[1],ARGV[2],0),redis.call('bitcount',KEYS[1]),redis.call('get',KEYS[1])}",
			"return{redis.call('getbit',KEYS[1],ARGV[1]),redis.call('strlen',KEYS[1])}",
		},
	},
	rounds: 360,
}

func TestBitmapsAnswerAsRedisDoes(t *testing.T) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		bitmapCommands.run(t, startNode(t))
	})
	t.Run("in a cluster", func(t *testing.T) {
		t.Parallel()
		cluster, oneKey := newCluster(t), bitmapCommands
		oneKey.choices = maps.Clone(oneKey.choices)
		oneKey.rounds, oneKey.choices["K"] = 100, []string{"a"}
		oneKey.run(t, cluster.start(), cluster.start())
	})
}

func TestBitmapsKeepToTheirLimits(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--maxmemory", "1mb")
	c := n.dial()
	c.Script(`
		SETBIT far 4294967295 1         -> :0
		STRLEN far                      -> :536870912
		BITCOUNT far 1 -1               -> :1
		BITCOUNT far 1 -2 BIT           -> :0
		GET far                         -> -ERR a reply may have 67108864 bytes of a bitmap…
		INCR far                        -> -ERR value is not an integer…
		SCAN 0 TYPE string              -> [$0 [$far]]
		BF.ADD far x                    -> -WRONGTYPE…
		BF.EXISTS far x                 -> :0
		WATCH far                       -> -WRONGTYPE…
		BF.ADD filter x                 -> :1
		SETBIT filter 1 1               -> -WRONGTYPE…
		GETBIT filter 1                 -> -WRONGTYPE…
		INCR sequence                   -> :1
		BITCOUNT sequence               -> :3
		SETBIT sequence 6 1             -> -ERR the key is a sequence…`)
	testkit.Equal(t, c.Do("GETRANGE", "far", "-2", "-1").String(), "$\x00\x01")

	pages := 0
	for pages < 2000 && c.Do("SETBIT", "far", strconv.Itoa(pages*8192), "1").String() == ":0" {
		pages++
	}
	if pages < 900 || pages > 1024 {
		t.Errorf("1 MiB held %d pages of 1 KiB", pages)
	}
	used := c.Info("filters_memory_bytes")
	c.Script("SETBIT far 99999999 1 -> -OOM…\nSETBIT far 99999999 0 -> :0\nSETBIT far 1 1 -> :0")
	n.Kill()
	c = n.start().dial()
	testkit.Equal(t, c.Int("BITCOUNT", "far"), int64(pages+2))
	testkit.Equal(t, c.Info("filters_memory_bytes"), used)
	c.Script("DEL far -> :1\nSETBIT other 99999999 1 -> :0")
}

func TestAFailingScriptSetsNoBit(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	c.Script("SETBIT b 1 1 -> :0\nSET s @ -> +OK")
	const script = `for _, key in ipairs(KEYS) do redis.call('setbit', key, 1, 0) redis.call('setbit', key, 99, 1) end
		error('stop')`
	expectReply(t, c.Do("EVAL", script, "3", "b", "s", "new"), "-ERR")
	const unchanged = "MGET b s new -> [$@ $@ $-1]"
	c.Script(unchanged)
	const clearThenFail = `EVAL "redis.call('setbit', KEYS[1], 7, 0) error('stop')" 1 b`
	reply, _ := transact(c, "SETBIT b 7 1", clearThenFail, "SETBIT b 7 0")
	expectReply(t, reply, "[:0 -ERR")
	testkit.Equal(t, reply.Items[2].String(), ":1")
	n.Kill()
	n.start().dial().Script(unchanged)
}

// Scripts, transactions and plain commands race to set each bit, beside writes that keep commits waiting.
func TestOnlyOneClientFindsABitClear(t *testing.T) {
	t.Parallel()
	const bits = 150
	n := startNode(t)
	const checkThenSet = `if redis.call('getbit', KEYS[1], ARGV[1]) == 1 then return 1 end
		redis.call('set', KEYS[2], ARGV[1]) redis.call('setbit', KEYS[1], ARGV[1], 1) return 0`
	var firsts [bits]atomic.Int32
	var racers sync.WaitGroup
	ways := []func(c *testkit.Conn, bit string) testkit.Value{
		func(c *testkit.Conn, bit string) testkit.Value { return c.Do("SETBIT", "b", bit, "1") },
		func(c *testkit.Conn, bit string) testkit.Value { return c.Do("EVAL", checkThenSet, "2", "b", "k", bit) },
		func(c *testkit.Conn, bit string) testkit.Value {
			reply, _ := transact(c, "SET k v", "SETBIT b "+bit+" 1")
			return reply.Items[1]
		},
	}
	conns := []*testkit.Conn{n.dial(), n.dial(), n.dial(), n.dial()}
	for bit := range bits {
		for i, c := range conns {
			racers.Go(func() {
				if ways[(bit+i)%len(ways)](c, strconv.Itoa(bit)).String() == ":0" {
					firsts[bit].Add(1)
				}
			})
		}
		racers.Wait()
		if firsts[bit].Load() != 1 {
			t.Fatalf("%d clients found bit %d clear", firsts[bit].Load(), bit)
		}
	}
	n.Kill()
	testkit.Equal(t, n.start().dial().Int("BITCOUNT", "b"), bits)
}
