package test

import (
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func (n *node) awaitReadiness(want int) (reason string) {
	n.t.Helper()
	testkit.Eventually(n.t, "/readyz answers "+http.StatusText(want), func() bool {
		var status int
		status, reason = n.get("/readyz")
		return status == want
	})
	return reason
}

func TestDeletedFolderRefusesWritesAndCanBeBackedUp(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	c.Script("SET s before -> +OK\nBF.ADD f before -> :1")
	testkit.Must(t, os.RemoveAll(n.dir))
	contains(t, n.awaitReadiness(http.StatusServiceUnavailable), n.dir+" has been deleted")
	n.logged("has been deleted")

	c.Script("SET s during -> -…has been deleted…\nBF.ADD f during -> -…has been deleted…")
	testkit.Eventually(t, "IDs stop", func() bool { return c.Do("NEXTID").Kind == '-' })
	c.Script(`
		NEXTID           -> -TRYAGAIN…has been deleted…nextid backup…
		SET s refused    -> -TRYAGAIN…has been deleted…
		BF.ADD f refused -> -TRYAGAIN…has been deleted…
		GET s            -> $before`)

	backup := n.backUp()
	n.stop()
	n.logged("the data folder is gone; move it back or restore a backup")
	n.restore(0, "", backup, "--skip=1000", "--yes")
	n.start().dial().Script("GET s -> $before\nBF.EXISTS f before -> :1")
}

func TestClusterServerWithADeletedFolderRefusesOnlyFilters(t *testing.T) {
	t.Parallel()
	n := newCluster(t).start()
	c := n.dial()
	c.Script("BF.ADD f before -> :1")
	testkit.Must(t, os.RemoveAll(n.dir))
	contains(t, n.awaitReadiness(http.StatusServiceUnavailable), "has been deleted")
	c.Script("BF.ADD f during -> -…has been deleted…\nSET s v -> +OK\nNEXTID -> $…")
}

func TestFolderThatIsMovedBackWorksAgain(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	testkit.Must(t, os.Rename(n.dir, n.dir+".moved"))
	n.awaitReadiness(http.StatusServiceUnavailable)
	testkit.Must(t, os.Rename(n.dir+".moved", n.dir))
	n.awaitReadiness(http.StatusOK)
	c := n.dial()
	testkit.Eventually(t, "writes resume", func() bool { return c.Do("SET", "s", "v").Kind == '+' })
	n.Kill()
	n.start().dial().Script("GET s -> $v")
}

func TestBackupSaysWhyItFailed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.dial().Script("BF.RESERVE f 0.001 10 -> +OK")
	for key := range 40 { // More than one piece.
		n.dial().Do("SET", strings.Repeat("k", key+1), strings.Repeat("v", 60_000))
	}
	binary, err := n.binary()
	testkit.Must(t, err)
	backUp := func(to io.Writer) string {
		var said strings.Builder
		backup := exec.Command(binary, "backup", "-", "--server", n.address())
		backup.Env, backup.Stdout, backup.Stderr = harness.Environ(), to, &said
		if backup.Run() == nil {
			t.Error("the backup succeeded")
		}
		return said.String()
	}
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	testkit.Must(t, err)
	defer full.Close()
	contains(t, backUp(killsOnWrite{n}), "the server closed the connection")
	n.start()
	contains(t, backUp(full), "no space left on device")
}

type killsOnWrite struct{ *node }

func (n killsOnWrite) Write(data []byte) (int, error) {
	n.Kill()
	return len(data), nil
}

func TestProbesAnswerWhateverOtherConnectionsDo(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	address := harness.Loopback(n.httpPort)
	// Its timeout is shorter than any of the server's, which would free a place.
	prober := http.Client{Timeout: 8 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for name, sent := range map[string]string{
		"silent":        "",
		"kept alive":    "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"half a header": "GET /healthz HTTP/1.1\r\n",
		"half a body":   "GET /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nx",
	} {
		for range 200 {
			conn, err := net.Dial("tcp", address)
			testkit.Must(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			_, err = io.WriteString(conn, sent)
			testkit.Must(t, err)
		}
		for _, path := range []string{"/healthz", "/readyz"} {
			response, err := prober.Get("http://" + address + path)
			if err != nil {
				t.Fatalf("beside connections that are %s: %v", name, err)
			}
			testkit.Must(t, response.Body.Close())
			testkit.Equal(t, response.StatusCode, http.StatusOK)
		}
	}
	testkit.Eventually(t, "the connections are bounded", func() bool { return n.metric("process_open_fds") < 200 })
}

func TestCrashDoesNotPassForAWrongSetting(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	testkit.Must(t, unix.Prlimit(n.PID(), unix.RLIMIT_CORE, &unix.Rlimit{}, nil))
	n.Signal(syscall.SIGABRT) // The runtime ends the process as it does after any fatal error.
	const killedBySignal = -1
	testkit.Equal(t, n.Wait(), killedBySignal)
	contains(t, n.Output(), "goroutine ")
}
