package kv

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact/transacttest"
)

func start(t *testing.T) *transacttest.Server {
	s := transacttest.New(t)
	keys := New(s.Runner)
	s.Start(keys.Family(), keys.StringFamily(), keys.HashFamily())
	synctest.Wait() // The engine then knows that it has all the keys in memory.
	return s
}

// request gives a command so many keys, each followed by the values.
func request(name string, keys int, values ...string) []string {
	words := []string{name}
	for i := range keys {
		words = append(append(words, "key"+strconv.Itoa(i)), values...)
	}
	return words
}

func expect(t *testing.T, got testkit.Value, want string) {
	t.Helper()
	if got.String() != want {
		t.Errorf("got %.200v; want %s", got, want)
	}
}

func TestKeyLastsThroughItsDeadlineAndNoLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t).Dial()
		c.Script("SET k v PX 1500 -> +OK\nTTL k -> :2")
		time.Sleep(time.Millisecond)
		c.Script("TTL k -> :1\nPTTL k -> :1499")
		time.Sleep(1499 * time.Millisecond)
		c.Script("GET k -> $v\nPTTL k -> :0")
		time.Sleep(time.Millisecond)
		c.Script(`
			GET k       -> $-1
			TTL k       -> :-2
			KEYS *      -> []
			PERSIST k   -> :0
			EXPIRE k 10 -> :0
			DEL k       -> :0
			SETNX k new -> :1
			TTL k       -> :-1`)
	})
}

func TestWhatKeepsADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start(t).Dial().Script(`
			SET a 1 EX 100  -> +OK
			SET a 2 KEEPTTL -> +OK
			RENAME a b      -> +OK
			TTL b           -> :100
			EXPIRE b 50 GT  -> :0
			EXPIRE b 50 NX  -> :0
			EXPIRE b 50 LT  -> :1
			TTL b           -> :50
			MSET b 3        -> +OK
			TTL b           -> :-1
			EXPIRE b 50 GT  -> :0
			EXPIRE b 50 XX  -> :0
			EXPIRE b 0      -> :1
			EXISTS a b      -> :0`)
	})
}

func TestUnixDeadlineComesBackUnchanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start(t).Dial().Script(`
			SET k v PXAT 4000000000123 -> +OK
			PEXPIRETIME k              -> :4000000000123
			PEXPIREAT k 0              -> :1
			EXISTS k                   -> :0`)
	})
}

func TestExpiredKeysAreRemovedUntouched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t).Dial()
		c.Script("SET gone v EX 1 -> +OK\nSET kept v EX 1 -> +OK\nPERSIST kept -> :1\nDBSIZE -> :2")
		time.Sleep(2 * time.Second)
		c.Script("DBSIZE -> :1\nKEYS * -> [$kept]")
	})
}

func TestListingsRunInOrderInATransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t).Dial()
		for _, line := range []string{"MULTI", "DBSIZE", "SET z 1", "KEYS z", "SCAN 0", "DBSIZE", "DEL z", "KEYS z"} {
			c.Do(strings.Fields(line)...)
		}
		c.Script("EXEC -> [:0 +OK [$z] [$0 [$z]] :1 :1 []]")
	})
}

func TestManyKeysAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 100_000
		c := start(t).Dial()
		expect(t, c.Do(request("MSET", count, "v")...), "+OK")
		tooLong := strings.Repeat("k", keyspace.MaxName+1)
		expect(t, c.Do(append(request("DEL", 2000), tooLong)...), "-ERR a key may have at most 4096 bytes")
		expect(t, c.Do(request("DEL", 200_001)...), "-ERR a command or transaction may use at most 200000 keys")
		c.Script("DBSIZE -> :100000")
		expect(t, c.Do(slices.Concat(request("DEL", count), []string{"key0", "absent"})...), ":100000")
		c.Script("DBSIZE -> :0")
	})
}

func TestLargeDeleteIsSplitOnlyOutsideATransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t)
		c, runs := s.Dial(), 0
		s.Runner.Keys.Register(keyspace.String, keyspace.Type{Finish: func(*keyspace.Tx, []keyspace.Change) error {
			runs++
			return nil
		}})
		for _, test := range []struct {
			keys, commits int
			inMulti       bool
		}{{128, 1, false}, {4 * s.Runner.Keys.BatchSize(), 4, false}, {4 * s.Runner.Keys.BatchSize(), 1, true}} {
			c.Do(request("MSET", test.keys, "v")...)
			runs = 0
			if test.inMulti {
				c.Do("MULTI")
			}
			c.Do(request("DEL", test.keys)...)
			if test.inMulti {
				c.Do("EXEC")
			}
			c.Script("DBSIZE -> :0")
			if runs != test.commits {
				t.Errorf("%+v took %d commits", test, runs)
			}
		}
	})
}

func TestExpireNamesAnUnknownOption(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start(t).Dial().Script("EXPIRE k 1 NX Soon -> -ERR Unsupported option Soon")
	})
}

func TestGetWithNoTransactionAnswersAsOneWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t).Dial()
		c.Script(`
			SET brief v PX 50 -> +OK
			SET gone x        -> +OK
			HSET hash f v     -> :1
			GET brief         -> $v
			GET hash          -> -WRONGTYPE…`)
		c.Send("SET brief w PX 50\r\nGET brief\r\nDEL gone\r\nGET gone\r\n")
		c.Expect("+OK", "$w", ":1", "$-1")
		time.Sleep(51 * time.Millisecond)
		c.Script("GET brief -> $-1")
	})
}
