package script

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/script/sandbox"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact"
	"github.com/nextid-project/nextid/internal/transact/transacttest"
)

// A fixture has two commands for scripts to call. GROW adds a byte to a key, and gives its length.
// SLOWGROW does the same, but must block first.
type fixture struct {
	*transacttest.Server
	scripts *Scripts
	conn    *testkit.Conn
}

func start(t *testing.T, store Store) *fixture {
	s, keyArg := transacttest.New(t), &command.Arg{Name: "key", Kind: command.Key}
	grow := s.Runner.Updating(func(call *command.Call, tx *transact.Tx) error {
		value := string(tx.Keys.Get(call.Bytes(keyArg)).Value) + "x"
		call.Reply.Int(int64(len(value)))
		return tx.Keys.Put(call.Bytes(keyArg), keyspace.Record{Kind: keyspace.String, Value: []byte(value)})
	})
	callable := command.Family{Group: "test", Scope: transact.KeyScope, Specs: []command.Spec{
		{Name: "GROW", Args: []*command.Arg{keyArg}, Flags: command.Writes, Run: grow},
		{Name: "SLOWGROW", Args: []*command.Arg{keyArg}, Flags: command.Writes, Run: func(call *command.Call) error {
			if _, err := call.Block(); err != nil {
				return err
			}
			return grow(call)
		}},
	}}
	scripts := New(Options{Runner: s.Runner, Store: store, Callable: []command.Family{callable}})
	s.Start(callable, scripts.Family())
	synctest.Wait() // The engine then knows that it has all the keys in memory.
	return &fixture{s, scripts, s.Dial()}
}

func (f *fixture) load(source string) (sha string) { return f.conn.Do("SCRIPT", "LOAD", source).Text }

// multi queues commands, and checks the reply to EXEC.
func (f *fixture) multi(want string, commands ...string) {
	f.conn.Script("MULTI -> +OK\n" + strings.Join(commands, " -> +QUEUED\n") + " -> +QUEUED\nEXEC -> " + want)
}

// growThenCount does as much work as its argument says.
const growThenCount = `local length = redis.call("grow", KEYS[1]) for i = 1, ARGV[1] do end return length`

func TestOnlyShortScriptsRunOnTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, NoStore{})
		sha := f.load(growThenCount)
		short, long := f.OnLoop("EVALSHA", sha, "1", "k", "10"), f.OnLoop("EVALSHA", sha, "1", "k", "100000")
		expectOnLoop := func(want string) {
			t.Helper()
			reply, err := short()
			if string(reply) != want || err != nil {
				t.Errorf("got %q, %v; want %q", reply, err, want)
			}
		}
		expectOnLoop(":1\r\n")
		if _, err := long(); !errors.Is(err, command.ErrMustBlock) {
			t.Errorf("a long script gave %v", err)
		}
		f.conn.Script("EVALSHA " + sha + " 1 k 100000 -> :2\nEVALSHA " + sha + " 1 k 10 -> :3")
		expectOnLoop(":4\r\n")
	})
}

func TestOverrunIsUndoneBeforeTheFullRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, NoStore{})
		long := "EVALSHA " + f.load(growThenCount) + " 1 k 100000"
		f.multi("[:1 :2 :3]", "GROW k", long, "GROW k")

		long = "EVALSHA " + f.load(growThenCount+" ") + " 1 k 100000"
		f.conn.Send("SLOWGROW k\r\n" + long + "\r\nGROW k\r\n")
		f.conn.Expect(":4", ":5", ":6")

		caught := f.load(`local ok = pcall(function() for i = 1, 100000 do end end) ` +
			`return ok and redis.call("grow", KEYS[1])`)
		f.conn.Script("EVALSHA " + caught + " 1 k -> :7")
	})
}

func TestScriptThatFailsChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, NoStore{})
		for ending, want := range map[string]string{
			`error("no")`: "-ERR user_script:1: no…",
			`return ("x"):rep(1e9)`: "-ERR the script was stopped, and changed nothing: " +
				"it used more than 16 MiB of memory",
			`redis.call("none", "other")`: "-ERR Unknown Redis command called from script: 'none'…",
		} {
			f.conn.Script("EVALSHA " + f.load(`redis.call("grow", KEYS[1]) `+ending) + " 1 k -> " + want)
		}
		f.conn.Script("GROW k -> :1")
	})
}

func TestCommandThatMustBlockMovesTheWholeScript(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, NoStore{})
		sha := f.load(`redis.call("grow", KEYS[1]) return redis.pcall("slowgrow", KEYS[1])`)
		if _, err := f.OnLoop("EVALSHA", sha, "1", "k")(); !errors.Is(err, command.ErrMustBlock) {
			t.Errorf("on the loop it gave %v", err)
		}
		f.conn.Script("EVALSHA " + sha + " 1 k -> :2")
	})
}

func TestLoadAndFlushRunInOrderInATransaction(t *testing.T) {
	for _, store := range []Store{NoStore{}, SharedStore{}} {
		synctest.Test(t, func(t *testing.T) {
			f, sha := start(t, store), sandbox.SHA([]byte("return(1)"))
			// The long script makes the transaction run again.
			exists, long := "SCRIPT EXISTS "+sha, "EVAL return#('x'):rep(1e5) 0"
			f.multi("[[:0] $"+sha+" :1 :100000]", exists, "SCRIPT LOAD return(1)", "EVALSHA "+sha+" 0", long)
			f.multi("[:1 +OK [:0] :100000]", "EVALSHA "+sha+" 0", "SCRIPT FLUSH", exists, long)
			f.conn.Script("EVALSHA " + sha + " 0 -> -NOSCRIPT…")
		})
	}
}

func TestOnlyASharedStoreHasWhatAServerLacks(t *testing.T) {
	for store, want := range map[Store]string{NoStore{}: "-NOSCRIPT…", SharedStore{}: ":1"} {
		synctest.Test(t, func(t *testing.T) {
			f := start(t, store)
			sha := f.load("return 1")
			f.scripts.cache.clear()
			f.conn.Script("EVALSHA " + strings.ToUpper(sha) + " 0 -> " + want)
			f.conn.Script("EVALSHA " + sha[:2] + strings.Repeat("0", 38) + " 0 -> -NOSCRIPT…")
		})
	}
}
