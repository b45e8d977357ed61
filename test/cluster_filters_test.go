package test

import (
	"crypto/tls"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func awaitFilters(t *testing.T, c *testkit.Conn, count int) {
	t.Helper()
	testkit.Eventually(t, "so many filters are in memory", func() bool {
		return c.Info("filters") == strconv.Itoa(count)
	})
}

func TestFiltersAreForwardedToTheirOwner(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, "--filter-copies=1")
	owner, away := cluster.start("--requirepass", "one").dial(), cluster.start().dial()
	owner.Script("AUTH one -> +OK\nBF.RESERVE f 1e-9 10000 -> +OK\nBF.ADD f x -> :1")
	away.Script(`
		BF.MEXISTS f x y       -> [:1 :0]
		BF.RESERVE f 0.1 10    -> -ERR item exists
		GET f                  -> -WRONGTYPE…
		BF.ADD g x             -> :1
		BF.MERGE copy f        -> +OK
		PEER.RECALL a 1 f f    -> -NOPERM…
		AUTH nextid-peer guess -> -WRONGPASS…`)
	reply, _ := transact(away,
		"BF.ADD f y", "PING", "SET k v", "BF.INFO f ITEMS", "GET f", "BF.SCANDUMP f 0", "GET absent")
	got := reply.String()
	if !strings.HasPrefix(got, "[:1 +PONG +OK [:2] -WRONGTYPE") || !strings.HasSuffix(got, "] $-1]") {
		t.Errorf("got %q", got)
	}

	away.Do("HELLO", "3")
	pairs := strings.Join(each("BF.ADD f #\r\nBF.EXISTS f #\r\n", 300), "")
	away.Send(pairs + "BF.ADD g y\r\nGET k\r\nBF.EXISTS f z\r\n")
	for range 601 {
		away.Expect("#t")
	}
	away.Expect("$v", "#f")
	owner.Script("BF.CARD f -> :302\nBF.EXISTS g y -> :1\nBF.EXISTS copy x -> :1")
	awaitFilters(t, owner, 2)

	away.Script("RENAME f renamed -> +OK\nEXPIRE renamed 1000 -> :1\nRENAME g copy -> +OK")
	owner.Script("BF.MEXISTS f x -> [:0]\nBF.CARD renamed -> :302\nBF.CARD copy -> :2")
	awaitFilters(t, owner, 1)
	owner.Script("DEL copy -> :1")
	away.Script("PEXPIRE renamed 1 -> :1")
	awaitFilters(t, owner, 0)
	awaitFilters(t, away, 0)
}

// Once RENAME has answered, no server may read the old filter, which lacks the round's item.
func TestReplacedFilterIsNeverReadAgain(t *testing.T) {
	t.Parallel()
	servers := threeServers(t)
	var round atomic.Int64
	var readers sync.WaitGroup
	for _, n := range servers {
		c := n.dial()
		readers.Go(func() {
			for r := round.Load(); r >= 0; r = round.Load() {
				if reply, _ := c.Try("BF.EXISTS", "live", strconv.FormatInt(r-1, 10)); r > 0 && reply.Text != "1" {
					t.Errorf("in round %d: %v", r, reply)
					return
				}
			}
		})
	}
	for i := range 40 {
		servers[i%3].dial().Script("BF.RESERVE new 1e-9 100 -> +OK")
		c := servers[i/3%3].dial()
		addAll(c, "new", items("", i+1))
		c.Script("RENAME new live -> +OK")
		round.Add(1)
	}
	round.Store(-1)
	readers.Wait()
}

func TestOwnerThatIsDownNeverSaysNo(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, "--etcd-lease=2s", "--filter-copies=1")
	owner, c := cluster.start(), cluster.start().dial()
	owner.dial().Script("BF.ADD f x -> :1\nBF.ADD deleted x -> :1")
	c.Script("BF.EXISTS f x -> :1")
	owner.Kill()
	c.Script("BF.EXISTS f x -> -TRYAGAIN the filter's owner…\nBF.ADD f y -> -TRYAGAIN the filter's owner…")

	impostor := cluster.node()
	impostor.port = owner.port
	impostor.start().dial().Script("BF.EXISTS f x -> -TRYAGAIN the filter's owner…")
	c.Script("BF.EXISTS f x -> -TRYAGAIN the filter's owner…")
	awaitReply(t, c, ":1", "DEL", "deleted")
	c.Script("RENAME f g -> -TRYAGAIN the filter's owner, the server with the data folder … is down…")
	impostor.stop()

	awaitFilters(t, owner.start().dial(), 1)
	c.Script("BF.EXISTS f x -> :1")

	own := owner.dial()
	owner.Signal(syscall.SIGSTOP)
	awaitReply(t, c, ":1", "DEL", "f")
	c.Script("BF.ADD f new -> :1")
	own.Send("BF.EXISTS f new\r\n")
	owner.Signal(syscall.SIGCONT)
	own.Expect(":1")
	awaitFilters(t, own, 0)
}

func TestCopyOfARunningFolderIsRefused(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	original, clone := cluster.start(), cluster.node()
	original.stop()
	testkit.Must(t, os.CopyFS(clone.dir, os.DirFS(original.dir)))
	original.start()
	clone.refusesToStart("the server at "+original.address()+" runs on a copy of this data folder", "--log-level=error")
	original.dial().Script("BF.ADD f x -> :1")
	time.Sleep(2 * time.Second)
	original.stop()
	clone.refusesToStart("the data folder is an old copy")
}

func TestForwardingOverTLS(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	pair, certFile, keyFile := selfSigned(t)
	var servers []*testkit.Conn
	for range 2 {
		port := harness.FreePort()
		n := cluster.start("--tls-port", port, "--advertise", harness.Loopback(port),
			"--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-ca-cert-file", certFile)
		config := &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{pair}}
		conn, err := tls.Dial("tcp", harness.Loopback(port), config)
		testkit.Must(t, err)
		servers = append(servers, testkit.Wrap(t, conn))
		n.logged("advertise=" + harness.Loopback(port))
	}
	servers[0].Script("BF.ADD f x -> :1")
	servers[1].Script("BF.EXISTS f x -> :1\nDEL f -> :1")
}
