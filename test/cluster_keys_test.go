package test

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nextid-project/nextid/test/harness"
)

func TestAnyServerAnswersAsRedisDoes(t *testing.T) {
	t.Parallel()
	cluster, shorter := newCluster(t), keyCommands
	shorter.rounds = 300
	shorter.run(t, cluster.start(), cluster.start())
}

func TestServersAgreeOnStrings(t *testing.T) {
	t.Parallel()
	servers := threeServers(t)
	var wins, both atomic.Int64
	var clients sync.WaitGroup
	for i := range 6 {
		c, mine, theirs := servers[i%3].dial(), []string{"left", "right"}[i%2], []string{"right", "left"}[i%2]
		clients.Go(func() {
			for _, n := range items("", 100) {
				if reply, _ := c.Try("SET", "lock"+n, "mine", "NX"); reply.Text == "OK" {
					wins.Add(1)
				}
				// If what a transaction read were not compared, both sides could find the other's key absent.
				if reply, _ := transact(c, "EXISTS "+theirs+n, "SETNX "+mine+n+" v"); reply.String() == "[:0 :1]" {
					both.Add(1)
				}
			}
		})
	}
	clients.Wait()
	if wins.Load() != 100 || both.Load() != 100 {
		t.Errorf("100 keys had %d winners, and 100 pairs had %d who came first", wins.Load(), both.Load())
	}
	c := servers[0].dial()
	c.Script("DBSIZE -> :300")
	if len(c.Do("KEYS", "lock*").Items) != 100 {
		t.Errorf("KEYS gives %v", c.Do("KEYS", "lock*"))
	}
}

func TestExpiryIgnoresWallClocks(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	first, ahead, behind := cluster.start(), cluster.node(), cluster.node()
	first.dial().Script("SET k v EX 1000 -> +OK")
	ahead.setClock(day)
	behind.setClock(-day)
	ahead.boot, behind.boot = "one machine", "another"
	ahead.start()
	behind.start().dial().Script("SET other v EX 1000 -> +OK")
	check := func(servers ...*node) {
		for _, n := range servers {
			c := n.dial()
			c.Script("SET k v NX -> $-1")
			if c.Int("TTL", "k") < 900 || c.Int("TTL", "other") < 900 || c.Int("TTL", "other") > 1000 {
				t.Errorf("the TTLs are %d and %d", c.Int("TTL", "k"), c.Int("TTL", "other"))
			}
		}
	}
	check(first, ahead, behind)
	ahead.stop()
	behind.stop()
	first.dial().Script("SET soon v PX 1 -> +OK")
	awaitReply(t, first.dial(), ":0", "EXISTS", "soon")
	first.stop()
	check(ahead.start())
}

func TestSequencesAcrossServers(t *testing.T) {
	t.Parallel()
	servers := threeServers(t)
	taken := make([][]int64, len(servers))
	servers[0].dial().Script("SEQ.CREATE s -> +OK")
	var clients sync.WaitGroup
	for i, n := range servers {
		c := n.dial()
		clients.Go(func() { taken[i] = takeValues(c, "s", 1+i*25, 20_000, new(atomic.Int64)) })
	}
	clients.Wait()
	all := slices.Sorted(slices.Values(slices.Concat(taken...)))
	isUnsorted := func(v []int64) bool { return !slices.IsSorted(v) }
	if len(all) < 60_000 || len(slices.Compact(slices.Clone(all))) != len(all) ||
		slices.ContainsFunc(taken, isUnsorted) {
		t.Errorf("%d values, of which %d differ", len(all), len(slices.Compact(all)))
	}
	if mark := servers[0].dial().Int("GET", "s"); mark < all[len(all)-1] {
		t.Errorf("GET gives %d, after %d", mark, all[len(all)-1])
	}

	servers[0].dial().Script("SEQ.CREATE ordered CACHE 1 -> +OK")
	for i := range int64(30) {
		if got := servers[i%3].dial().Int("INCR", "ordered"); got != i+1 {
			t.Fatalf("value %d of CACHE 1 is %d", i+1, got)
		}
	}
}

func TestChangeToASequenceReachesEveryServer(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"DEL":    "DEL s -> :1",
		"expiry": "PEXPIRE s 1 -> :1",
		"RENAME": "RENAME s moved -> +OK",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			network, cluster := harness.NewProxy(t, sharedEtcd().Address), newCluster(t)
			here, cutOff := cluster.start().dial(), cluster.start("--etcd", network.Address).dial()
			here.Script("SEQ.CREATE s START 1000 CACHE 1000000 -> +OK\nINCR s -> :1000")
			cutOff.Script("INCR s -> :1001000")
			network.Set(harness.Refuse)
			here.Script(change)
			awaitReply(t, here, ":0", "EXISTS", "s")
			here.Script("KEYS s -> []\nSET s 5 -> +OK\nINCR s -> :6")
			cutOff.Script("INCR s -> -TRYAGAIN…")
			network.Set(harness.None)
			awaitReply(t, cutOff, ":", "INCR", "s")
			if value := cutOff.Int("INCR", "s"); value < 7 || value > 1000 {
				t.Errorf("it went on with %d", value)
			}
		})
	}
	t.Run("SET", func(t *testing.T) {
		t.Parallel()
		cluster := newCluster(t)
		here, there := cluster.start().dial(), cluster.start().dial()
		there.Script("SEQ.CREATE s CACHE 1000000 -> +OK\nINCR s -> :1")
		here.Script("SET s 999999 -> -ERR the key is a sequence at 1000000, and 999999 is lower…\nSET s 5000000 -> +OK")
		time.Sleep(3 * time.Second)
		there.Script("INCR s -> :5000001")
	})
}

func TestUnconfirmedCommitIsReportedAndDropsTheRange(t *testing.T) {
	t.Parallel()
	network := harness.NewProxy(t, sharedEtcd().Address)
	c := clusterAt(t, network.Address).start().dial()
	c.Script("SEQ.CREATE s CACHE 100 -> +OK\nINCR s -> :1")
	network.LoseRepliesAfter("unconfirmed")
	reply, _ := transact(c, "SET s 500", "SET k unconfirmed", "BF.RESERVE f 0.01 100")
	expectReply(t, reply, "-UNCERTAIN")
	network.Set(harness.None)
	awaitReply(t, c, "$unconfirmed", "GET", "k")
	c.Script("INCR s -> :501\nBF.ADD f x -> :1\nBF.EXISTS f x -> :1")
	if !strings.HasPrefix(c.Info("filters"), "1") {
		t.Errorf("%s filters are in memory", c.Info("filters"))
	}
}
