package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// collectIDs asks for IDs until the connection breaks, and returns all that were acknowledged.
func collectIDs(t *testing.T, c *testkit.Conn, progress *atomic.Int64) (ids []int64) {
	const singles = 20
	for c.TrySend(strings.Repeat("NEXTID\r\n", singles)+"NEXTIDS 300\r\n") == nil {
		for range singles + 1 {
			reply, err := c.TryReceive()
			if err != nil {
				return ids
			}
			if reply.Items == nil {
				reply.Items = []testkit.Value{reply}
			}
			for _, text := range texts(reply) {
				id, err := strconv.ParseInt(text, 10, 64)
				if err != nil || len(ids) > 0 && id <= ids[len(ids)-1] {
					t.Errorf("got %q after %v", text, ids[max(0, len(ids)-1):])
					return ids
				}
				ids = append(ids, id)
			}
		}
		progress.Add(1)
	}
	return ids
}

func TestKillLoopRepeatsNothing(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		random := rand.New(rand.NewPCG(1, 2))
		offsets := []time.Duration{0, 0, -day, -time.Second, -30 * time.Millisecond, 5 * time.Second}
		// A short window makes the kills land on both sides of many saves.
		n := newNode(t, driver, "--max-ahead", "20ms", "--ceiling-window", "120ms")
		var highest, total int64
		for life := range 15 {
			n.setClock(offsets[random.IntN(len(offsets))])
			n.start()
			var progress atomic.Int64
			var clients sync.WaitGroup
			collected := make([][]int64, 4)
			for i := range collected {
				c := n.dial()
				clients.Go(func() { collected[i] = collectIDs(t, c, &progress) })
			}
			testkit.Eventually(t, "IDs flow", func() bool { return progress.Load() > 0 || t.Failed() })
			time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond)
			n.setClock(offsets[random.IntN(len(offsets))])
			time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond)
			if life%5 == 4 {
				n.stop()
			}
			n.Kill()
			clients.Wait()

			ids := slices.Concat(collected...)
			slices.Sort(ids)
			if count := len(ids); len(slices.Compact(ids)) != count || ids[0] <= highest {
				t.Fatalf("life %d repeated an ID, or began at %d after %d", life, ids[0], highest)
			}
			highest, total = ids[len(ids)-1], total+int64(len(ids))
		}
		t.Logf("%d IDs", total)
	})
}

// addUntilCut adds items until the connection breaks, and returns those that were acknowledged, as new or not.
func addUntilCut(c *testkit.Conn, prefix string, progress *atomic.Int64) (acknowledged []string) {
	for round := 0; ; round++ {
		batch := items(prefix+strconv.Itoa(round)+"-", 50)
		if c.TrySend("BF.ADD f "+strings.Join(batch, "\r\nBF.ADD f ")+"\r\n") != nil {
			return acknowledged
		}
		for _, item := range batch {
			if reply, err := c.TryReceive(); err != nil || reply.Kind != ':' {
				return acknowledged
			}
			acknowledged = append(acknowledged, item)
		}
		progress.Add(1)
	}
}

func TestKillLoopForgetsNoItem(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, driver string) {
		n, random := startNode(t, driver), rand.New(rand.NewPCG(5, 6))
		n.dial().Script("BF.RESERVE f 1e-9 100 -> +OK")
		var all []string
		for life := range 10 {
			var progress atomic.Int64
			var clients sync.WaitGroup
			acknowledged := make([][]string, 4)
			for i := range acknowledged {
				c := n.dial() // Each item is added by two clients, so that some answers rest on another's add.
				clients.Go(func() { acknowledged[i] = addUntilCut(c, fmt.Sprintf("%d-%d-", life, i/2), &progress) })
			}
			testkit.Eventually(t, "adds flow", func() bool { return progress.Load() > 0 })
			time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
			n.Kill()
			clients.Wait()
			all = append(all, slices.Concat(acknowledged...)...)
			hasAll(t, n.start().dial(), "f", all)
		}
		t.Logf("%d adds", len(all))
	})
}

func TestCrashLoopAddsNoWindows(t *testing.T) {
	n := newNode(t)
	for range 6 {
		c := n.start().dial()
		c.Int("NEXTID")
		if lead, _ := strconv.Atoi(c.Info("clock_lead_ms")); lead > 3000 {
			t.Fatalf("IDs lead the clock by %d ms", lead)
		}
		n.Kill()
	}
}

func TestRollbackIsLoggedAndCounted(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	before := c.Int("NEXTID")
	n.setClock(-time.Hour)
	if after := c.Int("NEXTID"); after <= before {
		t.Errorf("got %d after %d", after, before)
	}
	n.logged("the wall clock went back")
	count, lead := n.metric("nextid_clock_rollbacks_total"), n.metric("nextid_clock_lead_seconds")
	if count != 1 || lead < 3500 {
		t.Errorf("%v rollbacks, and a lead of %v s", count, lead)
	}
}

func TestRollbackRefused(t *testing.T) {
	n := startNode(t, "--clock-rollback", "refuse")
	before := n.dial().Int("NEXTID")
	n.setClock(-time.Hour)
	for range 2 {
		n.dial().Script(`
			NEXTID    -> -CLOCK the wall clock went back, and is still …
			NEXTIDS 5 -> -CLOCK…
			PING      -> +PONG`)
		if status, why := n.get("/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(why, "clock") {
			t.Errorf("/readyz: %d %s", status, why)
		}
		n.exits(1, "the wall clock went back", append([]string{"health"}, n.flags()...)...)
		n.Kill()
		n.start()
	}
	n.setClock(0)
	if after := n.dial().Int("NEXTID"); after <= before {
		t.Errorf("got %d after %d", after, before)
	}
}
