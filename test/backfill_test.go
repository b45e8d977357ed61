package test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/testkit"
)

const smallTicks = "--layout=time:41,node:4,seq:2"

func TestBackfillCommands(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.dial().Script("NEXTID AT 2024-05-17 -> -ERR AT needs a node ID of its own…")
	n.stop()
	n.start("--backfill-node-id=0", "--node-id=1")
	n.dial().Script("NEXTID AT 2024-05-17 -> -ERR a server has issued IDs as node 0…")
	n.stop()
	n.exits(2, "are both 5", "--backfill-node-id=5", "--node-id=5")
	c := n.start("--backfill-node-id=1023").dial()
	c.Script(fmt.Sprintf(`
		DECODEID %s -> [… $time $2024-05-17T01:30:00.123Z … $node :1023 …]
		NEXTIDS 2 AT 1715904000000 FORMAT INT -> [:… :…]
		NEXTIDS 1025 AT 2024-05-17 -> -ERR with AT, count must be from 1 to 1024
		NEXTID AT 1715904000       -> -ERR AT: "1715904000" is in 1970 as Unix milliseconds…
		NEXTID AT 2019-12-31       -> -ERR AT: 2019-12-31T00:00:00Z is before the epoch…
		NEXTID AT 2080-01-01       -> -ERR AT: 2080-01-01T00:00:00.000Z is in the future`,
		c.Do("NEXTID", "AT", "2024-05-17 09:30:00.123+08:00").Text))
	if ids := texts(c.Do("NEXTIDS", "1024", "AT", "2024-05-17")); len(ids) != 1024 || !increases(ids) {
		t.Errorf("%d IDs that do not all increase", len(ids))
	}

	var eighths [8]int
	for i := range 400 {
		eighths[c.Int("NEXTID", "AT", fmt.Sprint(1715904000000+i*1000))%8]++
	}
	for _, count := range eighths {
		if count < 20 {
			t.Fatalf("id %% 8 falls as %v", eighths)
		}
	}

	n.stop()
	n.refusesToStart("set aside for NEXTID AT", "--node-id=1023")
	n.start("--backfill-node-id=1023", "--min-id", "600000000000000000").dial().Script(`
		NEXTID AT 2024-05-17 -> -ERR AT: the IDs of 2024-05-17T00:00:00.000Z are not above --min-id…
		NEXTID AT 2025-01-01 -> $…`)
}

// backfilled checks that IDs are new, and dated within a second of when they were asked for.
type backfilled struct{ seen sync.Map }

func (b *backfilled) ask(t *testing.T, c *testkit.Conn, seed uint64, count int) {
	layout, _ := generator.ParseLayout(smallTicks[len("--layout="):])
	random := rand.New(rand.NewPCG(seed, 0))
	for range count {
		// Times that are this many ticks apart share a counter.
		at := time.UnixMilli(1715904000000 + random.Int64N(8) + 1_048_573*random.Int64N(3))
		reply := c.Do("NEXTID", "AT", fmt.Sprint(at.UnixMilli()))
		id, err := strconv.ParseInt(reply.Text, 10, 64)
		parts, _ := layout.Decode(id)
		_, isRepeat := b.seen.LoadOrStore(id, true)
		if late := parts.Time.Sub(at); err != nil || isRepeat || late < 0 || late >= time.Second {
			t.Errorf("%v for %v: repeated %v, and dated %v", reply, at, isRepeat, parts.Time)
			return
		}
	}
}

func TestBackfillNeverRepeats(t *testing.T) {
	t.Parallel()
	var b backfilled
	n := startNode(t, smallTicks, "--backfill-node-id=15")
	b.ask(t, n.dial(), 1, 200)
	n.Kill()
	c := n.start().dial()
	b.ask(t, c, 2, 200)
	c.Script(`
		NEXTIDS 1024 AT 2023-01-01 -> […]
		NEXTIDS 1024 AT 2023-01-01 -> […]
		NEXTIDS 1024 AT 2023-01-01 -> […]
		NEXTIDS 929 AT 2023-01-01  -> -ERR node 15 has too few IDs left in the second from 2023-01-01T00:00:00.000Z…
		NEXTIDS 928 AT 2023-01-01  -> […]`)
}

func TestBackfillInACluster(t *testing.T) {
	t.Parallel()
	var b backfilled
	cluster := newCluster(t, smallTicks)
	one, other := cluster.start("--backfill-node-id=0"), cluster.start("--backfill-node-id=0")
	var racers sync.WaitGroup
	for i, c := range []*testkit.Conn{one.dial(), other.dial()} {
		racers.Go(func() { b.ask(t, c, uint64(i), 100) })
	}
	racers.Wait()
	third := cluster.start("--backfill-node-id=1")
	testkit.Equal(t, one.nodeID()+other.nodeID()+third.nodeID(), "123")
	third.dial().Script("NEXTID AT 2024-05-17 -> -ERR a server has issued IDs as node 1…")
	cluster.node().refusesToStart("set aside for NEXTID AT", "--node-id=0")
}

func TestMoveCarriesWorkersAndBackfill(t *testing.T) {
	t.Parallel()
	var b backfilled
	cluster, single := newCluster(t, smallTicks), startNode(t, smallTicks, "--node-id=7", "--backfill-node-id=0")
	b.ask(t, single.dial(), 1, 100)
	ann := askLease(t, single.dial(), "WORKER.LEASE p ann 600000")
	single.stop()
	single.args = cluster.flags
	single.admin(0, "Moved", "move")

	c := cluster.start("--backfill-node-id=7").dial()
	c.Script(fmt.Sprintf(`
		WORKER.RENEW p %d 1     -> [$worker :0 … $until_ms :%d]
		WORKER.LEASE p bob 1000 -> [$worker :1 …]
		NEXTID AT 2024-05-17    -> -ERR a server has issued IDs as node 7…`, ann.token, ann.until))
	testkit.Equal(t, c.Info("node_id"), "1")
	b.ask(t, single.start("--backfill-node-id=0").dial(), 1, 100)
}
