package test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// A companion is a write of another family, which a transaction makes beside a SET.
type companion struct {
	// request is a format for the client's name and the transaction's number.
	request string
	isKept  func(c *testkit.Conn, client string, number int) bool
}

var companions = map[string]companion{
	"job": {"JOB.ADD %s %d", func(c *testkit.Conn, client string, number int) bool {
		waiting, _ := strconv.Atoi(c.Do("JOB.STATS", client).Field("waiting").Text)
		return waiting >= number
	}},
	"link": {"LINK.ADD http://a ALIAS %s-%d", func(c *testkit.Conn, client string, number int) bool {
		return c.Do("LINK.GET", fmt.Sprint(client, "-", number)).Text == "http://a"
	}},
	"schedule": {"CRON.SET %s @yearly %d payload", func(c *testkit.Conn, client string, number int) bool {
		return slices.ContainsFunc(c.Do("CRON.LIST").Items, func(schedule testkit.Value) bool {
			queue, _ := strconv.Atoi(schedule.Field("queue").Text)
			return schedule.Field("name").Text == client && queue >= number
		})
	}},
}

// transactUntilCut numbers its transactions from 1, and returns the last that was acknowledged.
func (with companion) transactUntilCut(t *testing.T, c *testkit.Conn, client string, progress *atomic.Int64) int {
	for number := 1; ; number++ {
		commands := []string{fmt.Sprint("SET ", client, " ", number), fmt.Sprintf(with.request, client, number)}
		if number%2 == 0 {
			slices.Reverse(commands)
		}
		reply, err := transact(c, commands...)
		if err != nil {
			return number - 1
		}
		if len(reply.Items) != 2 || slices.ContainsFunc(reply.Items, isError) {
			t.Errorf("%q gave %v", commands, reply)
			return number - 1
		}
		progress.Add(1)
	}
}

func TestTransactionAcrossFamiliesIsOneCommit(t *testing.T) {
	t.Parallel()
	for family, with := range companions {
		t.Run(family, func(t *testing.T) {
			n, random := startNode(t), rand.New(rand.NewPCG(7, 8))
			for life := 0; life < 8 && !t.Failed(); life++ {
				clients := items(fmt.Sprint("life", life, "client"), 8)
				acknowledged := make([]int, len(clients))
				var progress atomic.Int64
				var running sync.WaitGroup
				for i, client := range clients {
					c := n.dial()
					running.Go(func() { acknowledged[i] = with.transactUntilCut(t, c, client, &progress) })
				}
				enough := 20 + random.Int64N(50)
				testkit.Eventually(t, "transactions flow", func() bool {
					return progress.Load() > enough || t.Failed()
				})
				n.Kill()
				running.Wait()
				c := n.start().dial()
				for i, client := range clients {
					with.expectBothOrNeither(t, c, client, acknowledged[i])
				}
			}
		})
	}
}

// expectBothOrNeither looks again if the string changes meanwhile, since etcd may still apply what a dead server sent.
func (with companion) expectBothOrNeither(t *testing.T, c *testkit.Conn, client string, acknowledged int) {
	t.Helper()
	lastSet := func() int {
		number, _ := strconv.Atoi(c.Do("GET", client).Text)
		return max(number, 0) // Null is -1.
	}
	set, inFlightIsKept := lastSet(), with.isKept(c, client, acknowledged+1)
	if again := lastSet(); again != set {
		set, inFlightIsKept = again, with.isKept(c, client, acknowledged+1)
	}
	if set < acknowledged || acknowledged > 0 && !with.isKept(c, client, acknowledged) {
		t.Errorf("%s: part of transaction %d was lost after its reply", client, acknowledged)
	}
	if inFlightIsKept != (set > acknowledged) {
		t.Errorf("%s: transaction %d kept its SET: %t, and its other write: %t",
			client, acknowledged+1, set > acknowledged, inFlightIsKept)
	}
}

