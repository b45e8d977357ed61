package test

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// A window measures by the machine's uptime, which only Linux gives. Elsewhere it remembers for longer after a restart.
func TestWindowOutlastsKillsAndClockStepsAndThenForgets(t *testing.T) {
	t.Parallel()
	const window = 2 * time.Second
	n := startNode(t)
	c := n.dial()
	c.Script(`
		BF.RESERVE w 1e-9 10 WINDOW 2000       -> +OK
		BF.RESERVE day 1e-9 10 WINDOW 86400000 -> +OK
		BF.ADD day x                           -> :1`)
	sent := time.Now()
	c.Script("BF.ADD w x -> :1")
	answered := time.Now()
	for _, step := range []time.Duration{48 * time.Hour, -time.Minute} {
		n.setClock(step)
		c.Script("BF.EXISTS day x -> :1")
		n.Kill()
		c = n.start().dial()
		c.Script("BF.EXISTS day x -> :1")
	}
	time.Sleep(time.Until(sent.Add(window * 9 / 10)))
	if c.Int("BF.EXISTS", "w", "x") == 0 && time.Since(sent) < window {
		t.Error("it was forgotten early")
	}
	if runtime.GOOS == "linux" {
		time.Sleep(time.Until(answered.Add(window*5/4 + 10*time.Millisecond)))
		c.Script("BF.EXISTS w x -> :0")
	}
}

func TestBitmapsWindowsAndMirrorsAreRestoredAndMoved(t *testing.T) {
	t.Parallel()
	old, n := startNode(t), newNode(t)
	old.dial().Script(`
		BF.ADD old x                              -> :1
		BF.RESERVE new 1e-9 10 MIRROR old         -> +OK
		BF.RESERVE day 1e-9 10 WINDOW 86400000    -> +OK
		BF.ADD day x                              -> :1
		SETBIT bits 4000000000 1                  -> :0
		SETBIT bits 4000000009 0                  -> :0`)
	n.restore(0, "Restored", old.backUp(), "--skip=0", "--yes")
	n.exits(0, "is whole", "check", n.dir)
	check := func(item string) {
		n.start().dial().Script(strings.ReplaceAll(`
			BF.ADD old #           -> :1
			BF.MEXISTS new x #     -> [:0 :1]
			BF.EXISTS day x        -> :1
			BF.STATS day           -> …$window_ms :86400000…
			GETBIT bits 4000000000 -> :1
			STRLEN bits            -> :500000002`, "#", item))
		n.stop()
	}
	check("restored")
	n.args = newCluster(t).flags
	n.admin(0, "Moved 4 keys", "move")
	check("moved")
}

func TestBitmapsWindowsAndMirrorsRaiseTheFormat(t *testing.T) {
	t.Parallel()
	for _, request := range []string{"SETBIT b 1 1", "BF.RESERVE w 0.1 9 WINDOW 1000", "BF.RESERVE m 0.1 9 MIRROR f"} {
		n := startNode(t)
		n.dial().Script("BF.ADD f x -> :1\nGETBIT b 1 -> :0")
		expectFormat(t, n, "1")
		n.dial().Do(strings.Fields(request)...)
		expectFormat(t, n, "2")
	}
}

// Writers add through every server while the filter is rebuilt again and again, as the manual says.
func TestRebuildingWithAMirrorLosesNoAdd(t *testing.T) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		rebuildUnderLoad(t, startNode(t))
	})
	t.Run("in a cluster", func(t *testing.T) {
		t.Parallel()
		cluster := newCluster(t)
		rebuildUnderLoad(t, cluster.start(), cluster.start())
	})
}

func rebuildUnderLoad(t *testing.T, servers ...*node) {
	servers[0].dial().Script("BF.RESERVE live 1e-9 10 -> +OK")
	// A writer's rows are those below its count. It has one more in flight.
	var rows [4]atomic.Int64
	var isOver atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer isOver.Store(true)
	for w := range rows {
		c := servers[w%len(servers)].dial()
		writers.Go(func() {
			for !isOver.Load() {
				reply, err := c.Try("BF.ADD", "live", fmt.Sprint(w, ":", rows[w].Load()))
				if reply.Kind == ':' {
					rows[w].Add(1)
				} else if !strings.HasPrefix(reply.Text, "TRYAGAIN") {
					t.Errorf("got %v, %v", reply, err)
					return
				}
			}
		})
	}
	awaitWriters := func() {
		for w := range rows {
			next := rows[w].Load() + 1
			testkit.Eventually(t, "a writer goes on", func() bool { return rows[w].Load() >= next })
		}
	}
	// Only the latest rows are kept, so that the rounds take no longer as they go on.
	var oldest [len(rows)]int64
	table := func() (all []string) {
		for w := range rows {
			for row, end := oldest[w], rows[w].Load(); row < end; row++ {
				all = append(all, strconv.Itoa(w)+":"+strconv.FormatInt(row, 10))
			}
		}
		return all
	}
	for round := range 8 {
		for w := range rows {
			oldest[w] = rows[w].Load()
		}
		c := servers[round%len(servers)].dial()
		c.Script("BF.RESERVE next 1e-9 10 MIRROR live -> +OK")
		awaitWriters()
		addAll(c, "next", table())
		awaitWriters()
		c.Script("RENAME next live -> +OK")
		awaitWriters()
		hasAll(t, c, "live", table())
	}
}

func TestGoZeroBloomFilter(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	// The second server of the cluster finds the bitmap that the first has made.
	addresses := []string{startNode(t).address(), cluster.start().address(), cluster.start().address()}
	contains(t, runTool(t, "", "go", append([]string{"run", "./gozero"}, addresses...)...), "go-zero passed")
}
