package test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

var pubsubCommands = []string{
	"SUBSCRIBE C", "SUBSCRIBE C C C", "UNSUBSCRIBE C", "UNSUBSCRIBE C C", "UNSUBSCRIBE", "SUBSCRIBE",
	"PSUBSCRIBE P", "PSUBSCRIBE P P", "PUNSUBSCRIBE P P", "PUNSUBSCRIBE",
	"SSUBSCRIBE C C", "SUNSUBSCRIBE C", "SUNSUBSCRIBE",
	"PUBLISH C M", "PUBLISH C M", "PUBLISH C M", "PUBLISH C M", "SPUBLISH C M", "PUBLISH C", "EVAL S 0 C M C M",
	"MULTI;PUBLISH C M;SET k M;EVAL S 0 C M C M;SPUBLISH C M;EXEC", "MULTI;PUBLISH C M;DISCARD", "SET k M;PUBLISH C M",
	"PUBSUB CHANNELS", "PUBSUB CHANNELS P", "PUBSUB NUMSUB", "PUBSUB NUMSUB C C", "PUBSUB NUMPAT",
	"PUBSUB SHARDCHANNELS P", "PUBSUB SHARDNUMSUB C", "PING", "PING M", "GET k", "RESET", "RESET", "HELLO 3", "HELLO 2",
}

const publishTwice = "return {redis.call('publish', ARGV[1], ARGV[2]), redis.call('publish', ARGV[3], ARGV[4])}"

func randomPubsubRequests(random *rand.Rand) (requests [][]string) {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for request := range strings.SplitSeq(pick(pubsubCommands...), ";") {
		words := strings.Fields(request)
		for i, word := range words {
			switch word {
			case "C":
				words[i] = pick("a", "ab", "b", "a*", "", "x\r\n\x00")
			case "P":
				words[i] = pick("*", "a*", "?", "[^a]", "a\\*", "a", "")
			case "M":
				words[i] = pick("", "m", strconv.Itoa(random.IntN(1000)))
			case "S":
				words[i] = publishTwice
			}
		}
		requests = append(requests, words)
	}
	return requests
}

// heard sends requests, and returns all that has come up to the reply to a PING after them.
// What Redis gives in the order of a hash table is sorted.
func heard(c *testkit.Conn, requests [][]string) (lines []string) {
	var pipeline strings.Builder
	for _, words := range requests {
		pipeline.WriteString(testkit.Request(words...))
	}
	c.Send(pipeline.String() + testkit.Request("PING", "end"))
	only := ""
	if len(requests) == 1 {
		only = strings.Join(requests[0], " ")
	}
	var left []string
	for v := c.Receive(); !strings.Contains(v.String(), "$end"); v = c.Receive() {
		switch {
		case strings.Contains(only, "CHANNELS"):
			slices.SortFunc(v.Items, func(a, b testkit.Value) int { return strings.Compare(a.Text, b.Text) })
		case strings.HasSuffix(only, "UNSUBSCRIBE"):
			left, v.Items[1] = append(left, v.Items[1].String()), testkit.Value{}
		case strings.HasPrefix(only, "HELLO") && v.Kind != '-':
			v = v.Field("proto")
		}
		lines = append(lines, v.String())
	}
	for start, end := 0, 0; start < len(lines); start = max(end, start+1) {
		end = start
		for end < len(lines) && strings.Contains(lines[end], "[$pmessage ") {
			end++
		}
		slices.Sort(lines[start:end])
	}
	return append(lines, slices.Sorted(slices.Values(left))...)
}

func TestPubSubAnswersAsRedisDoes(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, driver string) {
		n, address, random := startNode(t, driver), startRedis(t).RemoteAddr().String(), rand.New(rand.NewPCG(5, 6))
		var ours, redis []*testkit.Conn
		for range 4 {
			ours, redis = append(ours, n.dial()), append(redis, testkit.Dial(t, address))
		}
		for step := range 600 {
			actor, requests := random.IntN(len(ours)), randomPubsubRequests(random)
			// Redis puts a connection's own messages among the replies to its transaction or pipeline.
			if len(requests) > 1 {
				heard(ours[actor], [][]string{{"RESET"}})
				heard(redis[actor], [][]string{{"RESET"}})
			}
			for i := range ours {
				c := (actor + i) % len(ours)
				got, want := heard(ours[c], requests), heard(redis[c], requests)
				if !slices.Equal(got, want) {
					t.Fatalf("step %d, connection %d, after %q:\n got %q\nwant %q", step, c, requests, got, want)
				}
				requests = nil
			}
		}
	})
}

