package test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestFlushIsRefusedUnlessAllowed(t *testing.T) {
	t.Parallel()
	startNode(t).dial().Script(`
		INCR s         -> :1
		FLUSHALL       -> -ERR …would then repeat their values…--allow-flush
		FLUSHDB ASYNC  -> -ERR …--allow-flush
		INCR s         -> :2`)
}

// fillForFlush stores some of everything, and more keys, links and jobs than one batch takes.
func fillForFlush(t *testing.T, c *testkit.Conn, count int) {
	pipeline(c, "SET %s v", items("key", count))
	addLinks(c, count)
	for _, reply := range repeat(c, count, numbered("JOB.ADD many p UNIQUE u%d")) {
		expectReply(t, reply, "$")
	}
	parent := addJob(c, "q parent")
	addJob(c, "q grandchild AFTER "+addJob(c, "q child AFTER "+parent))
	c.Script(`
		HSET h f v                       -> :1
		INCRBY plain 5                   -> :5
		SEQ.CREATE ranged                -> +OK
		INCR ranged                      -> :1
		BF.ADD filter x                  -> :1
		SETBIT bitmap 9 1                -> :0
		LINK.ADD http://a ALIAS menu     -> $menu
		LINK.ADD http://a ALIAS Retired  -> $Retired
		LINK.DEL Retired                 -> :1
		CRON.SET nightly @daily q p      -> …
		SERIES.CREATE order A{SEQ:3}     -> +OK
		SERIES.NEXT order                -> $A001
		SERIES.CREATE bill B{SEQ:3} LEDGER -> +OK
		SERIES.NEXT bill ONCE token      -> $B001`)
}

const flushed = `
	DBSIZE             -> :0
	BF.EXISTS filter x -> :0
	GETBIT bitmap 9    -> :0
	LINK.SCAN 0        -> [$0 []]
	CRON.LIST          -> []
	JOB.STATS many     -> [$blocked :0 $waiting :0 $running :0 $done :0 $dead :0 …
	JOB.STATS q        -> [$blocked :0 $waiting :0 $running :0 $done :0 $dead :0 …
	SERIES.NEXT order  -> -ERR no such series…
	WORKER.INFO pool   -> []`

// marks are an ID, a lock's token, a job's token, a worker's token, and the two ends of its span.
type marks struct{ id, lock, job, worker, from, until int64 }

// takeMarks leaves the lock, the job and the worker held.
func takeMarks(t *testing.T, c *testkit.Conn, owner string) marks {
	addJob(c, "held p")
	job, _ := claimJob(t, c, "held", long)
	lease := c.Do("WORKER.LEASE", "pool", owner, "1000000", "MAX", "0")
	return marks{
		c.Int("NEXTID"), c.Int("LOCK.ACQUIRE", "lock", owner, "1000000"), intField(t, job, "token"),
		intField(t, lease, "token"), intField(t, lease, "from_ms"), intField(t, lease, "until_ms"),
	}
}

func (before marks) expectBelow(t *testing.T, after marks) {
	t.Helper()
	if after.id <= before.id || after.lock <= before.lock || after.job <= before.job ||
		after.worker <= before.worker || after.from < before.until {
		t.Errorf("before the flush %+v, and after it %+v", before, after)
	}
}

func TestFlushRemovesAllButTheHighWaterMarks(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--allow-flush")
	n.setClock(day)
	c := n.start().dial()
	fillForFlush(t, c, 1100)
	before := takeMarks(t, c, "ann")
	c.Send("SET last v\r\nFLUSHALL\r\n")
	c.Expect("+OK", "+OK")
	c.Script(flushed + `
		MULTI    -> +OK
		FLUSHDB  -> -ERR…
		DISCARD  -> +OK`)

	n.Kill()
	n.exits(0, "including 0 keys", "check", "--dir", n.dir)
	n.setClock(day - day/48) // Only the stored marks can now keep IDs and spans above the earlier ones.
	c = n.start().dial()
	c.Script(flushed)
	before.expectBelow(t, takeMarks(t, c, "bob"))
	fillForFlush(t, c, 1)
	c.Script("FLUSHDB SYNC -> +OK")
	fillForFlush(t, c, 1)
}

func TestFlushReachesTheWholeCluster(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, "--allow-flush")
	holder, flusher := cluster.start().dial(), cluster.start().dial()
	fillForFlush(t, holder, 150)
	before := takeMarks(t, holder, "ann")
	flusher.Script("FLUSHALL -> +OK")
	holder.Script(flushed + "\nSEQ.INFO ranged -> $-1")

	// This also finds a new kind of record that the flush leaves behind.
	prefix := cluster.flags[3] + "/"
	left, err := dialSharedEtcd(t).Get(t.Context(), prefix, clientv3.WithPrefix())
	testkit.Must(t, err)
	kept := strings.Fields("cluster/ nodes/ keys/clock k/ tokens workers/ links/head jobs/head jobs/totals")
	for _, pair := range left.Kvs {
		key := strings.TrimPrefix(string(pair.Key), prefix)
		if !slices.ContainsFunc(kept, func(start string) bool { return strings.HasPrefix(key, start) }) {
			t.Errorf("the flush left %q", key)
		}
		if strings.HasSuffix(key, "/head") {
			contains(t, string(pair.Value), `"items":0,"bytes":0`)
		}
	}

	before.expectBelow(t, takeMarks(t, flusher, "bob"))
	fillForFlush(t, flusher, 1)
	number := holder.Do("SERIES.NEXT", "order").Text
	if number <= "A002" || number == flusher.Do("SERIES.NEXT", "order").Text {
		t.Errorf("the other server gave %s, from its range of the old series", number)
	}
}

func TestMemoryUsage(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	owner, other := cluster.start().dial(), cluster.start().dial()
	owner.Do("SET", "string", strings.Repeat("v", 10_000))
	owner.Do("HSET", "hash", "f", strings.Repeat("v", 20_000))
	owner.Script("INCR sequence -> :1\nBF.RESERVE filter 0.01 100000 -> +OK\nSETBIT bitmap 0 1 -> :0")
	filter := owner.Do("BF.INFO", "filter", "SIZE").Items[0].Text
	size, err := strconv.ParseInt(filter, 10, 64)
	testkit.Must(t, err)
	for _, c := range []*testkit.Conn{owner, other} {
		for key, least := range map[string]int64{"string": 10_000, "hash": 20_000, "sequence": 8, "filter": size} {
			if got := c.Int("MEMORY", "USAGE", key, "SAMPLES", "0"); got < least || got > least+300 {
				t.Errorf("%s takes %d bytes; want a little over %d", key, got, least)
			}
		}
		inScript := c.Int("EVAL", "return redis.call('memory', 'usage', KEYS[1])", "1", "bitmap")
		testkit.Equal(t, inScript, owner.Int("MEMORY", "USAGE", "bitmap"))
		c.Script("MEMORY USAGE absent -> $-1\nMEMORY USAGE hash SAMPLES -1 -> -ERR syntax error")
	}
}
