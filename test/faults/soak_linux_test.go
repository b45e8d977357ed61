package faults

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

var soak = flag.Duration("faults.soak", 0, "how long to soak a single server; it needs the right to mount a tmpfs")

// TestSoak kills the server only in its first half, since a restart would hide a leak.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("needs -faults.soak")
	}
	disk := t.TempDir()
	if err := syscall.Mount("soak", disk, "tmpfs", 0, "size=1g"); err != nil {
		t.Skip("needs the right to mount a tmpfs: ", err)
	}
	t.Cleanup(func() { testkit.Must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	binary, err := builtBinary()
	testkit.Must(t, err)
	w, site, api := &world{t: t}, harness.Loopback(harness.FreePort()), harness.Loopback(harness.FreePort())
	s := w.newServer(binary, t.TempDir(), "--link-addr", site, "--api-addr", api, "--client-stall-timeout", "2s",
		"--dir", filepath.Join(disk, "data"))
	w.servers = []*server{s}
	s.serve()

	var samples []usage
	hardships := []fault{
		{"full disk", func(w *world, _ *rand.Rand, _, _ *server) { w.fillDisk(disk) }},
		{"slow clients", func(w *world, _ *rand.Rand, s, _ *server) { w.dawdle(s.address, site) }},
		{"connection storm", func(w *world, _ *rand.Rand, s, _ *server) { w.storm(s.address, site) }},
		{"rest", func(w *world, _ *rand.Rand, s, _ *server) {
			time.Sleep(min(*soak/100, 15*time.Second))
			samples = append(samples, w.measure(s, disk))
		}},
	}
	w.run(func(random *rand.Rand) {
		w.makeFaults(slices.Concat(serverFaults, hardships), random, *soak/2)
		samples = nil
		w.makeFaults(hardships, random, *soak/2)
	}, 2, append(w.everyWorkload(), churn{site, api})...)

	// The first quarter is left out, as caches fill.
	quarter := (len(samples) + 3) / 4
	early, late := samples[min(quarter, len(samples)-quarter):][:quarter], samples[len(samples)-quarter:]
	for i, allowance := range [len(usage{})]int64{32, 20, 128} {
		before, after := medianOf(early, i), medianOf(late, i)
		t.Logf("%s: %d, and then %d", usageNames[i], before, after)
		if after > before+before/10+allowance {
			t.Errorf("%s is not flat: %v", usageNames[i], samples)
		}
	}
}

type usage [3]int64

var usageNames = [len(usage{})]string{"memory in MB", "descriptors", "disk in MB"}

func medianOf(samples []usage, i int) int64 {
	sorted := slices.SortedFunc(slices.Values(samples), func(a, b usage) int { return int(a[i] - b[i]) })
	return sorted[len(samples)/2][i]
}

func (w *world) measure(s *server, disk string) usage {
	memory, _, err := s.Memory()
	testkit.Must(w.t, err)
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.PID()))
	testkit.Must(w.t, err)
	return usage{memory / 1e6, int64(len(descriptors)), harness.DiskUse(disk) / 1e6}
}

// fillDisk lasts beyond the time for which a commit and the ceiling can wait.
func (w *world) fillDisk(disk string) {
	ballast, err := os.Create(filepath.Join(disk, "ballast"))
	testkit.Must(w.t, err)
	block := make([]byte, 1<<20)
	for began := time.Now(); time.Since(began) < 5*time.Second; {
		if _, err := ballast.Write(block); err != nil {
			time.Sleep(time.Millisecond)
		}
	}
	testkit.Must(w.t, ballast.Close())
	testkit.Must(w.t, os.Remove(ballast.Name()))
}

func (w *world) openAll(address string, count int, says string) (conns []net.Conn) {
	for range count {
		conn, err := net.Dial("tcp", address)
		testkit.Must(w.t, err)
		_, _ = io.WriteString(conn, says) // The server may turn it away.
		conns = append(conns, conn)
	}
	return conns
}

func resetAll(conns ...[]net.Conn) {
	for _, conn := range slices.Concat(conns...) {
		_ = conn.(*net.TCPConn).SetLinger(0) // Ports in TIME_WAIT would run out.
		_ = conn.Close()
	}
}

// dawdle has clients that never read, and others that never finish a request.
func (w *world) dawdle(address, site string) {
	defer resetAll(
		w.openAll(address, 5, strings.Repeat("COMMAND DOCS\r\n", 1000)),
		w.openAll(address, 50, "*3\r\n$7\r\nJOB.ADD\r\n$1\r\nq\r\n$500000\r\n"+strings.Repeat("x", 40_000)),
		w.openAll(address, 20, "SUBSCRIBE churn\r\n"),
		w.openAll(site, 50, "GET /abc HTTP/1.1\r\nHost"))
	time.Sleep(3 * time.Second)
}

func (w *world) storm(address, site string) {
	for range 3 {
		resetAll(
			w.openAll(address, 300, "NEXTID\r\nJOB.CLAIM empty 1000 WAIT 600000\r\n"),
			w.openAll(address, 300,
				"LINK.DEL none\r\nLOCK.ACQUIRE storm "+fmt.Sprint(rand.Uint64())+" 50 WAIT 600000\r\n"),
			w.openAll(site, 300, "GET /unknown HTTP/1.1\r\nHost: a\r\n\r\n"))
	}
}

// churn makes and removes one of everything, which must leave nothing behind.
type churn struct{ site, api string }

func (w churn) step(c *client) bool {
	name, bulk := fmt.Sprint("churn-", c.random.Uint64()), strings.Repeat(fmt.Sprint(c.random.Uint64()), 100)
	replies := c.pipeline(
		[]string{"JOB.ADD", "churn", bulk, "DELAY", "100000000"},
		[]string{"LINK.ADD", "https://example.com/" + bulk, "ALIAS", name},
		[]string{"SET", name, bulk, "PX", "500"},
		[]string{"BF.ADD", name + "f", bulk},
		[]string{"INCR", name + "s"},
		[]string{"HSET", name + "h", "field", bulk},
		[]string{"BF.RESERVE", name + "w", "0.01", "1000", "WINDOW", "1000"},
		[]string{"BF.ADD", name + "w", bulk},
		[]string{"SETBIT", name + "b", "100000", "1"},
		[]string{"CRON.SET", name, "@daily", "churn", bulk},
		[]string{"PUBLISH", "churn", bulk},
		[]string{"EVAL", "return redis.call('get', KEYS[1]) -- " + name, "1", name})
	visit("http://" + w.site + "/" + name)
	visit("http://" + w.api + "/v1/ids?count=10")
	if replies[0].outcome == answered {
		c.do("JOB.DEL", replies[0].Text)
	}
	time.Sleep(10 * time.Millisecond)
	removals := [][]string{
		{"DEL", name + "f", name + "s", name + "h", name + "w", name + "b"}, {"LINK.DEL", name}, {"CRON.DEL", name},
	}
	return c.pipeline(removals...)[0].outcome == answered
}

// visit follows no redirect, as a Client would.
func visit(url string) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		panic(err)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		_ = response.Body.Close()
	}
}

func (churn) check(t *testing.T, w *world) string {
	c := testkit.Dial(t, w.servers[0].address)
	return fmt.Sprintf("the server ends with %s keys, %s links and %s jobs",
		c.Do("DBSIZE").Text, c.Info("links"), c.Info("jobs"))
}
