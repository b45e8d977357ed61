package sequence

import (
	"encoding/binary"
	"math"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
)

func (f fixture) expectMark(t *testing.T, name string, want int64) {
	t.Helper()
	if got := f.mark(t, name); got != want {
		t.Errorf("after a crash, %s would go on from %d; want %d", name, got, want)
	}
}

func TestACounterIsAStringAsInRedis(t *testing.T) {
	alone(t, func(_ *testing.T, f fixture) {
		f.Script(`
			SET hits 0 EX 60 -> +OK
			INCRBY hits 5 -> :5
			INCRBY hits -2 -> :3
			SET hits 1 KEEPTTL -> +OK
			SEQ.NEXT hits -> $2
			TTL hits -> :60
			INCR count:a -> :1
			DECRBY count:a 3 -> :-2
			SET count:a text -> +OK
			INCR count:a -> -ERR value is not an integer…
			SET count:a 9223372036854775807 -> +OK
			INCR count:a -> -ERR increment or decrement would overflow
			SET count:a -9223372036854775808 -> +OK
			DECR count:a -> -ERR increment or decrement would overflow`)
	})
}

func TestOnlyAPlainKeyBecomesACounterByItsName(t *testing.T) {
	alone(t, func(_ *testing.T, f fixture) {
		f.Script(`
			INCRBY a 5 -> :5
			DECR a -> -ERR the key is a sequence at 5, and 4 is lower…--counter-keys…
			SET a text -> -ERR …--counter-keys…
			RENAME a count:a -> +OK
			INCR count:a -> :6
			DECR count:a -> :5
			INCR count:a -> :6
			SEQ.CREATE count:b -> +OK
			INCR count:b -> :1
			DECR count:b -> -ERR the key is a sequence at 1, and 0 is lower, so values could repeat; DEL resets it`)
	})
}

func TestAPlainKeyWithADeadlineIsStoredExactly(t *testing.T) {
	alone(t, func(t *testing.T, f fixture) {
		f.Script("INCR w -> :1\nEXPIRE w 600 -> :1")
		f.expectMark(t, "w", 1)
		f.Script("INCR w -> :2")
		f.expectMark(t, "w", 2)
		f.Script("INCR v -> :1\nSET v 5 EX 600 -> +OK\nINCR v -> :6\nDECR v -> -ERR the key is a sequence…")
		f.expectMark(t, "v", 6)
		f.Script("PERSIST v -> :1\nINCR v -> :7")
		f.expectMark(t, "v", 7+smallestRange)
	})
}

func TestAPlainKeyIsConsecutiveThroughAllServers(t *testing.T) {
	sharing(t, func(_ *testing.T, a, b fixture) {
		a.Script("INCR n -> :1")
		b.Script("INCR n -> :2")
		a.Script("GET n -> $2\nINCR n -> :3\nSEQ.ALTER n CACHE 10 -> +OK\nINCR n -> :4")
		b.Script("INCR n -> :14")
	})
}

func TestATransactionGoesOnFromWhatItReads(t *testing.T) {
	sharing(t, func(_ *testing.T, a, b fixture) {
		a.Script("SEQ.CREATE n CACHE 10 -> +OK\nINCR n -> :1")
		b.Script("INCR n -> :11")
		const readThenIncrement = "MULTI -> +OK\nGET n -> +QUEUED\nINCRBY n 3 -> +QUEUED\nEXEC -> "
		a.Script(readThenIncrement + "[$20 :23]")
		b.Script(readThenIncrement + "[$23 :26]")
		a.Script("INCR n -> :27")
		a.Script(readThenIncrement + "[$27 :30]") // Its own range was the highest, so nothing is skipped.
		b.Script("INCR n -> :31")
	})
}

func TestAlter(t *testing.T) {
	alone(t, func(t *testing.T, f fixture) {
		f.Script(`
			SEQ.ALTER a -> -ERR no such key
			INCRBY a 5 -> :5
			SEQ.INFO a -> …$kind $plain]
			SEQ.ALTER a MAX 4 -> -ERR MAX 4 is below 5…
			SEQ.ALTER a CACHE 0 -> -ERR CACHE must be AUTO…
			SEQ.ALTER a MAX 6 CACHE 1 -> +OK
			SEQ.NEXT a -> $6
			SEQ.NEXT a -> -ERR increment or decrement would overflow…
			SEQ.ALTER a MAX 1000000 -> +OK
			SEQ.INFO a -> …$cache :1 $last $6 $reserved $6…$kind $ranged]
			SEQ.ALTER a cache auto -> +OK
			INCR a -> :7
			SET b 41 EX 60 -> +OK
			SEQ.ALTER b -> +OK
			INCR b -> :42
			TTL b -> :60
			SET c text -> +OK
			SEQ.ALTER c -> -ERR value is not an integer…`)
		f.expectMark(t, "a", 7+smallestRange)
	})
}

func TestAnotherServersRangeEndsAtAnAlter(t *testing.T) {
	sharing(t, func(_ *testing.T, a, b fixture) {
		a.Script("SEQ.CREATE n CACHE 10 -> +OK\nINCR n -> :1")
		b.Script("SEQ.ALTER n MAX 9 -> -ERR MAX 9 is below 10…\nSEQ.ALTER n MAX 11 -> +OK")
		time.Sleep(3 * time.Second)
		a.Script("INCR n -> :11\nINCR n -> -ERR increment or decrement would overflow…")
	})
}

func TestARecordOfTheFirstReleaseIsPlainUnlessItHasSettings(t *testing.T) {
	sharing(t, func(t *testing.T, a, b fixture) {
		for name, fields := range map[string][]int64{
			"made-by-incr": {1, 1, math.MaxInt64, 0, 33},
			"with-a-step":  {1, 2, math.MaxInt64, 0, 33},
		} {
			var value []byte
			for _, field := range fields {
				value = binary.AppendVarint(value, field)
			}
			testkit.Must(t, a.Runner.Keys.Update(t.Context(), func(tx *keyspace.Tx) error {
				return tx.Put([]byte(name), keyspace.Record{Kind: keyspace.Sequence, Value: value})
			}))
		}
		a.Script("INCR made-by-incr -> :34\nINCR with-a-step -> :35")
		b.Script("INCR made-by-incr -> :35\nINCR with-a-step -> :101")
	})
}
