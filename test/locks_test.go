package test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func acquire(c *testkit.Conn, name, owner string) string {
	return strconv.FormatInt(c.Int("LOCK.ACQUIRE", name, owner, "1000000"), 10)
}

func awaitWaiters(t *testing.T, c *testkit.Conn, count int) {
	t.Helper()
	testkit.Eventually(t, "so many wait for a lock", func() bool {
		return c.Info("lock_waiters") == strconv.Itoa(count)
	})
}

func TestLockCommands(t *testing.T) {
	c, began := startNode(t).dial(), time.Now()
	c.Script(`
		LOCK.INFO l                     -> $-1
		LOCK.ACQUIRE l ann 1000000      -> :1
		LOCK.ACQUIRE l bob 1000000      -> $-1
		LOCK.ACQUIRE l bob 1000 WAIT 20 -> $-1
		SET l bob NX PX 1000            -> $-1
		GET l                           -> $ann
		LOCK.ACQUIRE l ann 5            -> :1
		LOCK.INFO l                     -> [$owner $ann $token :1 $ttl_ms :9… $waiters :0]
		LOCK.ACQUIRE l ann 5000000      -> :1`)
	expectTTL(t, c, "l", 5000, began)
	c.Script("LOCK.RENEW l 1 2000000 -> +OK")
	expectTTL(t, c, "l", 2000, began)
	c.Script(`
		LOCK.RENEW l 2 1000             -> -NOTHELD…
		LOCK.RELEASE l 2                -> :0
		PERSIST l                       -> :1
		LOCK.INFO l                     -> [$owner $ann $token :1 $ttl_ms :-1 $waiters :0]
		LOCK.RELEASE l 1                -> :1
		LOCK.RELEASE l 1                -> :0
		LOCK.RENEW l 1 1000             -> -NOTHELD…
		SET l ann NX EX 1000            -> +OK
		LOCK.ACQUIRE l ann 1000         -> $-1
		LOCK.INFO l                     -> [$owner $ann $token $-1 …
		LOCK.RELEASE l 0                -> :0
		INCR s                          -> :1
		LOCK.ACQUIRE s ann 1000         -> -WRONGTYPE…
		LOCK.ACQUIRE m ann 0            -> -ERR ttl-ms must be an integer from 1 to…
		LOCK.ACQUIRE m ann 1 WAIT -1    -> -ERR WAIT must be an integer from 0 to…`)
	expectReply(t, c.Do("LOCK.ACQUIRE", "m", "", "1000"), "-ERR an owner must have 1 to 1024 bytes")
	for _, ending := range []string{
		"SET e ann KEEPTTL -> +OK", "DEL e -> :1", "RENAME e moved -> +OK\nRENAME moved e -> +OK",
	} {
		c.Do("DEL", "e")
		token := acquire(c, "e", "ann")
		c.Script(ending + "\nLOCK.RENEW e " + token + " 1000 -> -NOTHELD…")
	}
	reply, _ := transact(c, "LOCK.ACQUIRE l bob 1000 WAIT 1000000", "LOCK.ACQUIRE t bob 1000 WAIT 1000000", "GET t")
	if !strings.HasPrefix(reply.String(), "[$-1 :") || reply.Items[2].Text != "bob" {
		t.Errorf("in a transaction: %v", reply)
	}
}

func TestTokensRiseForEver(t *testing.T) {
	n := startNode(t)
	c, last := n.dial(), int64(0)
	take := func(ttl string) {
		t.Helper()
		token := c.Int("LOCK.ACQUIRE", "l", fmt.Sprint("after", last), ttl, "WAIT", "60000")
		if token <= last {
			t.Fatalf("token %d came after %d", token, last)
		}
		last = token
	}
	take("1")
	take("1000000")
	n.Kill()
	n.setClock(day)
	c = n.start().dial()
	c.Script(`
		LOCK.ACQUIRE l other 1000 -> $-1
		LOCK.RENEW l ` + strconv.FormatInt(last, 10) + ` 1000000 -> +OK
		DEL l -> :1`)

	// This commit leaves every key as it was, but must still store the counter.
	reply, _ := transact(c, "LOCK.ACQUIRE l brief 1000", "DEL l")
	last, _ = strconv.ParseInt(reply.Items[0].Text, 10, 64)
	n.Kill()
	c = n.start().dial()
	take("1000")
}

