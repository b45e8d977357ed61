package once

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact/transacttest"
)

// A fixture serves DRAW, which counts its runs.
// With WAIT it blocks until goOn is closed, as an ID may wait for the clock.
type fixture struct {
	*transacttest.Server
	*testkit.Conn
	runs atomic.Int64
	goOn chan struct{}
}

func run(t *testing.T, space int64, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{Server: transacttest.New(t), goOn: make(chan struct{})}
		tokens := Start(Options{Runner: f.Runner, Retention: time.Hour, Space: space})
		t.Cleanup(func() { testkit.Must(t, tokens.Close()) })
		wait, fail := command.NewFlag("WAIT"), command.NewFlag("FAIL")
		draw := func(call *command.Call) error {
			if call.Has(fail) {
				return errors.New("it failed")
			}
			if call.Has(wait) {
				if _, err := call.Block(); err != nil {
					return err
				}
				<-f.goOn
			}
			call.Reply.Int(f.runs.Add(1))
			return nil
		}
		spec := command.Spec{Name: "DRAW", Args: []*command.Arg{wait, fail}, Flags: command.TakesOnce, Run: draw}
		f.Start(tokens.Offer(command.Family{Specs: []command.Spec{spec}})...)
		f.Conn = f.Dial()
		test(t, f)
	})
}

func (f *fixture) begin(words ...string) <-chan string {
	conn, reply := f.Dial(), make(chan string, 1)
	go func() { reply <- conn.Do(words...).String() }()
	synctest.Wait()
	return reply
}

func (f *fixture) stored(t *testing.T) (count int) {
	testkit.Must(t, engine.Visit(t.Context(), f.Runner.Keys.Engine, Range, func(engine.Entry) error {
		count++
		return nil
	}))
	return count
}

func TestTokenLastsForTheRetentionAndIsThenRemoved(t *testing.T) {
	run(t, 0, func(t *testing.T, f *fixture) {
		f.Script("DRAW ONCE a FAIL -> -ERR it failed\nDRAW ONCE a -> :1\nDRAW ONCE b -> :2")
		f.Script("DRAW ONCE a WAIT -> -ERR the ONCE token has been used with another request…")
		time.Sleep(time.Hour)
		f.Script("DRAW ONCE a -> :1")
		time.Sleep(time.Second)
		f.Script("DRAW ONCE a -> :3")
		time.Sleep(2 * sweepPeriod)
		f.Script("DRAW ONCE a -> :3")
		testkit.Equal(t, f.stored(t), 1)
	})
}

func TestFullSpaceRefusesOnlyNewTokens(t *testing.T) {
	run(t, 1000, func(_ *testing.T, f *fixture) {
		for i := range 10 {
			f.Do("DRAW", "ONCE", fmt.Sprint(i, "-of-ten"))
		}
		f.Script("DRAW ONCE more -> -OOM …--once-space…\nDRAW ONCE 0-of-ten -> :1\nDRAW -> :11")
		time.Sleep(2 * sweepPeriod)
		f.Script("DRAW ONCE more -> -OOM…")
		time.Sleep(time.Hour)
		f.Script("DRAW ONCE more -> :12")
	})
}

func TestNoReplyIsGivenBeforeItIsDurable(t *testing.T) {
	run(t, 0, func(t *testing.T, f *fixture) {
		release := f.HoldCommits()
		first, retry := f.begin("DRAW", "ONCE", "a"), f.begin("DRAW", "ONCE", "a")
		early := len(first) + len(retry)
		release()
		testkit.Equal(t, fmt.Sprint(early, " ", <-first, <-retry), "0 :1:1")
	})
}

func TestCommandsThatWaitHoldUpNobodyAndAgree(t *testing.T) {
	run(t, 0, func(t *testing.T, f *fixture) {
		first, rival := f.begin("DRAW", "WAIT", "ONCE", "a"), f.begin("DRAW", "ONCE", "a", "WAIT")
		f.Script("DRAW ONCE b -> :1")
		close(f.goOn)
		reply := <-first
		testkit.Equal(t, <-rival, reply)
		f.Script("DRAW WAIT ONCE a -> " + reply)
		f.Send("DRAW ONCE c\r\nDRAW WAIT ONCE d\r\nDRAW ONCE e\r\nDRAW WAIT ONCE d\r\n")
		f.Expect(":4", ":5", ":6", ":5")
	})
}

type oldServer struct{}

func (oldServer) Format() int { return 1 }

func (oldServer) RaiseFormat(context.Context, int) error { return errors.New("an older server runs") }

func TestTokenNeedsTheNewerFormat(t *testing.T) {
	run(t, 0, func(t *testing.T, f *fixture) {
		f.Runner.Format = oldServer{}
		f.Script("DRAW ONCE a -> -ERR a ONCE token cannot be stored yet: an older server runs\nDRAW -> :1")
		testkit.Equal(t, f.stored(t), 0)
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(record{1, digest{2}, []byte(":3\r\n")}.encode())
	f.Add([]byte(strings.Repeat("\xff", 30)))
	f.Fuzz(func(t *testing.T, value []byte) {
		r, err := decode(engine.Entry{Value: value, Revision: 1})
		if err != nil {
			return
		}
		again, err := decode(engine.Entry{Value: r.encode(), Revision: 1})
		testkit.Must(t, err)
		testkit.Equal(t, fmt.Sprint(again), fmt.Sprint(r))
	})
}
