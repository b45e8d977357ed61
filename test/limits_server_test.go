package test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/testkit"
)

// ask sends a request for a path, padded to a size.
func ask(t *testing.T, address, path string, size int) net.Conn {
	c := testkit.Dial(t, address)
	head := "GET " + path + " HTTP/1.1\r\nHost: localhost\r\nPadding: "
	c.Send(head + strings.Repeat("x", size-len(head)-4) + "\r\n\r\n")
	return c
}

// statusWithin is 0 if there is no answer.
func statusWithin(t *testing.T, c net.Conn, wait time.Duration) int {
	testkit.Must(t, c.SetReadDeadline(time.Now().Add(wait)))
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestLimitsOfTheLinksListener(t *testing.T) {
	t.Parallel()
	n := withLinks(newNode(t, "--maxclients", "8"))
	for size, want := range map[int]int{
		16 << 10:   http.StatusNotFound,
		16<<10 + 1: http.StatusRequestHeaderFieldsTooLarge,
	} {
		c := ask(t, n.site, "/absent", size)
		if got := statusWithin(t, c, testkit.Patience); got != want {
			t.Errorf("a request of %d bytes got %d", size, got)
		}
		testkit.Must(t, c.Close())
	}

	for range 7 {
		testkit.Dial(t, n.site).Send("GET /") // Each holds its place by not finishing.
	}
	last := testkit.Dial(t, n.site)
	last.Send("GET /")
	waiting := ask(t, n.site, "/healthz", 100)
	if got := statusWithin(t, waiting, 200*time.Millisecond); got != 0 {
		t.Errorf("connection 9 got %d", got)
	}
	last.Send("healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
	if statusWithin(t, last, testkit.Patience) == 0 || statusWithin(t, waiting, testkit.Patience) == 0 {
		t.Error("connection 8, or the one that waited for it, had no answer")
	}
}

func TestLimitsOfTransactionsAndPages(t *testing.T) {
	t.Parallel()
	c := startNode(t).dial()
	const overhead = 256 + 2*32 + len("ECHO")
	for extra, want := range []string{"+QUEUED", "-ERR the transaction is larger than the limit of 64 MiB"} {
		c.Send("MULTI\r\n" + testkit.Request("ECHO", strings.Repeat("x", 64<<20-overhead+extra)) + "DISCARD\r\n")
		c.Expect("+OK", want, "+OK")
	}
	member := newCluster(t).start().dial()
	for count, want := range map[int]string{128: "[+OK", 129: "-EXECABORT"} {
		reply, _ := transact(member, each("SET k# v", count)...)
		expectReply(t, reply, want)
	}

	repeat(c, 10_001, numbered("SET k%d v"))
	repeat(c, 1001, numbered("LINK.ADD http://a/%d"))
	repeat(c, 1001, numbered("JOB.ADD q %d"))
	for request, most := range map[string]int{
		"SCAN 0 COUNT":               10_000,
		"LINK.SCAN 0 COUNT":          1000,
		"JOB.LIST q waiting 0 COUNT": 1000,
	} {
		for _, count := range []int{most, most + 1} {
			page := c.Do(strings.Fields(fmt.Sprint(request, " ", count))...)
			if len(page.Items) != 2 || len(page.Items[1].Items) != most {
				t.Errorf("%s %d: got %.100v", request, count, page)
			}
		}
	}
}

func TestLimitsOfAFiltersSize(t *testing.T) {
	c := startNode(t, "--maxmemory", "1gb").dial()
	c.Script(`
		BF.RESERVE largest 0.25 1073741824 NONSCALING -> +OK
		BF.RESERVE larger 0.25 1073741825 NONSCALING  -> -ERR capacity must be in the range [1, 1073741824]
		BF.EXPORT largest                             -> -ERR the filter has … bytes, and a reply may have 67108864…`)
	const words = 64<<20/8 - 1 // The header takes part of the last.
	file := "\x01\x07\x00\x7f\xff\xff" + strings.Repeat("\x00", 8*words)
	expectReply(t, c.Do("BF.IMPORT", "exportable", file), "+OK")
	if exported := c.Do("BF.EXPORT", "exportable"); exported.Text != file {
		t.Errorf("got %.100v", exported)
	}
}

func TestLimitsOfSettings(t *testing.T) {
	t.Parallel()
	write := func(text string, size int) string {
		return tempFile(t, text+strings.Repeat("x", size-len(text)))
	}
	for refusal, flags := range map[string]func(extra int) []string{
		"larger than 1048576 bytes": func(extra int) []string { return []string{"--config", write("# ", 1<<20+extra)} },
		"longer than 4096 bytes": func(extra int) []string {
			return []string{"--requirepass-file", write("", 4096+extra)}
		},
		"from 1 to 1024": func(extra int) []string { return []string{"--lanes", fmt.Sprint(1024 + extra)} },
		"to 2h0m0s": func(extra int) []string {
			return []string{"--ceiling-window", fmt.Sprint(7200+extra, "s")}
		},
		"at most 96 bytes": func(extra int) []string {
			return slices.Concat(newCluster(t).flags, []string{"--etcd-prefix", strings.Repeat("p", 95+extra) + "/"})
		},
	} {
		n := newNode(t)
		n.exits(2, refusal, slices.Concat(n.flags(), flags(1))...)
		n.start(flags(0)...).stop()
	}
}

// Most of the servers are only their records in etcd.
func TestLimitOfServersInACluster(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	cluster.start()
	etcd := dialSharedEtcd(t)
	contacts := cluster.flags[slices.Index(cluster.flags, "--etcd-prefix")+1] + "/cluster/homes/"
	for range 254 {
		_, err := etcd.Put(t.Context(), contacts+uuid.NewString(), "{}")
		testkit.Must(t, err)
	}
	cluster.start().dial().Script("NEXTID -> $…")
	cluster.node().refusesToStart("at most 256 servers")
}
