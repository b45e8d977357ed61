package test

import (
	"crypto/tls"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

const blocked = "the cluster is blocked until `nextid cluster repair` is run"

// admin runs a subcommand with the node's settings.
func (n *node) admin(code int, says string, args ...string) {
	n.t.Helper()
	n.exits(code, says, slices.Concat([]string{"cluster"}, args, n.flags())...)
}

func restartIn(t *testing.T, etcd *testetcd.Server, dir string) {
	etcd.Stop()
	etcd.Config.Dir = dir
	testkit.Must(t, etcd.Start())
}

func TestRestoredEtcdBlocksTheClusterUntilRepaired(t *testing.T) {
	t.Parallel()
	etcd := ownEtcd(t)
	cluster := clusterAt(t, etcd.Address)
	veteran := cluster.start()
	veteran.dial().Script("INCR s -> :1\nEXPIRE s 1000 -> :1\nBF.ADD deleted x -> :1\nSEQ.CREATE short MAX 100 -> +OK")
	veteran.stop()
	etcd.Stop()
	snapshot := copyFolder(t, etcd.Config.Dir)
	testkit.Must(t, etcd.Start())

	veteran.setClock(time.Hour)
	c := veteran.start().dial()
	c.Script("INCRBY s 5000 -> :5001\nINCRBY newer 70 -> :70\nDEL deleted -> :1")
	testkit.Eventually(t, "its files are gone", func() bool { return c.Info("filters_snapshots") != "0" })
	addJob(c, "q p")
	c.Script("JOB.CLAIM q 1000 -> …$token :1 …")
	lastID := c.Int("NEXTID")
	veteran.stop()

	// A server with no memory cannot tell, and takes etcd's revisions past the old ones.
	restartIn(t, etcd, snapshot)
	innocent := cluster.start("--node-id", "5")
	c = innocent.dial()
	for _, key := range items("k", 100) {
		c.Do("SET", key, "v")
	}
	veteran.refusesToStart(blocked + ": at ")
	c.Script("INCR s -> -TRYAGAIN…")
	awaitReply(t, c, "-TRYAGAIN "+blocked, "NEXTID")
	status, why := innocent.get("/readyz")
	if status == http.StatusOK || !strings.Contains(why, "as after a restore") ||
		innocent.metric("nextid_cluster_blocked") != 1 {
		t.Errorf("/readyz says %d %s", status, why)
	}
	cluster.node().refusesToStart(blocked)

	innocent.admin(2, "say with --skip", "repair")
	innocent.admin(1, `use up 1 sequence, such as "short"`, "repair", "--skip=10000")
	innocent.admin(1, "neither a sequence nor an integer; nothing was changed",
		"repair", "--skip=1", "--past=deleted=1")
	innocent.admin(1, "more than a day ahead", "repair", "--skip=1", "--min-id=9000000000000000000")
	innocent.admin(0, "3 sequences were raised", "repair", "--skip", "10000", "--past", "newer=70", "--past=short=9")
	awaitReply(t, c, "$", "NEXTID")
	awaitReply(t, c, "$v", "GET", "k1")
	c.Script("INCR s -> :10002\nINCR newer -> :71\nINCR short -> :10\nTTL s -> :-1")
	if c.Int("NEXTID") <= lastID || cluster.start().dial().Int("NEXTID") <= lastID {
		t.Errorf("IDs went on below %d", lastID)
	}
	addJob(c, "q p")
	if job, _ := claimJob(t, c, "q", long); job.Field("token").Text == "1" {
		t.Error("a job's token was given again")
	}
	c.Script("BF.EXISTS deleted x -> -TRYAGAIN the filter's owner…")
	veteran.start().dial().Script(`
		BF.EXISTS deleted x -> -ERR the key names a filter that its owner's data folder lacks…
		DEL deleted         -> :1`)
}

func TestRunningServerNoticesAWipe(t *testing.T) {
	t.Parallel()
	etcd := ownEtcd(t)
	n := clusterAt(t, etcd.Address).start()
	c := n.dial()
	c.Script("SEQ.CREATE s CACHE 1 -> +OK\nINCR s -> :1")
	lastID := c.Int("NEXTID")
	restartIn(t, etcd, t.TempDir())
	c.Script("INCR s -> -TRYAGAIN…")
	awaitReply(t, c, "-TRYAGAIN "+blocked+": at ", "NEXTID") // That is etcd's record of it.
	n.logged("as after a wipe")

	n.exits(1, "etcd has no cluster under /slip/",
		"cluster", "repair", "--skip=0", "--etcd", etcd.Address, "--etcd-prefix=/slip")
	n.admin(0, "Repaired", "repair", "--skip=0", "--past=s=1")
	awaitReply(t, c, "$", "NEXTID")
	c.Script("INCR s -> :2")
	if c.Int("NEXTID") <= lastID {
		t.Error("the IDs went back")
	}

	// A history that has had a repair of its own is no better, if that was earlier.
	n.stop()
	etcd.Stop()
	repairedOnce := copyFolder(t, etcd.Config.Dir)
	restartIn(t, etcd, t.TempDir())
	n.admin(0, "Repaired", "repair", "--skip=0", "--force")
	n.start().stop()
	restartIn(t, etcd, repairedOnce)
	n.refusesToStart(blocked)
}

func TestMoveIntoACluster(t *testing.T) {
	t.Parallel()
	cluster, single := newCluster(t), startNode(t, "--min-id", "7000000000000000000")
	c := single.dial()
	c.Script(`
		SET k v EX 1000     -> +OK
		SEQ.CREATE s STEP 3 -> +OK
		INCRBY s 10         -> :28
		BF.ADD f x          -> :1
		SET clash 1         -> +OK`)
	pipeline(c, "SET %s "+strings.Repeat("v", 20_000), items("large", 300))
	keys, delayed := addLinks(c, 300), addJob(c, "q later DELAY 1000000")
	addJob(c, "q now")
	_, held := claimJob(t, c, "q", long)
	lastID, peer := c.Int("NEXTID"), cluster.start().dial()
	peer.Script("SET clash 2 -> +OK")

	single.args = cluster.flags
	single.admin(1, "is in use by another nextid; stop the server, and run this again", "move")
	single.Kill()
	single.refusesToStart("run `nextid cluster move`")
	single.admin(1, `already has 1 of the keys, such as ["clash"]`, "move")
	peer.Script("DEL clash -> :1\nDBSIZE -> :0")
	single.admin(0, "Moved 304 keys, 300 links and 2 jobs", "move")
	single.admin(1, "belongs to a cluster already", "move")

	peer.Script("GET k -> $v\nBF.EXISTS f x -> -TRYAGAIN the filter's owner…\nDBSIZE -> :304")
	peer.Script(`
		LINK.ADD https://example.com/299 -> $` + keys[299] + `
		JOB.DONE ` + held + ` -> +OK
		JOB.CLAIM q 1 -> $-1
		JOB.DEL ` + delayed + ` -> :1`)
	value, ttl := peer.Int("INCR", "s"), peer.Int("TTL", "k")
	if value <= 28 || value%3 != 1 || ttl < 900 || ttl > 1000 {
		t.Errorf("the sequence went on at %d, and the TTL is %d", value, ttl)
	}
	awaitReply(t, peer, "$700", "NEXTID")
	if id := single.start().dial().Int("NEXTID"); id <= lastID || peer.Int("NEXTID") <= lastID {
		t.Errorf("got %d, after %d", id, lastID)
	}
	peer.Script("BF.EXISTS f x -> :1")

	single.stop()
	single.refusesToStart("belongs to the cluster with --etcd-prefix", "--etcd-prefix", "/other")
	single.args = nil
	single.refusesToStart("it belongs to a cluster")
}

func TestEtcdWithTLSAndPassword(t *testing.T) {
	t.Parallel()
	pair, certFile, keyFile := selfSigned(t)
	etcd := testetcd.New(t.TempDir())
	etcd.Config.ListenClientUrls[0].Scheme, etcd.Config.BcryptCost = "https", 4
	etcd.Config.ClientTLSInfo = transport.TLSInfo{
		CertFile: certFile, KeyFile: keyFile, TrustedCAFile: certFile, ClientCertAuth: true,
	}
	testkit.Must(t, etcd.Start())
	t.Cleanup(etcd.Stop)

	roots := trusting(pair)
	admin, err := clientv3.New(clientv3.Config{
		Endpoints: []string{etcd.Address},
		TLS:       &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
		Logger:    zap.NewNop(),
	})
	testkit.Must(t, err)
	defer admin.Close()
	ctx, readWrite := t.Context(), clientv3.PermissionType(clientv3.PermReadWrite)
	for _, err := range []error{
		errorOf(admin.UserAdd(ctx, "root", "unused")),
		errorOf(admin.RoleAdd(ctx, "root")),
		errorOf(admin.UserGrantRole(ctx, "root", "root")),
		errorOf(admin.UserAdd(ctx, "ids", "s3cret")),
		errorOf(admin.RoleAdd(ctx, "ids")),
		errorOf(admin.UserGrantRole(ctx, "ids", "ids")),
		errorOf(admin.RoleGrantPermission(ctx, "ids", "/nextid/", "/nextid0", readWrite)),
		errorOf(admin.AuthEnable(ctx)),
	} {
		testkit.Must(t, err)
	}

	cluster := testCluster{t, []string{
		"--etcd", "https://" + etcd.Address,
		"--etcd-ca-cert-file", certFile, "--etcd-cert-file", certFile, "--etcd-key-file", keyFile,
		"--etcd-user", "ids", "--etcd-lease=2s",
	}}
	cluster.node().refusesToStart("authentication failed", "--etcd-password", "wrong")
	a := cluster.start("--etcd-password", "s3cret")
	b := cluster.start("--etcd-password-file", tempFile(t, "s3cret\r\n"))
	a.dial().Script("BF.ADD f x -> :1")
	c := b.dial()
	c.Script("BF.EXISTS f x -> :1")
	if strings.Contains(c.Do("CONFIG", "GET", "*").String()+a.Output()+b.Output(), "s3cret") {
		t.Error("the password is shown")
	}
}

// A restart ends the login's token, and etcd 3.4 is particular about the next login.
func TestLoginOutlivesARestartOfInstalledEtcd(t *testing.T) {
	t.Parallel()
	etcd := testetcd.StartInstalled(t)
	for _, args := range []string{"user add root:s3cret", "user grant-role root root", "auth enable"} {
		runTool(t, "", "etcdctl", append(strings.Fields(args), "--endpoints", etcd.Address)...)
	}
	c := clusterAt(t, etcd.Address, "--etcd-user", "root", "--etcd-password", "s3cret").start().dial()
	c.Script("SET k v -> +OK")
	etcd.Kill()
	testkit.Must(t, etcd.Start())
	awaitReply(t, c, "$v", "GET", "k")
}

func errorOf[T any](_ T, err error) error { return err }

func TestStartWithoutEtcdSaysWhy(t *testing.T) {
	t.Parallel()
	clusterAt(t, freeAddress(), "--etcd-lease=2s").node().refusesToStart("connection refused")
}
