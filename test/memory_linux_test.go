package test

import (
	"flag"
	"strconv"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

var memoryLimit = flag.Int("memory.limit", 256, "the limit, in MiB, under which all budgets are filled")

func TestAllBudgetsFullAtOnceFitTheMemoryLimit(t *testing.T) {
	t.Parallel()
	limit := *memoryLimit << 20
	n := startShippedNode(t, "--memory-limit", strconv.Itoa(limit))
	c := n.dial()
	budget := func(setting string) int {
		bytes, err := strconv.Atoi(c.Do("CONFIG", "GET", setting).Items[1].Text)
		testkit.Must(t, err)
		return bytes
	}

	// Each filter has 1.2 MB, and enough items to touch nearly every page of that.
	add := []string{"BF.MADD", ""}
	for item := range 200 {
		add = append(add, strconv.Itoa(item))
	}
	reply := testkit.Value{Kind: '+'}
	for filter := 0; reply.Kind == '+'; filter++ {
		add[1] = "f" + strconv.Itoa(filter)
		reply = c.Do("BF.RESERVE", add[1], "0.01", "1000000")
		if reply.Kind == '+' {
			c.Do(add...)
		}
	}
	expectReply(t, reply, "-OOM")

	// Requests that lack their last byte hold their buffers.
	request := testkit.Request("ECHO", strings.Repeat("x", 1<<20))
	for range limit / len(request) {
		_ = n.dial().TrySend(request[:len(request)-1]) // Those beyond the budget are cut off.
	}
	buffers := float64(budget("client-buffers"))
	testkit.Eventually(t, "the buffers are full", func() bool {
		isCutOff := n.metric("nextid_connections") <= buffers/float64(len(request))+1
		return isCutOff && n.metric("nextid_client_buffer_bytes") > buffers*3/4
	})

	// Twice the keys that fit in memory, so that reading them fills the store's cache and makes garbage.
	const pipelined = 32
	value := strings.Repeat("v", 16<<10)
	keys := 2 * budget("key-memory") / len(value)
	for _, words := range [][]string{{"SET", "", value}, {"GET", ""}} {
		for first := 0; first < keys; first += pipelined {
			for key := range pipelined {
				words[1] = strconv.Itoa(first + key)
				c.Send(testkit.Request(words...))
			}
			for range pipelined {
				if reply := c.Receive(); reply.Kind == '-' {
					t.Fatal(reply.Text)
				}
			}
		}
	}
	c.Int("NEXTID")
	n.peakMemoryIsUnder(int64(limit) / megabyte)
}
