package test

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestWatch(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, other := n.dial(), n.dial()
	for _, test := range []struct{ before, between, want string }{
		{"SET k 1", "GET k", "[+OK]"},
		{"SET k 1", "SET k 2 NX", "[+OK]"},
		{"DEL k", "SET unrelated 1", "[+OK]"},
		{"SET k 1", "SET k 1", "*-1"},
		{"SET k 1", "SET k 2;SET k 1", "*-1"},
		{"SET k 1", "DEL k", "*-1"},
		{"SET k 1", "EXPIRE k 100", "*-1"},
		{"SET k 1", "INCR k", "*-1"},
		{"SET k 1", "PEXPIRE k 1", "*-1"},
		{"DEL k", "SET k 1", "*-1"},
		{"DEL k", byBackend(t, "SET k 1;DEL k", "LOCK.ACQUIRE k me 100000"), "*-1"},
	} {
		other.Do("DEL", "k", "out")
		other.Do(strings.Fields(test.before)...)
		c.Script("WATCH absent k -> +OK")
		for request := range strings.SplitSeq(test.between, ";") {
			other.Do(strings.Fields(request)...)
		}
		reply, _ := transact(c, "SET out v")
		if reply.String() != test.want || (c.Int("EXISTS", "out") == 1) != (test.want != "*-1") {
			t.Errorf("%+v gave %v", test, reply)
		}
	}

	testkit.Eventually(t, "a key is watched before it expires", func() bool {
		c.Script("UNWATCH -> +OK\nSET k v PX 500 -> +OK\nWATCH k -> +OK")
		return other.Int("EXISTS", "k") == 1
	})
	time.Sleep(501 * time.Millisecond)
	c.Script(`
		HELLO 3    -> {…
		MULTI      -> +OK
		WATCH k    -> -ERR WATCH inside MULTI is not allowed
		NEXTID     -> +QUEUED
		EXEC       -> _
		WATCH k    -> +OK
		UNWATCH    -> +OK
		SET k v    -> +OK
		MULTI      -> +OK
		EXEC       -> []
		INCR s     -> :1
		WATCH s    -> -WRONGTYPE WATCH is for plain strings…`)
	tooMany := append([]string{"WATCH"}, items("k", 129)...)
	expectReply(t, c.Do(tooMany...), "-ERR a connection may watch at most 128 keys")
}

func TestWatchedCounterLosesNoUpdate(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	var clients sync.WaitGroup
	for range 5 {
		c := n.dial()
		clients.Go(func() {
			for done := 0; done < 40 && c.TrySend("WATCH n\r\nGET n\r\n") == nil; {
				_, _ = c.TryReceive()
				read, _ := c.TryReceive()
				value, _ := strconv.Atoi(read.Text)
				if reply, _ := transact(c, "SET n "+strconv.Itoa(max(value, 0)+1)); reply.String() == "[+OK]" {
					done++
				}
			}
		})
	}
	clients.Wait()
	n.dial().Script("GET n -> $200")
}
