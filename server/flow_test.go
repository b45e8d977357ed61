package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestPipelineWrittenBeforeAnyRead(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		const requests, size = 61_000, 1000
		var pipeline strings.Builder
		for i := range requests {
			pipeline.WriteString(testkit.Request("ECHO", fmt.Sprintf("%0*d", size, i)))
		}
		c := f.dial()
		c.Send(pipeline.String())
		for i := range requests {
			if got := c.Receive().Text; got != fmt.Sprintf("%0*d", size, i) {
				t.Fatalf("reply %d is %s", i, strings.TrimLeft(got, "0"))
			}
		}
	})
}

func TestReadAheadResumesWhenTheBudgetIsFree(t *testing.T) {
	onBothDrivers(t, Options{BufferBytes: 64 * mib}, func(t *testing.T, f *fixture) {
		var other charge
		other.set(&f.budget, 40*mib)
		time.AfterFunc(200*time.Millisecond, func() { other.set(&f.budget, 0) })
		c := f.dial()
		c.Send(strings.Repeat(testkit.Request("ECHO", bulk(1000)), 25_000))
		for range 25_000 {
			c.Expect("$" + bulk(1000))
		}
		testkit.Eventually(t, "the budget is free", func() bool { return f.budget.used.Load() == 0 })
	})
}

func TestClientThatNeverReadsIsBoundedAndDropped(t *testing.T) {
	onBothDrivers(t, Options{StallTimeout: 300 * time.Millisecond}, func(t *testing.T, f *fixture) {
		other := f.dial()
		f.dial().Send(strings.Repeat("BIG 1000000\r\n", 4000))
		testkit.Eventually(t, "the replies start", func() bool { return f.counted.Load() > 0 })
		other.Script("PING -> +PONG")
		f.awaitClients(1)
		if made := f.counted.Load(); made > 50 {
			t.Errorf("%d MB of replies were made for a client that read none", made)
		}
	})
}

func TestUnfinishedLargeRequestIsDropped(t *testing.T) {
	onBothDrivers(t, Options{StallTimeout: 200 * time.Millisecond}, func(_ *testing.T, f *fixture) {
		idle, stalled := f.dial(), f.dial()
		idle.Script("PING -> +PONG")
		stalled.Send("*2\r\n$4\r\nECHO\r\n$9000000\r\n" + bulk(mib))
		stalled.ExpectEnd()
		queueing := f.dial()
		queueing.Send("MULTI\r\n" + testkit.Request("ECHO", bulk(mib)))
		queueing.Expect("+OK", "+QUEUED")
		queueing.ExpectEnd()
		idle.Script("PING -> +PONG")
	})
}

func TestBuffersShareOneBudget(t *testing.T) {
	onBothDrivers(t, Options{BufferBytes: 20 * mib}, func(t *testing.T, f *fixture) {
		holder := f.dial()
		holder.Send(fmt.Sprintf("*2\r\n$5\r\nWORDS\r\n$%d\r\n%s", 12*mib, bulk(12*mib)))
		testkit.Eventually(t, "the request is held", func() bool { return f.budget.used.Load() >= 12*mib })

		c := f.dial()
		c.Script(`
			BIG 12000000 -> -OOM the connections' buffers are over…
			PING         -> +PONG`)
		c.Send(testkit.Request("WORDS", bulk(12*mib)))
		c.Expect("-OOM…")
		c.ExpectEnd()

		holder.Send("\r\n")
		holder.Expect(":1")
		if reply := holder.Do("BIG", "12000000"); len(reply.Text) != 12000000 {
			t.Errorf("once the budget was free, got %.100v", reply)
		}
	})
}

