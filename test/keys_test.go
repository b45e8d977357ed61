package test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// Deadlines here are either past or far off, so that the two servers' clocks cannot matter.
var keyCommands = comparison{
	templates: []string{
		"GET K", "MGET K K K", "SET K V", "SET K V O", "SET K V O O", "SET K V O O O", "SETNX K V", "SETEX K N V",
		"MSET K V K V", "MSETNX K V K V", "MSET K V K", "GETRANGE K I I", "SELECT 0",
		"DEL K K", "UNLINK K", "EXISTS K K", "TYPE K", "RENAME K K", "RENAMENX K K", "PERSIST K",
		"DECR K", "INCRBY K -7",
		"EXPIREAT K T", "EXPIREAT K T C", "PEXPIREAT K MS C C", "EXPIRE K N", "PEXPIRE K N",
		"EXPIRETIME K", "PEXPIRETIME K",
	},
	choices: map[string][]string{
		"K":  {"a", "b", "c"},
		"V":  {"x", "1", "007"},
		"C":  {"NX", "xx", "GT", "LT"},
		"I":  {"0", "1", "-1", "-2", "-9", "9"},
		"N":  {"0", "-5", "soon", "9223372036854775807"},
		"T":  {"1000", "4000000000", "4000000001", "4100000000"},
		"MS": {"1000000", "4000000000000", "4000000001000", "4100000000000"},
		"O": {
			"NX", "XX", "get", "KEEPTTL", "EX 0", "nonsense",
			"EXAT 1000", "EXAT 4000000000", "PXAT 1000500", "PXAT 4000000001500",
		},
	},
	rounds: 600,
}

func TestKeyCommandsAnswerAsRedisDoes(t *testing.T) {
	t.Parallel()
	keyCommands.run(t, startNode(t))
}

// expectTTL checks a TTL that was set after a moment. It must be exact, unless the machine has stalled since.
func expectTTL(t *testing.T, c *testkit.Conn, key string, seconds int64, since time.Time) {
	t.Helper()
	ttl := c.Int("TTL", key)
	passed := (time.Since(since) + time.Millisecond).Round(time.Second) // The server counts whole milliseconds.
	if ttl > seconds || ttl < seconds-int64(passed.Seconds()) {
		t.Errorf("%s has a TTL of %d, %v after it was given %d", key, ttl, passed, seconds)
	}
}

func TestStrings(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, began := n.dial(), time.Now()
	c.Script(`
		SET a 1 EX 1000       -> +OK
		SET a 2 NX            -> $-1
		SET a 3 GET KEEPTTL   -> $1`)
	expectTTL(t, c, "a", 1000, began)
	c.Script(`
		RENAME a b            -> +OK
		BF.ADD f x            -> :1
		MGET a b f            -> [$-1 $3 $-1]
		DBSIZE                -> :2
		INFO keyspace         -> $…db0:keys=2,expires=1,…`)
	largest, longest := strings.Repeat("v", 64<<10), strings.Repeat("k", 4096)
	expectReply(t, c.Do("SET", longest, largest), "+OK")
	expectReply(t, c.Do("SET", "k", largest+"v"), "-ERR string exceeds maximum allowed size of 65536 bytes")
	expectReply(t, c.Do("SET", longest+"k", "v"), "-ERR a key may have at most 4096 bytes")
	n.Kill()
	c = n.start().dial()
	c.Script("GET b -> $3\nDBSIZE -> :3")
	if c.Do("GET", longest).Text != largest || c.Int("TTL", "b") < 900 {
		t.Error("the largest string, or the deadline, was lost")
	}
}

func TestSetNXHasOneWinner(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	var wins atomic.Int64
	var clients sync.WaitGroup
	for range 8 {
		c := n.dial()
		clients.Go(func() {
			for _, key := range items("lock", 100) {
				if reply, _ := c.Try("SET", key, "mine", "NX"); reply.Text == "OK" {
					wins.Add(1)
				}
			}
		})
	}
	clients.Wait()
	if wins.Load() != 100 {
		t.Errorf("100 keys had %d winners", wins.Load())
	}
}

