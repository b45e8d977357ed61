package worker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

func start(world *collectiontest.World) (*Pools, *collectiontest.Client) {
	pools := New(world.Runner, func() time.Time { return time.UnixMilli(someday) })
	return pools, world.Client(pools.Family())
}

func workerFor(c *collectiontest.Client, words string) string {
	return c.Do("WORKER.LEASE " + words).Field("worker").Text
}

func TestLeaseReadsNoOtherLease(t *testing.T) {
	world := collectiontest.Local(t, "x")
	_, c := start(world)
	var requests []string
	for i := range maxWorkers - 1 {
		requests = append(requests, fmt.Sprintf("WORKER.LEASE p o%d 1000 MAX 9999", i))
	}
	c.Multi(requests...)
	// To read this one would be to fail.
	testkit.Must(t, engine.Save(t.Context(), world.Engine, leaseKey([]byte("p"), 7), "damaged"))

	testkit.Equal(t, workerFor(c, "p o4000 1000 MAX 9999"), "4000")
	testkit.Equal(t, workerFor(c, "p last 1000 MAX 9999"), "4095")
	for highest, advice := range map[int]string{4094: "raise MAX", 4095: "no more", 9999: "no more"} {
		refusal := c.Do(fmt.Sprint("WORKER.LEASE p late 1000 MAX ", highest)).Text
		if !strings.HasPrefix(refusal, "TRYAGAIN") || !strings.HasSuffix(refusal, advice) {
			t.Errorf("MAX %d gave %q", highest, refusal)
		}
	}
}

func TestSummariesFollowTheLeases(t *testing.T) {
	const count = 200
	ctx, single, cluster := t.Context(), collectiontest.Local(t, "x"), collectiontest.Cluster(t, "x")()
	_, c := start(single)
	for i := range count {
		c.Do(fmt.Sprintf("WORKER.LEASE p%d ann 1000", i))
	}
	c.Do("WORKER.LEASE p0 bob 2000")
	testkit.Must(t, engine.Visit(ctx, single.Engine, Range, Verify))
	full := engine.Limits{Operations: 60, Bytes: 1 << 20} // as in a move into a cluster
	testkit.Must(t, engine.InPages(ctx, single.Engine, Range, full, func(page []engine.Entry) error {
		return cluster.Engine.Update(ctx, func(tx *engine.Tx) error {
			for _, entry := range page {
				tx.Fail(Carry(tx, entry))
			}
			return nil
		})
	}))

	pools, c := start(cluster)
	check := func(after string) {
		testkit.Must(t, cluster.Engine.View(ctx, func(tx *engine.Tx) error {
			stored, want := readSummaries(tx, []byte("p0")), summarize(readPool(tx, []byte("p0")))
			if !tx.Failed() && fmt.Sprint(stored) != fmt.Sprint(want) {
				t.Errorf("after %s: got %v, want %v", after, stored[0], want[0])
			}
			return nil
		}))
	}
	check("a move")
	for _, request := range []string{"WORKER.RENEW p0 4096 5000", "WORKER.RELEASE p0 4097", "WORKER.LEASE p0 cy 1"} {
		c.Do(request)
		check(request)
	}
	testkit.Must(t, pools.Flush(ctx))
	check("a flush")
	testkit.Equal(t, workerFor(c, "p99 bob 1000 MAX 0"), "0")
}

func TestLeaseWithNoSummaryIsStillHeld(t *testing.T) {
	world := collectiontest.Local(t, "x")
	_, c := start(world)
	held := moment{now: someday}.grant(lease{}, 0, []byte("ann"), 1000)
	testkit.Must(t, engine.Save(t.Context(), world.Engine, leaseKey([]byte("p"), 0), held))
	testkit.Equal(t, workerFor(c, "p bob 1000"), "1")
	testkit.Equal(t, workerFor(c, "p ann 1000"), "0")
}
