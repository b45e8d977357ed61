package lock

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact"
	"github.com/nextid-project/nextid/internal/transact/transacttest"
)

func start(t *testing.T, counters Counters, grace keyspace.Time) *transacttest.Server {
	s := transacttest.New(t)
	s.Start(New(Options{Runner: s.Runner, Counters: counters, Grace: grace}).Family())
	synctest.Wait() // The engine then knows that it has all the keys in memory.
	return s
}

// join returns once its client waits for the lock l.
func join(s *transacttest.Server, owner string, waitMs int) *testkit.Conn {
	c := s.Dial()
	c.Send(fmt.Sprintf("LOCK.ACQUIRE l %s 60000 WAIT %d\r\n", owner, waitMs))
	synctest.Wait()
	return c
}

func TestOwnerGetsItsTokenAgainAndNeverLessTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t, OneCounter{}, 0).Dial()
		c.Script("LOCK.ACQUIRE l ann 1000 -> :1")
		time.Sleep(400 * time.Millisecond)
		c.Script(`
			LOCK.ACQUIRE l bob 1000 -> $-1
			LOCK.ACQUIRE l ann 10   -> :1
			LOCK.INFO l             -> [$owner $ann $token :1 $ttl_ms :600 $waiters :0]
			LOCK.ACQUIRE l ann 2000 -> :1
			LOCK.INFO l             -> [$owner $ann $token :1 $ttl_ms :2000 $waiters :0]
			LOCK.RENEW l 1 5        -> +OK
			LOCK.INFO l             -> [$owner $ann $token :1 $ttl_ms :5 $waiters :0]`)
	})
}

func TestGrantEndsAfterItsDeadlineAndGrace(t *testing.T) {
	for _, grace := range []keyspace.Time{0, clock.MaxLag} {
		synctest.Test(t, func(t *testing.T) {
			c := start(t, OneCounter{}, grace).Dial()
			c.Script("LOCK.ACQUIRE l ann 1000 -> :1")
			time.Sleep(time.Second + grace.Duration())
			c.Script("LOCK.ACQUIRE l bob 1000 -> $-1")
			time.Sleep(time.Millisecond)
			c.Script(`
				LOCK.RENEW l 1 1000     -> -NOTHELD…
				LOCK.ACQUIRE l ann 1000 -> :2
				LOCK.RELEASE l 1        -> :0
				LOCK.RELEASE l 2        -> :1
				LOCK.INFO l             -> $-1`)
		})
	}
}

// A mirror's record has a Tag too, which is 1, as is the first token.
func TestTaggedFilterIsNoGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := transacttest.New(t)
		mirror := command.Spec{Name: "MIRROR", Flags: command.Writes}
		mirror.Run = s.Runner.Updating(func(call *command.Call, tx *transact.Tx) error {
			call.Reply.OK()
			return tx.Keys.Put([]byte("f"), keyspace.Record{Kind: keyspace.Filter, Tag: 1})
		})
		locks := New(Options{Runner: s.Runner, Counters: OneCounter{}})
		s.Start(locks.Family(), command.Family{Scope: transact.KeyScope, Specs: []command.Spec{mirror}})
		s.Dial().Script(`
			MIRROR              -> +OK
			LOCK.RENEW f 1 1000 -> -NOTHELD…
			LOCK.RELEASE f 1    -> :0
			LOCK.INFO f         -> -WRONGTYPE…`)
	})
}

func TestWaitLeavesTheLoopOnlyIfItMust(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, OneCounter{}, 0)
		reply, err := s.OnLoop("LOCK.ACQUIRE", "l", "ann", "1000", "WAIT", "1000")()
		if string(reply) != ":1\r\n" || err != nil {
			t.Errorf("a free lock gave %q, %v", reply, err)
		}
		_, err = s.OnLoop("LOCK.ACQUIRE", "l", "bob", "1000", "WAIT", "1000")()
		if !errors.Is(err, command.ErrMustBlock) {
			t.Errorf("a held lock gave %v", err)
		}
		s.Dial().Script("INFO locks -> $…lock_grants:1…lock_refusals:0…")
	})
}

func TestWaitersAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, OneCounter{}, 0)
		c, began := s.Dial(), time.Now()
		c.Script("LOCK.ACQUIRE l holder 60000 -> :1")
		waiters := []*testkit.Conn{join(s, "ann", 9000), join(s, "bob", 9000), join(s, "cat", 9000)}
		for i, w := range waiters {
			c.Send(fmt.Sprintf("LOCK.RELEASE l %d\r\nLOCK.ACQUIRE l pusher 1000\r\n", i+1))
			c.Expect(":1", "$-1")
			w.Expect(fmt.Sprint(":", i+2))
		}
		if waited := time.Since(began); waited > 0 {
			t.Errorf("a waiter was not woken, and slept for %v", waited)
		}
	})
}

func TestWaitEndsAtTheEarlierDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, OneCounter{}, 0)
		c, began := s.Dial(), time.Now()
		c.Script("LOCK.ACQUIRE l holder 1000 -> :1")
		hasty, persistent := join(s, "ann", 300), join(s, "bob", 9000)
		hasty.Expect("$-1")
		refusedAfter := time.Since(began)
		persistent.Expect(":2")
		grantedAfter := time.Since(began)
		if refusedAfter != 300*time.Millisecond || grantedAfter != 1001*time.Millisecond {
			t.Errorf("one was refused after %v, and the other served after %v", refusedAfter, grantedAfter)
		}
		c.Script("INFO locks -> $…lock_grants:2…lock_refusals:1…lock_waiters:0…")
	})
}

func TestResentRequestNeedNotWaitItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, OneCounter{}, 0)
		c := s.Dial()
		c.Script("LOCK.ACQUIRE l holder 60000 -> :1")
		first, other, resent := join(s, "ann", 9000), join(s, "bob", 9000), join(s, "ann", 9000)
		c.Script("LOCK.RELEASE l 1 -> :1")
		first.Expect(":2")
		resent.Expect(":2")
		other.Expect("$-1")
	})
}

func TestTransactionNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := start(t, OneCounter{}, 0).Dial(), time.Now()
		c.Script(`
			MULTI                             -> +OK
			LOCK.ACQUIRE l ann 1000 WAIT 5000 -> +QUEUED
			LOCK.ACQUIRE l bob 1000 WAIT 5000 -> +QUEUED
			EXEC                              -> [:1 $-1]
			INFO locks                        -> $…lock_grants:1…lock_refusals:1…`)
		if waited := time.Since(began); waited > 0 {
			t.Errorf("it waited for %v", waited)
		}
	})
}
