package test

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestTransactionRunsInOrder(t *testing.T) {
	c, began := startNode(t).dial(), time.Now()
	reply, err := transact(c, "BF.ADD f a", "TYPE f", "RENAME f g", "BF.EXISTS g a", "BF.EXISTS f a", "PING", "GET g",
		"DEL g", "BF.ADD g a", "EXPIRE g 100", "SET f v", "BF.ADD f a", "BF.MERGE h g", "BF.CARD h")
	want := "[:1 +MBbloom-- +OK :1 :0 +PONG -WRONGTYPE :1 :1 :1 +OK -WRONGTYPE +OK :1]"
	got := strings.ReplaceAll(reply.String(), " Operation against a key holding the wrong kind of value", "")
	if got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	expectTTL(t, c, "g", 100, began)
	if c.Info("filters") != "2" {
		t.Errorf("%s filters are in memory", c.Info("filters"))
	}
}

func TestTransactionIsOneCommitOrRefused(t *testing.T) {
	c := startNode(t).dial()
	for want, commands := range map[string][]string{
		"operations, and the limit is 128": each("SET k# v", 129),
		"bytes, and the limit is":          each("SET k# "+strings.Repeat("v", 60_000), 30),
	} {
		reply, _ := transact(c, append(commands, "BF.ADD f a", "NEXTID")...)
		if !onEtcd(t) { // The limits are etcd's.
			expectReply(t, reply, "[+OK")
			c.Script("DBSIZE -> :" + strconv.Itoa(len(commands)+1))
			c.Int(append([]string{"DEL", "f"}, items("k", len(commands))...)...)
			continue
		}
		expectReply(t, reply, "-EXECABORT")
		if !strings.Contains(reply.Text, want) {
			t.Errorf("got %v", reply)
		}
		c.Script("DBSIZE -> :0")
		if c.Info("filters") != "0" || c.Info("ids_issued") != "0" {
			t.Error("part of a refused transaction ran")
		}
	}

	// In a cluster the commit also compares the strings that were read, and the record of the filters' owner.
	written, read := byBackend(t, 128, 100), byBackend(t, 500, 27)
	commands := slices.Concat(each("SET k# v EX 100", written), each("GET other#", read), each("NEXTID", 3000),
		each("BF.ADD one #", 3000), each("BF.ADD f# a", 1000), each("EXPIRE f# 100", 1000))
	reply, _ := transact(c, commands...)
	if len(reply.Items) != len(commands) || slices.ContainsFunc(reply.Items, isError) {
		t.Errorf("got %.200v", reply)
	}
	c.Script("DBSIZE -> :" + strconv.Itoa(written+1001))
}

func TestTransactionsAreIsolated(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, driver string) {
		n := startNode(t, driver)
		n.dial().Script("BF.MADD rebuilt always -> [:1]\nBF.RESERVE pairs 1e-12 100000 -> +OK")
		var done atomic.Bool
		var round atomic.Int64
		var watchers, writers sync.WaitGroup
		watch := func(check func(c *testkit.Conn) (testkit.Value, bool)) {
			c := n.dial()
			watchers.Go(func() {
				for !done.Load() {
					if reply, ok := check(c); !ok {
						t.Errorf("saw %v", reply)
						return
					}
				}
			})
		}
		same := func(reply testkit.Value, err error) (testkit.Value, bool) {
			return reply, err == nil && len(reply.Items) == 2 && reply.Items[0].Text == reply.Items[1].Text
		}
		watch(func(c *testkit.Conn) (testkit.Value, bool) { return same(c.Try("MGET", "left", "right")) })
		watch(func(c *testkit.Conn) (testkit.Value, bool) {
			id := strconv.FormatInt(round.Load(), 10)
			return same(c.Try("BF.MEXISTS", "pairs", "first"+id, "second"+id))
		})
		watch(func(c *testkit.Conn) (testkit.Value, bool) {
			reply, _ := c.Try("BF.EXISTS", "rebuilt", "always")
			return reply, reply.Text == "1"
		})

		for range 2 {
			c := n.dial()
			writers.Go(func() {
				for range 60 {
					id := strconv.FormatInt(round.Add(1), 10)
					reply, err := transact(c, slices.Concat(
						[]string{"SET left " + id, "DEL rebuilt", "BF.ADD pairs first" + id},
						each("BF.ADD rebuilt #", 200),
						[]string{"BF.ADD pairs second" + id, "BF.ADD rebuilt always", "SET right " + id})...)
					if err != nil || reply.Kind != '*' {
						t.Errorf("got %.100v, %v", reply, err)
						return
					}
				}
			})
		}
		writers.Wait()
		done.Store(true)
		watchers.Wait()
	})
}

func TestPipelinedWritesStayInOrder(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, reader := n.dial(), n.dial()
	c.Script("BF.ADD live item -> :1")
	var done atomic.Bool
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for !done.Load() {
			if reply, err := reader.Try("BF.EXISTS", "live", "item"); reply.Text != "1" {
				t.Errorf("saw %v, %v", reply, err)
				return
			}
		}
	})
	for range 50 {
		added := strings.Join(items("", 2000), " ")
		c.Send("BF.RESERVE new 0.01 9000\r\nBF.MADD new " + added + " item\r\nRENAME new live\r\n")
		c.Expect("+OK", "[…]", "+OK")
	}
	done.Store(true)
	watcher.Wait()
}

func TestCommandsSeeWhatEarlierOnesLeft(t *testing.T) {
	c := startNode(t, "--maxmemory", "10mb").dial()
	c.Script("BF.RESERVE big 0.01 5000000 -> +OK")
	c.Send("DEL big\r\nBF.RESERVE big 0.01 5000000\r\nBF.ADD big x\r\n")
	c.Expect(":1", "+OK", ":1")
	reply, _ := transact(c, "DEL big", "BF.RESERVE big 0.01 5000000", "BF.ADD big y")
	expectReply(t, reply, "-OOM")
	c.Script("BF.MEXISTS big x y -> [:1 :0]")

	reply, _ = transact(c, "BF.RESERVE a 1e-9 2", "BF.MADD a 1 2 3 4", "BF.MERGE b a", "BF.MERGE c b",
		"DEL a b", "BF.MEXISTS c 1 4 5")
	expectReply(t, reply, "[+OK [:1 :1 :1 :1] +OK +OK :2 [:1 :1 :0]]")
}