func TestBlockedCommandHoldsUpOnlyItsConnection(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.Send("PING\r\nWAIT mine\r\nCOUNT\r\n")
		c.Expect("+PONG")
		f.awaitBlocked()
		c.Send(testkit.Request("WORDS", bulk(50_000)))
		other := f.dial()
		other.Script("COUNT -> :1")
		if blocked := other.Info("blocked_clients"); blocked != "1" {
			t.Errorf("blocked_clients is %s", blocked)
		}
		time.Sleep(3 * readAheadDelay) // Reading ahead must not disturb the waiting command's words.
		f.release <- struct{}{}
		c.Expect("$mine", ":2", ":1")
	})
}

func TestBlockedCommandNoticesADisconnect(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		for i, pipelined := range []string{"", "PING\r\n"} {
			c := f.dial()
			c.Send("WAIT\r\n")
			f.awaitBlocked()
			c.Send(pipelined)
			time.Sleep(3 * readAheadDelay)
			testkit.Must(t, c.Close())
			f.awaitClients(0)
			if f.hangups.Load() != int64(i+1) {
				t.Fatal("the command did not see the hangup")
			}
		}
	})
}

func TestShutdownDrains(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		idle, slow, waiting := f.dial(), f.dial(), f.dial()
		waiting.Send("WAIT\r\nPING\r\n")
		f.awaitBlocked()
		slow.Send("BIG 30000000\r\nPING\r\n")
		testkit.Eventually(t, "the reply is made", func() bool { return f.counted.Load() == 1 })

		stopped := make(chan error)
		go func() { stopped <- f.Shutdown(t.Context()) }()
		idle.ExpectEnd()
		waiting.Expect("-ERR hung up", "+PONG")
		if size := len(slow.Receive().Text); size != 30000000 {
			t.Errorf("the reply in flight has %d bytes", size)
		}
		slow.Expect("+PONG")
		slow.ExpectEnd()
		testkit.Must(t, <-stopped)
	})
}

func TestShutdownHasADeadline(t *testing.T) {
	onBothDrivers(t, Options{}, func(t *testing.T, f *fixture) {
		f.dial().Send("BIG 30000000\r\n")
		testkit.Eventually(t, "the reply is made", func() bool { return f.counted.Load() == 1 })
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if err := f.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Shutdown returned %v", err)
		}
	})
}

func TestMaxClients(t *testing.T) {
	onBothDrivers(t, Options{MaxClients: 1}, func(t *testing.T, f *fixture) {
		first, second := f.dial(), f.dial()
		second.Script("PING -> -ERR max number of clients reached")
		second.ExpectEnd()
		first.Script("PING -> +PONG")
		testkit.Must(t, first.Close())
		f.awaitClients(0)
		f.dial().Script("PING -> +PONG")
	})
}

func TestProtectedMode(t *testing.T) {
	for want, options := range map[string]Options{
		"-DENIED nextid is in protected mode…": {ProtectedMode: true},
		"-NOAUTH…":                             {ProtectedMode: true, Password: "secret"},
		"+PONG":                                {},
	} {
		newFixture(t, options, asRemote).dial().Script("PING -> " + want)
	}
}

// exhaustedListener is out of file descriptors.
type exhaustedListener struct {
	attempts atomic.Int64
	closed   atomic.Bool
}

func (l *exhaustedListener) Addr() net.Addr { return &net.TCPAddr{} }
func (l *exhaustedListener) Close() error   { l.closed.Store(true); return nil }

func (l *exhaustedListener) Accept() (net.Conn, error) {
	if l.closed.Load() || l.attempts.Add(1) > 1000 {
		return nil, net.ErrClosed
	}
	return nil, syscall.EMFILE
}

func TestAcceptBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv, err := New(Options{Logger: testkit.Quiet})
		testkit.Must(t, err)
		listener := new(exhaustedListener)
		srv.Serve(listener)
		time.Sleep(10 * time.Second)
		testkit.Must(t, srv.Shutdown(t.Context()))
		if attempts := listener.attempts.Load(); attempts < 10 || attempts > 40 {
			t.Errorf("%d attempts in ten seconds", attempts)
		}
	})
}
