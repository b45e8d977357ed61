package test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func awaitCopies(t *testing.T, c *testkit.Conn, key string, count int) {
	t.Helper()
	testkit.Eventually(t, key+" has its copies", func() bool {
		return c.Do("BF.STATS", key).Field("copies_in_sync").Text == strconv.Itoa(count)
	})
}

func ownerOf(t *testing.T, key string, servers ...*node) *node {
	t.Helper()
	stats := servers[0].dial().Do("BF.STATS", key)
	i := slices.IndexFunc(servers, func(n *node) bool { return n.address() == stats.Field("owner").Text })
	if i < 0 {
		t.Fatalf("BF.STATS %s: %v", key, stats)
	}
	return servers[i]
}

func TestEveryKindOfFilterOutlivesItsServers(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, "--etcd-lease=2s")
	first, second := cluster.start(), cluster.start()
	c, all := first.dial(), items("", 5000)
	c.Script(`
		BF.RESERVE grown 0.001 10                  -> +OK
		BF.STATS grown                             -> [… $owner $` + first.address() + ` $copies :2 $copies_in_sync :2]
		BF.RESERVE day 0.001 100 WINDOW 86400000   -> +OK
		BF.RESERVE moment 0.001 100 WINDOW 1000    -> +OK
		BF.RESERVE mirror 0.001 10000 MIRROR grown -> +OK
		BF.ADD moment x                            -> :1
		SETBIT bits 4000000000 1                   -> :0
		SETBIT bits 7 1                            -> :0
		SETBIT bits 7 0                            -> :1
		BF.ADD deleted x                           -> :1
		DEL deleted                                -> :1`)
	addAll(c, "grown", all)
	addAll(c, "day", all)
	shape := c.Do("BF.INFO", "grown").String()

	check := func(n *node, round string) {
		c := n.dial()
		awaitReply(t, c, ":1", "BF.ADD", "day", round)
		c.Script("BF.MADD grown " + round + " -> [:1]\nBF.EXISTS mirror " + round + " -> :1")
		c.Script("GETBIT bits 4000000000 -> :1\nBITCOUNT bits -> :1\nBF.EXISTS deleted x -> :0")
		awaitReply(t, c, ":0", "BF.EXISTS", "moment", "x")
		for _, key := range []string{"grown", "day", "mirror"} {
			testkit.Equal(t, len(present(t, c, key, all)), len(all))
		}
		awaitFilters(t, c, 5)
	}
	testkit.Equal(t, second.dial().Do("BF.INFO", "grown").String(), shape)
	first.Kill()
	check(second, "streamed")
	testkit.Equal(t, second.dial().Info("filters_short_of_copies"), "5")

	// The next owner has them only from a snapshot.
	testkit.Must(t, os.RemoveAll(first.dir))
	awaitCopies(t, first.start().dial(), "grown", 2)
	testkit.Equal(t, second.dial().Info("filters_short_of_copies"), "0")
	second.Signal(syscall.SIGSTOP)
	check(first, "rebuilt")
	second.Signal(syscall.SIGCONT)
	awaitReply(t, second.dial(), ":1", "BF.EXISTS", "grown", "rebuilt")

	// And the last only from its own files.
	awaitCopies(t, first.dial(), "grown", 2)
	first.Kill()
	second.Kill()
	check(second.start(), "restarted")
}

