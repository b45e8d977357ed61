// Package test runs the real binary, with real clients and real signals.
//
// A test that takes a while runs in parallel. Those that measure memory, depend on a script's 100 ms or on a short
// TTL, or keep every core busy do not, and so have ended before the others begin.
package test

import (
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

const day = 24 * time.Hour

var buildDir string

var (
	// shippedBinary is the binary as users get it.
	shippedBinary = sync.OnceValues(func() (string, error) { return harness.Build(buildDir, "nextid") })
	// steppedBinary differs only in that a test can step its wall clock, and in the race detector if the tests have it.
	steppedBinary = sync.OnceValues(func() (string, error) {
		return harness.Build(buildDir, "nextid-stepped", append(harness.RaceFlags, "-tags", "steppedclock")...)
	})
)

func TestMain(m *testing.M) {
	// Most parallel tests only wait, so two cores have room for more than two.
	// The command line is parsed later, and wins.
	err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0))))
	if err != nil {
		panic(err)
	}
	if buildDir, err = os.MkdirTemp("", "nextid-test"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
	if sharedPostgres != nil {
		sharedPostgres.Close()
	}
}

// A node is a server's ports and data folder, across its restarts.
type node struct {
	*harness.Process
	t              *testing.T
	binary         func() (string, error)
	dir            string
	clock          harness.Clock
	port, httpPort string
	args           []string
	boot           string // a new one makes the next start seem to follow a reboot
}

func newNode(t *testing.T, args ...string) *node {
	parent := t.TempDir()
	if onEtcd(t) {
		args = append(newCluster(t).flags, args...)
	}
	if onPostgres(t) {
		args = append(args, postgresFlag(t))
	}
	return &node{
		t: t, binary: steppedBinary, args: args,
		dir: filepath.Join(parent, "data"), clock: harness.ClockIn(parent),
		port: harness.FreePort(), httpPort: harness.FreePort(),
	}
}

func startNode(t *testing.T, args ...string) *node {
	t.Helper()
	return newNode(t, args...).start()
}

func startShippedNode(t *testing.T, args ...string) *node {
	t.Helper()
	n := newNode(t, args...)
	n.binary = shippedBinary
	return n.start()
}

func (n *node) start(extraArgs ...string) *node {
	n.t.Helper()
	n.begin(extraArgs...)
	testkit.Must(n.t, n.AwaitAnswer(n.address()))
	return n
}

// begin does not wait for the server, which may be waiting for others.
func (n *node) begin(extraArgs ...string) {
	n.t.Helper()
	n.Process = n.launch(slices.Concat(n.flags(), extraArgs)...)
}

func (n *node) flags() []string {
	return append([]string{"--port", n.port, "--http-addr", harness.Loopback(n.httpPort), "--dir", n.dir}, n.args...)
}

func (n *node) launch(args ...string) *harness.Process {
	n.t.Helper()
	binary, err := n.binary()
	testkit.Must(n.t, err)
	process, err := harness.Start([]string{
		n.clock.Variable(), "STEPPED_CLOCK_BOOT=" + n.boot, "GORACE=atexit_sleep_ms=0",
		"NEXTID_CLOCK_LEAP_WAIT=0s", // Tests step the clock to make days pass.
	}, binary, args...)
	testkit.Must(n.t, err)
	n.t.Cleanup(func() {
		process.Kill()
		// A member of etcd may end in this way when it is removed, which its server passes on.
		output := strings.ReplaceAll(process.Output(), "panic: failed to find local ID in cluster members", "")
		if strings.Contains(output, "DATA RACE") || strings.Contains(output, "panic") {
			n.t.Errorf("the server said:\n%s", output)
		}
	})
	return process
}

// exits runs the binary to its end, and checks its exit code and what it said.
func (n *node) exits(code int, says string, args ...string) {
	n.t.Helper()
	process := n.launch(args...)
	if got := process.Wait(); got != code || !strings.Contains(process.Output(), says) {
		n.t.Errorf("%q: exit code %d, and:\n%s\nwant %d, and %q", args, got, process.Output(), code, says)
	}
}

func (n *node) refusesToStart(says string, extraArgs ...string) {
	n.t.Helper()
	n.exits(1, says, slices.Concat(n.flags(), extraArgs)...)
}

func (n *node) stop() {
	n.t.Helper()
	if code := n.Stop(); code != 0 {
		n.t.Fatalf("SIGTERM gave exit code %d:\n%s", code, n.Output())
	}
}

func (n *node) logged(text string) {
	n.t.Helper()
	said(n.t, n.Process, text)
}

// said waits until a process has printed a text.
func said(t *testing.T, p *harness.Process, text string) {
	t.Helper()
	testkit.Eventually(t, "it says "+text, func() bool { return strings.Contains(p.Output(), text) })
}

// setClock puts the node's wall clock at an offset from the true time.
func (n *node) setClock(offset time.Duration) {
	n.t.Helper()
	testkit.Must(n.t, n.clock.Set(offset))
	time.Sleep(2 * time.Millisecond) // A lane looks at the wall clock once a millisecond.
}

func (n *node) address() string { return harness.Loopback(n.port) }

func (n *node) dial() *testkit.Conn {
	n.t.Helper()
	return testkit.Dial(n.t, n.address())
}

func (n *node) get(path string) (status int, body string) {
	n.t.Helper()
	response, err := http.Get("http://" + harness.Loopback(n.httpPort) + path)
	testkit.Must(n.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	testkit.Must(n.t, err)
	return response.StatusCode, string(data)
}

func (n *node) metric(series string) float64 {
	n.t.Helper()
	_, page := n.get("/metrics")
	_, rest, _ := strings.Cut(page, "\n"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		n.t.Fatalf("/metrics has no %s", series)
	}
	return value
}

// eachDriver runs a test with the flags for the event loop, and for a goroutine a connection.
func eachDriver(t *testing.T, test func(t *testing.T, flag string)) {
	t.Run("loop", func(t *testing.T) { test(t, "--event-loops=2") })
	t.Run("stream", func(t *testing.T) { test(t, "--event-loops=0") })
}