func TestListingsRunInOrderInATransaction(t *testing.T) {
	t.Parallel()
	c := startNode(t).dial()
	c.Script("SET old v -> +OK")
	for listing, want := range map[string]string{
		"KEYS z":         "[[] +OK [$z] :1 []]",
		"SCAN 0 MATCH z": "[[$0 []] +OK [$0 [$z]] :1 [$0 []]]",
		"DBSIZE":         "[:1 +OK :2 :1 :1]",
	} {
		reply, err := transact(c, listing, "SET z 1", listing, "DEL z", listing)
		testkit.Must(t, err)
		expectReply(t, reply, want)
	}
	reply, err := transact(c, "DEL old", "KEYS *", "SET old again")
	testkit.Must(t, err)
	expectReply(t, reply, "[:1 [] +OK]")
}

// The waits are far longer than a test's patience, so a reply shows that there was none.
func TestNothingWaitsInsideExec(t *testing.T) {
	t.Parallel()
	c := startNode(t).dial()
	c.Script("LOCK.ACQUIRE held ann 1000000 -> :…")
	const claim = "JOB.CLAIM q 1000000 WAIT 1000000"
	reply, err := transact(c, claim, "LOCK.ACQUIRE held bob 1000 WAIT 1000000", "JOB.ADD q payload", claim, claim)
	testkit.Must(t, err)
	expectReply(t, reply, "[$-1 $-1 $")
	if len(reply.Items) != 5 || reply.Items[3].Field("payload").Text != "payload" || reply.Items[4].String() != "$-1" {
		t.Errorf("got %v", reply)
	}
}

// msetOwnNames gives each key its name as its value.
func msetOwnNames(c *testkit.Conn, keys []string) testkit.Value {
	request := []string{"MSET"}
	for _, key := range keys {
		request = append(request, key, key)
	}
	return c.Do(request...)
}

func TestSingleServerTakesALargeMSET(t *testing.T) {
	t.Parallel()
	n, keys := startNode(t), items("key", 100_000)
	reply := msetOwnNames(n.dial(), keys)
	if reply.String() != "+OK" {
		t.Fatalf("got %v", reply)
	}
	n.Kill()
	c := n.start().dial()
	values := c.Do(append([]string{"MGET"}, keys...)...)
	if !slices.Equal(texts(values), keys) {
		t.Errorf("after a crash MGET gave %.200v", values)
	}
	c.Script("DBSIZE -> :100000")
}

func TestClusterRefusesAnMSETBeyondEtcdsLimit(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start().dial()
	reply := msetOwnNames(c, items("key", 129))
	if !isError(reply) || !strings.Contains(reply.Text, "128") {
		t.Errorf("got %v", reply)
	}
	c.Script("DBSIZE -> :0")
	expectReply(t, msetOwnNames(c, items("key", 128)), "+OK")
	c.Script("DBSIZE -> :128")
}

func TestRenamedKeyAlwaysHasOneName(t *testing.T) {
	t.Parallel()
	for kind, making := range map[string]string{
		"sequence": "INCR a -> :1",
		"string":   "SET a v -> +OK",
		"filter":   "BF.ADD a x -> :1",
	} {
		t.Run(kind, func(t *testing.T) {
			n := startNode(t)
			c := n.dial()
			c.Script(making)
			var done atomic.Bool
			var readers sync.WaitGroup
			defer readers.Wait()
			defer done.Store(true)
			for _, request := range [][]string{{"EXISTS", "a", "b"}, {"EXISTS", "b", "a"}} {
				reader := n.dial()
				readers.Go(func() {
					for last := false; !last; {
						last = done.Load()
						reply, err := reader.Try(request...)
						if reply.String() != ":1" {
							t.Errorf("%q gave %v, %v", request, reply, err)
							return
						}
					}
				})
			}
			for round := 0; round < 300 && !t.Failed(); round++ {
				c.Script("RENAME a b -> +OK\nRENAME b a -> +OK")
			}
		})
	}
}