func subscribed(n *node, channel string) *testkit.Conn {
	c := n.dial()
	c.Script(fmt.Sprintf("SUBSCRIBE %s -> [$subscribe $%[1]s :1]", channel))
	return c
}

func expectMessages(c *testkit.Conn, channel string, payloads ...string) {
	for _, payload := range payloads {
		c.Expect(fmt.Sprintf("[$message $%s $%s]", channel, payload))
	}
}

func TestMessagesAreSentOnlyAtTheCommit(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, other, listener := n.dial(), n.dial(), subscribed(n, "news")
	const publishes = "redis.call('publish', 'news', ARGV[1]) "
	expectReply(t, c.Do("EVAL", publishes+"error('no')", "0", "failed"), "-ERR")
	c.Script("WATCH k -> +OK")
	other.Script("SET k 1 -> +OK")
	c.Script("MULTI -> +OK\nPUBLISH news changed -> +QUEUED\nEXEC -> *-1")
	c.Script("MULTI -> +OK\nSUBSCRIBE news -> -ERR Command not allowed inside a transaction\nDISCARD -> +OK")

	// This one overruns its first budget, and so is run twice.
	expectReply(t, c.Do("EVAL", publishes+"return #string.rep('x', 100000)", "0", "long"), ":100000")
	c.Script("PUBLISH news last -> :1")
	expectMessages(listener, "news", "long", "last")

	for i := range 50 { // Whoever hears of a change can read it.
		value := strconv.Itoa(i)
		c.Send(testkit.Request("SET", "k", value) + testkit.Request("PUBLISH", "news", value))
		expectMessages(listener, "news", value)
		other.Script("GET k -> $" + value)
		c.Expect("+OK", ":1")
	}
}

func TestMessagesReachEveryServerOnceAndInOrder(t *testing.T) {
	t.Parallel()
	const rounds = 40
	servers := threeServers(t)
	var listeners []*testkit.Conn
	for _, n := range servers {
		listeners = append(listeners, subscribed(n, "news"))
	}
	// The scripts conflict over their key, so they are run again.
	const script = "redis.call('publish', 'news', ARGV[1]) " +
		"return redis.call('set', KEYS[1], redis.call('get', KEYS[1]) .. '.')"
	servers[0].dial().Script("SET k . -> +OK\nPEER.PUBLISH s 0 x -> -NOPERM…")
	var publishers sync.WaitGroup
	for from, n := range servers {
		c := n.dial()
		publishers.Go(func() {
			for i := 0; i < 2*rounds; i += 2 {
				for isSent := false; !isSent && !t.Failed(); {
					isSent = c.Do("EVAL", script, "1", "k", fmt.Sprint(from, i)).Kind != '-'
				}
				c.Do("PUBLISH", "news", fmt.Sprint(from, i+1))
			}
		})
	}
	publishers.Wait()
	for _, listener := range listeners {
		next := make([]int, len(servers))
		for range 2 * rounds * len(servers) {
			payload := listener.Receive().Items[2].Text
			from := int(payload[0] - '0')
			testkit.Equal(t, payload, fmt.Sprint(from, next[from]))
			next[from]++
		}
	}

	// These transactions run on the filter's owner, and the messages between them do not.
	servers[1].dial().Script("BF.ADD f a -> :1")
	c := servers[0].dial()
	for i := range 20 {
		c.Send(fmt.Sprintf("PUBLISH news a%d\r\nMULTI\r\nBF.ADD f a\r\nPUBLISH news b%[1]d\r\nEXEC\r\n", i))
	}
	for _, listener := range listeners {
		for i := range 20 {
			expectMessages(listener, "news", fmt.Sprint("a", i), fmt.Sprint("b", i))
		}
	}

	// A frozen server holds up no publisher, and then catches up. A server that stops first sends what it has.
	servers[2].Signal(syscall.SIGSTOP)
	servers[0].dial().Script("PUBLISH news one -> :1\nPUBLISH news two -> :1")
	expectMessages(listeners[1], "news", "one", "two")
	servers[2].Signal(syscall.SIGCONT)
	servers[0].stop()
	expectMessages(listeners[2], "news", "one", "two")

	back := subscribed(servers[0].start(), "news")
	servers[1].dial().Script("PUBLISH news three -> :1")
	expectMessages(back, "news", "three")
}