func pipeline(c *testkit.Conn, format string, keys []string) {
	var requests strings.Builder
	for _, key := range keys {
		fmt.Fprintf(&requests, format+"\r\n", key)
	}
	c.Send(requests.String())
	for range strings.Count(requests.String(), "\n") {
		c.Expect("+OK")
	}
}

func TestScanAndKeys(t *testing.T) {
	t.Parallel()
	c, keys := startNode(t).dial(), items("user:", 500)
	pipeline(c, "SET %s v", keys)
	c.Script("BF.ADD user:f x -> :1\nSET gone v PXAT 1 -> +OK")
	scan := func(options ...string) (found []string) {
		for cursor := "0"; ; {
			page := c.Do(append([]string{"SCAN", cursor}, options...)...).Items
			found, cursor = append(found, texts(page[1])...), page[0].Text
			if cursor == "0" {
				return slices.Sorted(slices.Values(found))
			}
		}
	}
	slices.Sort(keys)
	if !slices.Equal(scan("TYPE", "string"), keys) || len(scan("COUNT", "77", "MATCH", "user:1?")) != 10 ||
		len(c.Do("KEYS", "*").Items) != 501 {
		t.Errorf("SCAN found %d strings of %d", len(scan("TYPE", "string")), len(keys))
	}
	c.Script(`
		KEYS *:[e-g]                      -> [$user:f]
		SCAN 0 COUNT 1000 TYPE mbbloom--  -> [$0 [$user:f]]
		SCAN 18446744073709551615         -> [$0 []]
		SCAN x                            -> -ERR invalid cursor
		SCAN 0 COUNT 0                    -> -ERR syntax error`)
	for _, name := range []string{"MGET", "EXISTS", "DEL"} { // These are not held to one commit's size.
		if reply := c.Do(append([]string{name}, keys...)...); reply.Text != "500" && len(reply.Items) != 500 {
			t.Errorf("%s of 500 keys: %.100v", name, reply)
		}
	}
}

func TestExpiredKeysAreFreedUntouched(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	addAll(c, "f", items("item", 100_000))
	if harness.DiskUse(filepath.Join(n.dir, "filters")) < 1_000_000 {
		t.Fatal("the filter takes no disk to begin with")
	}
	pipeline(c, "SET %s v PX 300", items("s", 200))
	c.Script("PEXPIRE f 300 -> :1")
	testkit.Eventually(t, "memory and disk are free", func() bool {
		return n.metric("nextid_keys") == 0 && n.metric("nextid_filters_memory_bytes") == 0 &&
			harness.DiskUse(filepath.Join(n.dir, "filters")) < 1000
	})
	c.Script("BF.EXISTS f item1 -> :0")
}

func TestClockStepExpiresNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	c.Script("SET before v EX 1000 -> +OK\nBF.ADD f x -> :1\nEXPIRE f 1000 -> :1")
	n.setClock(day)
	c.Script(`
		SET after v EX 1000 -> +OK
		SET absolute v EXAT ` + strconv.FormatInt(time.Now().Add(day).Unix()+1000, 10) + ` -> +OK`)
	check := func(when string, least, most int64) {
		for _, key := range []string{"before", "after", "absolute", "f"} {
			if ttl := c.Int("TTL", key); ttl < least || ttl > most {
				t.Errorf("%s, %s has a TTL of %d", when, key, ttl)
			}
		}
	}
	check("after the step", 950, 1000)
	for _, restart := range []struct {
		when  string
		clock time.Duration
		boot  string
		ttl   int64
	}{
		{"after a restart", day, "first", 1000},
		{"after a step while the server was down", 2 * day, "first", 1000},
		{"after 500 s down, and a reboot", 2*day + 500*time.Second, "second", 500},
		{"with the clock back", 0, "third", 500},
	} {
		n.Kill()
		if runtime.GOOS != "linux" && restart.clock == 2*day {
			t.Skip("only Linux tells the machine's uptime")
		}
		n.boot = restart.boot
		n.setClock(restart.clock)
		c = n.start().dial()
		check(restart.when, restart.ttl-50, restart.ttl)
	}
}
