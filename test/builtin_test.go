//go:build unix

package test

import (
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

const clusterSecret = "a secret that the tests share"

// A builtIn is a cluster that runs its own etcd.
type builtIn struct {
	t       *testing.T
	list    []string
	flags   []string
	servers []*node
}

// newBuiltIn starts nothing. Its first server is the one that will found it.
func newBuiltIn(t *testing.T, flags ...string) *builtIn {
	c := &builtIn{t: t, list: []string{freeAddress(), freeAddress(), freeAddress()}}
	slices.Sort(c.list)
	secretFile := tempFile(t, clusterSecret+"\r\n")
	c.flags = append([]string{"--cluster", strings.Join(c.list, ","), "--cluster-secret-file", secretFile}, flags...)
	for _, address := range c.list {
		c.servers = append(c.servers, c.node(address))
	}
	return c
}

func (c *builtIn) node(address string) *node {
	return newNode(c.t, slices.Concat(c.flags, []string{"--cluster-addr", address})...)
}

func startTogether(servers ...*node) {
	for _, n := range servers {
		n.begin()
	}
	awaitAll(servers...)
}

func awaitAll(servers ...*node) {
	for _, n := range servers {
		testkit.Must(n.t, n.AwaitAnswer(n.address()))
	}
}

func (n *node) loseFolder() {
	n.Kill()
	testkit.Must(n.t, os.RemoveAll(n.dir))
}

func (c *builtIn) admin(code int, says string, args ...string) {
	c.t.Helper()
	c.servers[0].exits(code, says, slices.Concat([]string{"cluster"}, args, c.flags)...)
}

// awaitStatus waits until three servers are up and vote, and so many more only serve.
func (c *builtIn) awaitStatus(others int) (output string) {
	c.t.Helper()
	const voters = 3
	count := func(pattern string) int { return len(regexp.MustCompile(pattern).FindAllString(output, -1)) }
	defer func() {
		if c.t.Failed() {
			c.t.Log(output)
		}
	}()
	testkit.Eventually(c.t, "the status is as expected", func() bool {
		status := c.servers[0].launch(append([]string{"cluster", "status"}, c.flags...)...)
		code := status.Wait()
		output = status.Output()
		isRight := code == 0 && count(" leader +up ") == 1 && count(" voter +up ") == voters-1 &&
			count(" non-voter +up ") == others && count(`(?m)^127`) == voters+others
		if !isRight {
			time.Sleep(200 * time.Millisecond)
		}
		return isRight
	})
	return output
}

func TestBuiltInClusterFormsAndMendsItself(t *testing.T) {
	t.Parallel()
	cluster := newBuiltIn(t, "--etcd-lease", "2s")
	a, b, c := cluster.servers[0], cluster.servers[1], cluster.servers[2]
	// Nothing listens there, so a filter can be reached only through the cluster port.
	a.args = append(a.args, "--advertise", freeAddress())

	c.begin()
	a.begin()
	a.logged(`reason="no answer from ` + cluster.list[1] + `"`)
	_, why := a.get("/readyz")
	contains(t, why, "no answer from "+cluster.list[1])
	otherSecret := tempFile(t, "not the cluster's secret")
	b.refusesToStart(cluster.list[0]+" has another secret", "--cluster-secret-file", otherSecret)
	b.refusesToStart("the lists disagree",
		"--cluster", cluster.list[0]+","+cluster.list[2]+","+freeAddress())
	b.begin()
	awaitAll(a, b, c)
	status := cluster.awaitStatus(0)
	contains(t, status, b.address(), "of 2.0 GiB", "FILTERS  COPIES")
	a.dial().Script("INCR s -> :1\nBF.ADD f x -> :1")
	b.dial().Script("INCR s -> :2\nBF.ADD f y -> :1\nBF.EXISTS f x -> :1")

	t.Log("A child that dies is started again, and IDs do not stop.")
	killed := b.EtcdChild()
	testkit.Must(t, killed.Kill())
	b.dial().Int("NEXTID")
	testkit.Eventually(t, "another child runs", func() bool { return b.EtcdChild().Pid != killed.Pid })
	cluster.awaitStatus(0)

	t.Log("Even a frozen child does not outlive its server.")
	orphan := a.EtcdChild()
	testkit.Must(t, orphan.Signal(syscall.SIGSTOP))
	last := a.dial().Int("NEXTID")
	a.loseFolder()
	awaitEnd(t, orphan)

	t.Log("The founder comes back with an empty folder, as a new member of the same cluster.")
	a.start()
	contains(t, a.Output(), "removing the member of etcd that had this server's address", "this server now votes")
	c.stop()
	awaitReply(t, a.dial(), "$2", "GET", "s")
	if id := a.dial().Int("NEXTID"); id <= last || strings.Contains(a.Output(), "founded") {
		t.Errorf("after the ID %d came %d:\n%s", last, id, a.Output())
	}
	cluster.admin(1, "only 1 of 2 voters would be running", "remove", cluster.list[0])
	c.refusesToStart("the data folder is that of the server at "+cluster.list[2], "--cluster-addr", freeAddress())
	longerList := strings.Join(cluster.list, ",") + "," + freeAddress()
	c.refusesToStart("the list disagrees with the cluster", "--cluster", longerList)
	c.start()

	t.Log("A fourth server only serves, until a voter is removed.")
	cluster.node(cluster.list[1]).refusesToStart("another server answers at "+cluster.list[1],
		"--cluster-bind", freeAddress())
	d := cluster.node(freeAddress()).start()
	cluster.awaitStatus(1)
	testkit.Equal(t, d.EtcdChild(), nil)
	cluster.admin(0, "Removed "+cluster.list[2], "remove", cluster.list[2])
	testkit.Equal(t, c.Wait(), 0)
	if strings.Count(c.Output(), "started etcd") != 1 {
		t.Errorf("the removed member was started again:\n%s", c.Output())
	}
	c.refusesToStart("has been removed from the cluster")
	cluster.awaitStatus(0)
	awaitReply(t, d.dial(), "$2", "GET", "s")

	t.Log("Without a majority, the status still leaves the removed server out.")
	a.Kill()
	d.Kill()
	lost := b.launch(append([]string{"cluster", "status"}, cluster.flags...)...)
	testkit.Equal(t, lost.Wait(), 1)
	contains(t, lost.Output(), cluster.list[0], cluster.list[1])
	testkit.Equal(t, strings.Contains(lost.Output(), cluster.list[2]), false)
}

// awaitEnd takes a zombie for ended, since a container may have nothing that reaps it.
func awaitEnd(t *testing.T, process *os.Process) {
	testkit.Eventually(t, "the child has ended", func() bool {
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(process.Pid) + "/stat")
		return process.Signal(syscall.Signal(0)) != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestBuiltInClusterIsRebuiltFromASurvivor(t *testing.T) {
	t.Parallel()
	cluster := newBuiltIn(t, "--etcd-lease", "2s")
	a, b, survivor := cluster.servers[0], cluster.servers[1], cluster.servers[2]
	startTogether(a, b, survivor)
	issue(t, survivor.dial())
	survivor.stop()
	survivor.admin(1, "the majority is not lost", "rebuild", "--skip", "1")
	rebuild := []string{"cluster", "rebuild", "--skip", "1", "--force", "--dir", survivor.dir}
	rebuild = slices.Concat(rebuild, cluster.flags[:2])
	survivor.exits(1, "so it may still be serving", append(rebuild, "--cluster-secret", "not the cluster's secret")...)

	c := a.dial()
	awaitReply(t, c, "+OK", "SET", "unseen", "by the survivor")
	before := issue(t, c)
	a.Kill()
	b.Kill()
	survivor.admin(1, "has --etcd-prefix /nextid/", "rebuild", "--skip", "1", "--force", "--etcd-prefix", "/other/")
	survivor.admin(1, "will not start until this command has run to its end",
		"rebuild", "--skip", "1", "--min-id", "9000000000000000000")
	survivor.refusesToStart("a rebuild from this data folder has not finished")
	survivor.admin(0, "Rebuilt the cluster", "rebuild", "--skip", "10000")
	c = survivor.start().dial()
	checkRose(t, before, issue(t, c))
	c.Script("GET unseen -> $-1\nSET rebuilt yes -> +OK")

	t.Log("The two that were given up would be a majority of the old cluster, but they join the new one.")
	startTogether(a, b)
	cluster.awaitStatus(0)
	a.dial().Script("GET rebuilt -> $yes\nGET unseen -> $-1")
}

func TestRebuildIsGivenUpIfTheMajorityComesBack(t *testing.T) {
	t.Parallel()
	cluster := newBuiltIn(t, "--etcd-lease", "2s")
	a, b, survivor := cluster.servers[0], cluster.servers[1], cluster.servers[2]
	startTogether(a, b, survivor)
	survivor.dial().Script("INCR s -> :1")
	survivor.stop()
	a.Kill()
	b.Kill()
	survivor.admin(0, "Rebuilt the cluster", "rebuild", "--skip", "10000")
	startTogether(a, b)
	awaitReply(t, a.dial(), "+OK", "SET", "later", "than the rebuild")
	survivor.admin(1, "the majority is not lost", "rebuild", "--skip", "10000")
	survivor.start().dial().Script("GET later -> $than the rebuild\nINCR s -> :2")
	cluster.awaitStatus(0)
}

func TestSingleServerMovesIntoABuiltInCluster(t *testing.T) {
	t.Parallel()
	cluster := newBuiltIn(t)
	single, moved, others := startNode(t), cluster.servers[1], []*node{cluster.servers[0], cluster.servers[2]}
	before := issue(t, single.dial())
	single.dial().Script("BF.ADD f x -> :1")
	single.stop()
	moved.dir = single.dir
	moved.refusesToStart("run `nextid cluster move`")
	for _, n := range others {
		n.begin()
	}
	moved.admin(0, "Moved 2 keys", "move")
	moved.begin()
	awaitAll(cluster.servers...)
	checkRose(t, before, issue(t, moved.dial()))
	awaitReply(t, others[0].dial(), ":1", "BF.EXISTS", "f", "x")
	others[0].exits(0, "is whole", "check", others[0].backUp())
}

func TestClusterOnEtcdMovesIntoABuiltInCluster(t *testing.T) {
	t.Parallel()
	old := newCluster(t)
	cluster, source := newBuiltIn(t, old.flags[2:]...), old.flags[:2]
	first, second := old.start(), old.start()
	first.setClock(5 * time.Minute)
	before := issue(t, first.dial())
	second.dial().Script("BF.ADD f x -> :1\nSET k v EX 100000 -> +OK\nLINK.ADD http://a ALIAS a -> $a")
	first.stop()
	cluster.servers[0].dir = first.dir
	for _, n := range cluster.servers {
		n.begin()
	}
	cluster.servers[0].logged("if this data folder has come from --etcd, for `nextid cluster move`")
	move := append([]string{"move"}, source...)
	cluster.admin(1, "the server at "+second.address()+" still uses --etcd", move...)
	second.stop()
	cluster.admin(0, "Moved ", move...)
	cluster.admin(1, "has been moved already", move...)
	old.node().refusesToStart("it has been moved to servers with --cluster")

	late := cluster.node(freeAddress())
	late.dir = second.dir
	awaitAll(cluster.servers...)
	for _, n := range cluster.servers {
		if strings.Contains(n.Output(), "the cluster is new") {
			t.Errorf("a server with a new folder did not wait for the move:\n%s", n.Output())
		}
	}
	c := late.start().dial()
	checkRose(t, before, issue(t, c))
	c.Script("GET k -> $v\nLINK.GET a -> …http://a…")
	awaitReply(t, cluster.servers[1].dial(), ":1", "BF.EXISTS", "f", "x")
}

func TestClusterPortMustBeItsOwn(t *testing.T) {
	t.Parallel()
	cluster := newBuiltIn(t)
	n := newNode(t, cluster.flags...)
	n.refusesToStart("say which is this server with --cluster-addr")
	n.refusesToStart("clients need another", "--cluster-addr", net.JoinHostPort("127.0.0.1", n.port))
	n.exits(2, "leave --etcd out", append(n.flags(), "--etcd", freeAddress())...)
	cluster.admin(1, "no answer from "+cluster.list[0], "status")
}