func TestWaitersAreServedInOrder(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	token := acquire(c, "l", "first")
	var waiters []*testkit.Conn
	for i := range 20 {
		waiters = append(waiters, n.dial())
		waiters[i].Send(fmt.Sprintf("SET before v\r\nLOCK.ACQUIRE l w%d 1000000 WAIT 1000000\r\n", i))
		waiters[i].Expect("+OK")
		awaitWaiters(t, c, i+1)
	}
	c.Script("LOCK.INFO l -> […$waiters :20]")
	for _, w := range waiters {
		c.Send("LOCK.RELEASE l " + token + "\r\nLOCK.ACQUIRE l pusher 1000000\r\n")
		c.Expect(":1", "$-1")
		token = w.Receive().Text
	}
	awaitWaiters(t, c, 0)
}

func TestOnlyCommittedGrantsAreCounted(t *testing.T) {
	c := startNode(t).dial()
	c.Send("LOCK.ACQUIRE a ann 1000\r\nLOCK.ACQUIRE b ann 1000 WAIT 1\r\n") // They are first tried together.
	c.Expect(":…", ":…")
	if c.Info("lock_grants") != "2" {
		t.Errorf("%s were counted", c.Info("lock_grants"))
	}
}

func TestWaiterThatLeavesOrResends(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	token := acquire(c, "l", "holder")
	var waiters []*testkit.Conn
	for i, owner := range []string{"leaver", "ann", "bob", "ann"} {
		waiters = append(waiters, n.dial())
		waiters[i].Send("LOCK.ACQUIRE l " + owner + " 1000000 WAIT 1000000\r\n")
		awaitWaiters(t, c, i+1)
	}
	c.Script("LOCK.ACQUIRE l holder 1000000 WAIT 1000000 -> :" + token)
	testkit.Must(t, waiters[0].Close())
	awaitWaiters(t, c, 3)
	c.Script("DEL l -> :1")
	waiters[3].Expect(waiters[1].Receive().String())

	testkit.Must(t, waiters[1].Close())
	c.Script("LOCK.INFO l -> [$owner $ann … $waiters :1]")
	n.stop()
	waiters[2].Expect("-TRYAGAIN stopped waiting…")
}

func TestLockIsFreedAtItsDeadline(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, asked := n.dial(), time.Now()
	c.Int("LOCK.ACQUIRE", "l", "ann", "400")
	n.setClock(day)
	c.Int("LOCK.ACQUIRE", "l", "bob", "1000", "WAIT", "60000")
	if time.Since(asked) < 400*time.Millisecond {
		t.Errorf("it was freed after %v", time.Since(asked))
	}
}

func TestLocksAcrossServers(t *testing.T) {
	t.Parallel()
	single := startNode(t)
	for _, owner := range items("", 5) {
		single.dial().Do("DEL", "l")
		acquire(single.dial(), "l", owner)
	}
	single.Kill()
	cluster := newCluster(t)
	single.args = cluster.flags
	single.admin(0, "Moved 1 key,", "move")

	a, b := single.start().dial(), cluster.start().dial()
	b.Send("LOCK.ACQUIRE l bob 1000000 WAIT 1000000\r\n")
	a.Script("LOCK.RELEASE l 5 -> :1")
	b.Expect(":6")
	sha := a.Do("SCRIPT", "LOAD", "return redis.call('del', KEYS[1])").Text
	b.Script("EVALSHA " + sha + " 1 l -> :1")
	a.Script("LOCK.ACQUIRE l ann 1 -> :7")

	single.admin(0, "Repaired", "repair", "--skip=0")
	testkit.Eventually(t, "tokens jump", func() bool {
		return len(a.Do("LOCK.ACQUIRE", "l", "new", "1000").Text) == 16
	})
}
