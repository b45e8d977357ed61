package test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nextid-project/nextid/internal/testkit"
)

const megabyte = 1_000_000

// idleMegabytes is mostly the pages of the binary that Linux maps.
const idleMegabytes = 64

func (n *node) peakMemoryIsUnder(megabytes int64) {
	n.t.Helper()
	_, peak, err := n.Memory()
	testkit.Must(n.t, err)
	n.t.Logf("peak memory: %d MB", peak/megabyte)
	if peak > megabytes*megabyte {
		n.t.Errorf("that is over %d MB", megabytes)
	}
}

// setDiskFull makes every write to a file fail, or work again.
func (n *node) setDiskFull(full bool) {
	n.t.Helper()
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if full {
		limit.Cur = 0
	}
	testkit.Must(n.t, unix.Prlimit(n.PID(), unix.RLIMIT_FSIZE, &limit, nil))
}

func TestFailingDisk(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	n.setDiskFull(true)
	n.logged("the store cannot write")
	before := c.Int("NEXTID")

	testkit.Eventually(t, "IDs stop", func() bool { return c.Do("NEXTID").Kind == '-' })
	c.Script("NEXTID -> -TRYAGAIN the time ceiling is reached and a new one cannot be saved…file too large")
	if status, _ := n.get("/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz answers %d", status)
	}

	n.setDiskFull(false)
	testkit.Eventually(t, "IDs resume", func() bool { return c.Do("NEXTID").Kind == '$' })
	after := c.Int("NEXTID")
	n.Kill()
	n.setClock(-day)
	if restarted := n.start().dial().Int("NEXTID"); after <= before || restarted <= after {
		t.Errorf("got %d, %d and %d", before, after, restarted)
	}
}

func TestFullDiskRefusesWritesAndGoesOnReading(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--ceiling-window", "1m")
	c := n.dial()
	c.Script("BF.ADD f before -> :1\nSET s before -> +OK\nBF.ADD doomed x -> :1")
	time.Sleep(2500 * time.Millisecond) // The log falls idle, so that it is the store that fails first.
	n.setDiskFull(true)
	c.Script("DEL doomed -> -UNCERTAIN…")
	c.Send("BF.ADD f during\r\nPING\r\nBF.ADD f during\r\n")
	c.Expect("-UNCERTAIN…file too large", "+PONG", "-UNCERTAIN…")
	c.Script(`
		BF.ADD f refused     -> -TRYAGAIN the filters' log cannot be written…
		BF.ADD f during      -> -TRYAGAIN…
		BF.RESERVE g 0.1 10  -> -TRYAGAIN…
		SET s refused        -> -TRYAGAIN…
		GET s                -> $before
		BF.EXISTS f before   -> :1
		NEXTID               -> $…`)

	n.setDiskFull(false)
	testkit.Eventually(t, "writes resume", func() bool {
		return c.Do("BF.ADD", "f", "after").Kind == ':' && c.Do("SET", "other", "v").Kind == '+'
	})
	for range 2 { // What is in memory must agree with what a restart finds.
		c.Script(`
			BF.MEXISTS f before during refused after -> [:1 :1 :0 :1]
			BF.EXISTS doomed x                       -> :0
			GET s                                    -> $before
			DBSIZE                                   -> :3`)
		n.Kill()
		c = n.start().dial()
	}
}

func TestFailingDiskServesWhatIsReserved(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	last := c.Int("INCR", "s")
	n.setDiskFull(true)
	c.Send("INCR new\r\nINCR s\r\n") // These share a commit, whose failure must not hold up what s has reserved.
	c.Expect("-UNCERTAIN…", "-UNCERTAIN…")
	last++ // The uncertain INCR has had its value.
	reply := c.Do("INCR", "s")
	for ; reply.Kind == ':'; reply = c.Do("INCR", "s") {
		last++
		expectReply(t, reply, ":"+strconv.FormatInt(last, 10))
	}
	expectReply(t, reply, "-TRYAGAIN")
	if last != 33 {
		t.Errorf("it gave values up to %d, of 33 reserved", last)
	}
	n.setDiskFull(false)
	testkit.Eventually(t, "values resume", func() bool { reply = c.Do("INCR", "s"); return reply.Kind == ':' })
	expectReply(t, reply, ":34")
	n.Kill()
	if after := n.start().dial().Int("INCR", "s"); after <= 34 {
		t.Errorf("after a crash it gave %d", after)
	}
}

func TestIdleConnectionsAreCheap(t *testing.T) {
	const connections = 9_990
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil || limit.Cur < connections+2000 {
		testkit.Lacks(t, "a limit of 12,000 open files")
	}
	n := startShippedNode(t)
	n.peakMemoryIsUnder(idleMegabytes)
	for range connections {
		n.dial().Int("NEXTID")
	}
	n.peakMemoryIsUnder(100)
}

func TestLongPipelineUsesFlatMemory(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		const requests = 1_000_000
		n := startShippedNode(t, driver)
		c := n.dial()
		request := testkit.Request("CLIENT", "SETNAME", strings.Repeat("x", 100))
		sent := make(chan error)
		go func() { sent <- c.TrySend(strings.Repeat(request, requests)) }()
		for range requests {
			c.Receive()
		}
		testkit.Must(t, <-sent)
		n.peakMemoryIsUnder(idleMegabytes)
	})
}

func TestClientThatAsksForGigabytesAndReadsNothing(t *testing.T) {
	testkit.Long(t)
	floods := map[string]string{
		"batches":          strings.Repeat("NEXTIDS 100000\r\n", 100_000),
		"echoes":           testkit.Request("ECHO", strings.Repeat("x", megabyte)),
		"huge echoes":      testkit.Request("ECHO", strings.Repeat("x", 64<<20)),
		"transaction":      "MULTI\r\n" + strings.Repeat("NEXTIDS 100000\r\n", 2000) + "EXEC\r\n",
		"long transaction": "MULTI\r\n" + strings.Repeat("NEXTIDS 100000\r\n", 150_000) + "EXEC\r\n",
		"everything": "MULTI\r\n" + testkit.Request("ECHO", strings.Repeat("x", 30*megabyte)) +
			strings.Repeat("NEXTIDS 100000\r\n", 1000) + "EXEC\r\n" +
			testkit.Request("ECHO", strings.Repeat("x", 60*megabyte)),
	}
	eachDriver(t, func(t *testing.T, driver string) {
		for name, flood := range floods {
			t.Run(name, func(t *testing.T) {
				n := startShippedNode(t, driver, "--client-stall-timeout", "500ms")
				greedy, other := n.dial(), n.dial()
				for sent, began := 0, time.Now(); greedy.TrySend(flood) == nil; sent += len(flood) {
					other.Int("NEXTID")
					if sent > 2000*megabyte || time.Since(began) > testkit.Patience {
						t.Fatal("the server never stopped reading")
					}
				}
				other.Int("NEXTID")
				n.peakMemoryIsUnder(256)
			})
		}
	})
}
