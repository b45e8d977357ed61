package test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

const twoNodes = "--layout=time:41,node:1,seq:12"

func (n *node) nodeID() string { return n.dial().Info("node_id") }

// idTime is the time in a new ID.
func idTime(t *testing.T, c *testkit.Conn) time.Time {
	t.Helper()
	return time.UnixMilli(intField(t, c.Do("DECODEID", strconv.FormatInt(c.Int("NEXTID"), 10)), "unix_ms"))
}

// lead is how far ahead of the true time a new ID is dated.
func (n *node) lead() time.Duration { return time.Until(idTime(n.t, n.dial())) }

func TestNodeIDsAreLeasedAndGivenBack(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	cluster.node().refusesToStart("etcd has no cluster under", "--require-data")
	a, b, c := cluster.start(), cluster.start("--require-data"), cluster.start()
	c.setClock(time.Hour)
	testkit.Eventually(t, "the step is listed", func() bool {
		return len(a.dial().Do("NODES").Items[2].Field("clock_offset_ms").Text) == 7
	})
	a.dial().Script(fmt.Sprintf(`NODES -> [[$node_id :0 $address $%s $version $… $self :1] `+
		`[$node_id :1 $address $%s … $self :0] [$node_id :2 …]]`,
		a.address(), b.address()))
	cluster.node().refusesToStart("--node-id 1 is held by the server at "+b.address()+
		"; if that is dead, its lease will soon end; otherwise leave --node-id out", "--node-id", "1")
	const layout = "--layout time:41,node:10,seq:12 --epoch 2020-01-01T00:00:00Z"
	cluster.node().refusesToStart("the cluster has "+layout, twoNodes)
	cluster.node().refusesToStart("the cluster has --layout", "--epoch", "2021-01-01")

	last := b.dial().Int("NEXTID")
	a.stop()
	b.stop()
	b.start()
	if b.nodeID() != "1" || b.dial().Int("NEXTID") <= last || b.lead() > time.Second {
		t.Errorf("after a clean stop it is node %s, and %v ahead", b.nodeID(), b.lead())
	}
	if fresh := cluster.start(); fresh.nodeID() != "0" || fresh.metric("nextid_cluster_lease_seconds") == 0 {
		t.Errorf("a new server is node %s", fresh.nodeID())
	}
	b.Kill() // Its own lease does not keep it waiting, and its ceiling is one window ahead, and an eighth when idle.
	b.start()
	if b.nodeID() != "1" || b.lead() < 20*time.Second || b.lead() > 37*time.Second {
		t.Errorf("after a crash it is node %s, and %v ahead", b.nodeID(), b.lead())
	}
}

func TestFrozenServerCannotCollideWithItsSuccessor(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, twoNodes, "--etcd-lease=2s")
	frozen, other := cluster.start(), cluster.start()
	c := frozen.dial()
	ids := []int64{c.Int("NEXTID")}
	frozen.Signal(syscall.SIGSTOP)

	successor := cluster.node()
	successor.setClock(-time.Hour)
	first := successor.start().dial().Int("NEXTID") // Its start waits for a free node ID.
	frozen.Signal(syscall.SIGCONT)
	frozen.logged("all 2 are held")
	ids = append(ids, c.Int("NEXTID"))
	if successor.nodeID() != "0" || ids[1] >= first {
		t.Fatalf("node %s began at %d, and the frozen server gave %d", successor.nodeID(), first, ids)
	}
	frozen.setClock(time.Minute)
	c.Script("NEXTID -> -TRYAGAIN the time ceiling is reached…")

	frozen.setClock(-time.Hour)
	other.stop()
	testkit.Eventually(t, "it takes the free node ID", func() bool { return c.Info("node_id") == "1" })
	ids = append(ids, c.Int("NEXTID"))
	if !slices.IsSorted(ids) || frozen.metric("nextid_cluster_leases_lost_total") != 1 {
		t.Errorf("its IDs are %d", ids)
	}
}

func TestIDsOutliveEtcdForTheGrace(t *testing.T) {
	t.Parallel()
	network := harness.NewProxy(t, sharedEtcd().Address)
	n := clusterAt(t, network.Address, "--etcd-grace=10m", "--etcd-lease=2s").start()
	c := n.dial()
	c.Script("INCR s -> :1\nBF.ADD f x -> :1")
	network.Set(harness.Refuse)
	for _, words := range [][]string{{"INCR", "s"}, {"BF.EXISTS", "f", "x"}, {"SET", "k", "v"}} {
		awaitReply(t, c, "-TRYAGAIN", words...)
	}
	n.setClock(10*time.Minute - 2*testkit.Patience)
	last := c.Int("NEXTID")
	if status, _ := n.get("/readyz"); status != http.StatusOK || n.metric("nextid_etcd_errors_total") == 0 {
		t.Errorf("within the grace, /readyz is %d", status)
	}
	n.setClock(10*time.Minute + 3*time.Second)
	c.Script("NEXTID -> -TRYAGAIN the time ceiling is reached and a new one cannot be saved…")
	if status, _ := n.get("/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("after the grace, /readyz is %d", status)
	}

	network.Set(harness.None)
	awaitReply(t, c, "$", "NEXTID")
	awaitReply(t, c, ":1", "BF.EXISTS", "f", "x")
	if status, _ := n.get("/readyz"); status != http.StatusOK || c.Int("NEXTID") <= last || c.Int("INCR", "s") < 2 {
		t.Errorf("with etcd back, /readyz is %d", status)
	}
}

func TestShutdownDelayServesWhileNotReady(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shutdown-delay", "1h")
	n.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "it is not ready", func() bool {
		status, _ := n.get("/readyz")
		return status == http.StatusServiceUnavailable
	})
	n.dial().Script("INCR s -> :1\nNODES -> [[$node_id :0 $address $" + n.address() + " … $self :1]]")
}
