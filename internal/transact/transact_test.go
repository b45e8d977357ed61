package transact

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestOnTheLoopAReplyIsHeldForItsCommit(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		writer, reader := &client{onLoop: true}, &client{onLoop: true}
		f.expect(f.runOn(newCall(writer), "SET a 1"), "OK")
		testkit.Equal(t, writer.held.Log.IsQuick(writer.held.Position), false)

		call := newCall(reader)
		f.expect(f.runOn(call, "GET a"), "none")
		testkit.Equal(t, reader.held.Log, nil)
		call.FollowsWrites = true
		f.expect(f.runOn(call, "GET a"), "1")
		testkit.Equal(t, reader.held, writer.held)

		testkit.Must(t, writer.held.Log.Flush(writer.held.Position))
		f.expect(f.do("GET a"), "1")
	})
}

func TestWhatMustLeaveTheLoopDoesNothingThere(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		f.unmet.left.Store(1)
		long := "SET a" + strings.Repeat(" 1", quickWords)
		for _, request := range []string{"NOTE x", "KEYS *", "NEED a returned", "NEED a failed", long} {
			f.expect(f.runOn(newCall(&client{onLoop: true}), request), "blocks")
		}
		f.expect(f.do("SET b 1; KEYS *; NOTE y"), "OK [b] y")
	})
}

func TestReadOnTheLoopAllocatesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.do("SET a 1")
		call, step := newCall(&client{onLoop: true}), f.steps("GET a")[0]
		fewest := math.Inf(1)
		for range 50 { // Under the race detector a pool drops some of what it is given.
			fewest = min(fewest, testing.AllocsPerRun(1, func() {
				call.Reply.Truncate(0)
				testkit.Must(t, call.Run(step.Command, step.Words))
			}))
		}
		testkit.Equal(t, fewest, 0)
	})
}

func TestFailedBodyChangesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		const requests = "SET a 1; FAIL SET a 2; FAIL COUNT b 2; FAIL NOTE x; GET a; GET b"
		multi := func(requests string) string { return f.multi(requests) }
		for _, run := range []func(string) string{f.do, f.together, multi} {
			f.expect(run(requests), "OK ERR ERR ERR 1 none")
		}
		keys, _ := f.Keys.Size()
		testkit.Equal(t, [2]int64{keys, f.counted.Load()}, [2]int64{1, 0})
		f.expect(f.do("NOTE y"), "y")
	})
}

func TestPreconditions(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		for _, how := range []string{"returned", "failed"} {
			f.unmet.left.Store(mostPreconditions + 1)
			f.expect(f.do("DEL a; NEED a "+how+"; GET a"), "OK TRYAGAIN none")
			f.unmet.left.Store(2)
			f.expect(f.do("NEED a "+how+"; GET a"), "OK "+how)
			f.unmet.left.Store(2)
			f.expect(f.multi("COUNT b 1; NEED b "+how+"; GET b"), "OK OK "+how)
		}
		testkit.Equal(t, f.counted.Load(), 2)
	})
}

func TestTooManyKeys(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		del := command.Spec{Name: "DEL", Args: []*command.Arg{{Kind: command.Key, Multiple: true}}}
		many := command.NewRegistry(command.Family{Specs: []command.Spec{del}})
		step := command.Step{Command: many.Named("DEL"), Words: [][]byte{[]byte("DEL")}}
		for i := range maxKeys {
			step.Words = append(step.Words, []byte{byte(i), byte(i >> 8), byte(i >> 16)})
		}
		testkit.Must(t, checkKeyCount(step, step))
		testkit.Is(t, checkKeyCount(step, f.steps("GET more")[0]), errTooManyKeys)
	})
}

func TestWatch(t *testing.T) {
	for _, c := range []struct{ before, between, want string }{
		{"SET a 1", "SET b 1; FAIL SET a 2", "OK"},
		{"SET b 1", "DEL a", "OK"},
		{"SET a 1", "SET a 1", "changed"},
		{"SET a 1", "DEL a", "changed"},
		{"SET b 1", "SET a 1", "changed"},
		{"SET b 1", "SET a 1; DEL a", "changed"},
		{"BRIEF a 1", "GET b", "changed"},
	} {
		// On the loop, the changes are not yet durable when EXEC runs.
		for _, onLoop := range []bool{false, true} {
			inBubble(t, func(t *testing.T, f *fixture) {
				f.do(c.before)
				w := f.watch("a")
				for request := range strings.SplitSeq(c.between, ";") {
					f.runOn(newCall(&client{onLoop: onLoop}), request)
				}
				time.Sleep(2 * time.Second)
				if got := f.multi("SET done 1", w); got != c.want || (f.do("GET done") == "1") != (got == "OK") {
					t.Errorf("%+v, on the loop %t: got %s", c, onLoop, got)
				}
			})
		}
	}
}

func TestWatchIsForStrings(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.do("FILTER a")
		_, err := f.tryWatch("a")
		testkit.Equal(t, command.CodeOf(err), command.CodeOf(keyspace.ErrWrongType))
	})
}

func TestForwarding(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		f.Router = peer("known")
		f.expect(f.do("AT here; AT there"), "OK there:false")
		f.expect(f.multi("SET a 1; AT there"), "there:true there:true")
		f.expect(f.multi("SET a 1; AT here; AT there"), "GATHER2")
		f.expect(f.multi("SET a 1; AT far; AT there"), "GATHER2")
		w := f.watch("b")
		f.expect(f.multi("SET a 1; AT there", w), "there:true there:true")
		f.do("SET b 1")
		f.expect(f.multi("SET a 1; AT there", w), "changed")
		f.expect(f.multi("SET a 1; AT far; AT there", w), "changed")

		f.expect(f.do("NOTE known"), "known:false")
		f.expect(f.together("NOTE known; NOTE known; SET a 1"), "known:false known:false")
		f.expect(f.together("GET a; GET a; NOTE known"), "none none")
	})
}