func TestRollingRestartFailsNoLookup(t *testing.T) {
	t.Parallel()
	servers := threeServers(t)
	for i, n := range servers {
		n.dial().Script("BF.ADD f" + strconv.Itoa(i) + " x -> :1")
	}
	for i, restarted := range servers {
		var isOver atomic.Bool
		var readers sync.WaitGroup
		for _, n := range slices.Delete(slices.Clone(servers), i, i+1) {
			c := n.dial()
			readers.Go(func() {
				for i := 0; !isOver.Load(); i++ {
					if reply, err := c.Try("BF.EXISTS", "f"+strconv.Itoa(i%3), "x"); reply.Text != "1" {
						t.Errorf("got %v, %v", reply, err)
						return
					}
					time.Sleep(time.Millisecond)
				}
			})
		}
		restarted.stop()
		adds := strings.ReplaceAll("BF.ADD f0 # -> :1\nBF.ADD f1 # -> :1\nBF.ADD f2 # -> :1", "#", strconv.Itoa(i))
		servers[(i+1)%3].dial().Script(adds)
		restarted.start()
		isOver.Store(true)
		readers.Wait()
	}
}

func TestTransactionsWorkWhereverTheirFiltersAre(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, "--filter-copies=1")
	servers := []*node{cluster.start(), cluster.start(), cluster.start(), cluster.start()}
	for i, key := range []string{"a", "b", "c"} {
		servers[i].dial().Script("BF.ADD " + key + " " + key + " -> :1")
		testkit.Equal(t, ownerOf(t, key, servers...), servers[i])
	}
	c := servers[3].dial()
	c.Script("SETBIT bits 1 1 -> :0\nBF.MERGE all a b -> +OK\nBF.MEXISTS all a b c -> [:1 :1 :0]")
	reply, _ := transact(c, "SET k v", "BF.ADD c z", "BF.ADD a z", "GETBIT bits 1", "BF.EXISTS b b")
	expectReply(t, reply, "[+OK :1 :1 :1 :1]")
	awaitCopies(t, c, "c", 1)

	owner := ownerOf(t, "a", servers...)
	c = servers[(slices.Index(servers, owner)+1)%4].dial()
	c.Script("WATCH k absent -> +OK\nMULTI -> +OK\nBF.ADD a watched -> +QUEUED\nEXEC -> [:1]")
	c.Script(`
		WATCH k               -> +OK
		SET k w               -> +OK
		MULTI                 -> +OK
		BF.ADD a discarded    -> +QUEUED
		EXEC                  -> *-1
		BF.EXISTS a discarded -> :0`)
}

func TestCopiesKeepWithinMaxmemory(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	owner, small := cluster.start().dial(), cluster.start("--maxmemory=1mb").dial()
	owner.Script("BF.ADD f x -> :1")
	awaitCopies(t, owner, "f", 2)
	owner.Script("BF.RESERVE large 0.01 2000000 -> +OK\nBF.ADD large x -> :1")
	awaitCopies(t, owner, "large", 1)
	small.Script("BF.EXISTS large x -> :1")
	if used, _ := strconv.Atoi(small.Info("filters_memory_bytes")); used > 1<<20 {
		t.Errorf("the copies take %d bytes", used)
	}
	cluster.start()
	awaitCopies(t, owner, "large", 2)
}

func TestLookupsGoOnThroughEveryServerUntilTheTakeover(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, "--etcd-lease=60s")
	owner, copied := cluster.start(), cluster.start()
	owner.dial().Script("BF.ADD f x -> :1")
	awaitCopies(t, owner.dial(), "f", 2)
	third := cluster.start().dial()
	third.Script("BF.EXISTS f x -> :1\nBF.EXISTS f x -> :1")
	owner.Kill()
	time.Sleep(2 * time.Second) // The copy's grant ends.
	const addFails = "BF.ADD f y -> -TRYAGAIN the filter's owner…a copy in sync is about to take over…"
	for _, c := range []*testkit.Conn{third, copied.dial()} {
		c.Script("BF.EXISTS f x -> :1\nBF.EXISTS f y -> :0\n" + addFails)
		c.Send("BF.EXISTS f x\r\nBF.MEXISTS f y x\r\n")
		c.Expect(":1", "[:0 :1]")
	}
	testkit.Must(t, os.RemoveAll(owner.dir))
	owner.start()
	third.Script("BF.EXISTS f x -> :1\n" + addFails)
}
