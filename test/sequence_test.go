package test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestSequenceCommands(t *testing.T) {
	c, began := startNode(t).dial(), time.Now()
	c.Script(`
		INCR a                       -> :1
		INCRBY a 100                 -> :101
		INCRBY a 0                   -> :101
		DECRBY a -2                  -> :103
		TYPE a                       -> +string
		SET b 1000                   -> +OK
		SEQ.INFO absent              -> $-1
		SEQ.INFO b                   -> -ERR the key is a plain string…
		INCR b                       -> :1001
		SET timed 1000 EX 500        -> +OK
		INCR timed                   -> :1001`)
	expectTTL(t, c, "timed", 500, began)
	c.Script(`
		DECR plain                   -> :-1
		DECRBY plain 0               -> :-1
		INCRBY plain -9              -> :-10
		SET plain text               -> +OK
		INCR plain                   -> -ERR value is not an integer or out of range
		INCRBY a x                   -> -ERR value is not an integer or out of range
		SET top 9223372036854775806  -> +OK
		INCR top                     -> :9223372036854775807
		INCR top                     -> -ERR increment or decrement would overflow
		SET low -9223372036854775808 -> +OK
		DECR low                     -> -ERR increment or decrement would overflow
		BF.ADD f x                   -> :1
		INCR f                       -> -WRONGTYPE…
		BF.ADD a x                   -> -WRONGTYPE…
		BF.EXISTS a x                -> :0
		SEQ.CREATE a                 -> -ERR the key already exists
		SEQ.CREATE s STEP 0          -> -ERR STEP must be an integer from 1 to…
		SEQ.CREATE s START 5 MAX 4   -> -ERR MAX 4 is below START 5
		seq.create s start 2 step 3 max 15 cache 2 -> +OK
		INCR s                       -> :2
		INCRBY s 2                   -> :8
		INCRBY s 3 -> -ERR increment or decrement would overflow: the sequence has 2 values left ` +
		`before its MAX, 15
		INCRBY s 0                   -> :8`)
	c.Script(byBackend(t, `
		MGET a b   -> [$103 $1001]
		SEQ.INFO b -> [$start $1001 $step :1 $max $9223372036854775807 $cache :0 $last $1001 `+
		`$reserved $1033 $left $9223372036854774806 $kind $plain]
		SEQ.INFO s -> [$start $2 $step :3 $max $15 $cache :2 $last $8 $reserved $11 $left $2 $kind $ranged]`, `
		MGET a b   -> [$103 $1001]
		SEQ.INFO s -> [$start $2 $step :3 $max $15 $cache :2 $last $11 $reserved $11 $left $1 $kind $ranged]`))
	c.Script("INCRBY s 2 -> :14\nINCR s -> -ERR increment or decrement would overflow…")
}

func TestCrashSkipsFewValues(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.dial().Script(`
		SEQ.CREATE short MAX 30 -> +OK
		INCR short              -> :1
		SEQ.CREATE seeded       -> +OK
		INCR seeded             -> :1
		SET seeded 1000000      -> +OK
		INCR seeded             -> :1000001
		INCRBY seeded 1000000   -> :2000001`)
	if stalls := n.metric("nextid_sequence_stalls_total"); stalls != 1 {
		t.Errorf("%v stalls were counted", stalls)
	}
	n.Kill()
	c := n.start().dial()
	short, seeded := c.Int("INCR", "short"), c.Int("INCR", "seeded")
	if short != 2 || seeded <= 2000001 || seeded > 2003000 {
		t.Errorf("got %d and %d", short, seeded)
	}
}

func TestPipelinedRepeats(t *testing.T) {
	n := startNode(t)
	c := n.dial()
	c.Script("SEQ.CREATE s START 1 STEP 3 MAX 45 CACHE 100 -> +OK\nINCR s -> :1")
	c.Send(strings.Repeat("INCRBY s 2\r\n", 3) + "INCR other\r\nMULTI\r\nINCR s\r\nEXEC\r\nEXEC\r\n" +
		strings.Repeat("INCRBY s 3\r\n", 4))
	c.Expect(":7", ":13", ":19", ":1", "+OK", "+QUEUED", "[:22]", "-ERR EXEC without MULTI",
		":31", ":40", "-ERR increment…", "-ERR increment…")
	if counted := n.metric(`nextid_commands_total{command="incrby"}`); counted != 7 {
		t.Errorf("%v INCRBYs were counted", counted)
	}
}

func TestOneGuardCoversEveryWrite(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.dial()
	cache := byBackend(t, "", "CACHE 1") // A cluster guards the mark, which is then the last value.
	c.Script(`
		SEQ.CREATE s START 1 STEP 3 MAX 1000 ` + cache + ` -> +OK
		SEQ.CREATE lowseq STEP 3 ` + cache + ` -> +OK
		INCRBY s 4                           -> :10
		SET low 7                            -> +OK
		INCR lowseq                          -> :1
		INCRBY otherstep 100 -> :100
		HSET h 0 0                           -> :1
		HSET s f 1                           -> -WRONGTYPE…
		HDEL s f                             -> -WRONGTYPE…
		GETEX s PERSIST                      -> $10
		BF.ADD f x                           -> :1`)
	for range 2 { // First with the sequence loaded, and then not.
		for request, reason := range map[string]string{
			"SET s 7": "7 is lower", "SET s 7 XX GET KEEPTTL": "7 is lower",
			"SETEX s 100 7": "7 is lower", "PSETEX s 100 7": "7 is lower",
			"SET s 7 PXAT 1": "7 is lower", "DECR s": "9 is lower",
			"DECRBY s 3": "7 is lower", "INCRBY s -3": "7 is lower",
			"RENAME low s": "7 is lower", "RENAME lowseq s": "1 is lower",
			"RENAME otherstep s": "another STEP", "RENAME f s": "not an integer",
			"SET s ten": "not an integer", "SET s 13.0": "not an integer",
			"SET s 11": "off that STEP", "SET s 1003": "above its MAX",
			"GETSET s 7": "7 is lower", "GETSET s ten": "not an integer", "RENAME h s": "not an integer",
			"APPEND s x": "not an integer", "APPEND s 1": "off that STEP", "APPEND s 03": "above its MAX",
			"INCRBYFLOAT s -3": "7 is lower", "INCRBYFLOAT s 0.5": "not an integer",
			"INCRBYFLOAT s 1e30":                              "not an integer",
			"EVAL return(redis.call(unpack(ARGV))) 0 SET s 7": "7 is lower",
		} {
			c.Script(request + " -> -ERR the key is a sequence…" + reason + "…")
			reply, _ := transact(c, request, "GET s")
			if !strings.Contains(reply.String(), reason) || reply.Items[1].Text != "10" {
				t.Errorf("%s in a transaction: %v", request, reply)
			}
		}
		c.Script("EXISTS low lowseq f -> :3\nTTL s -> :-1")
		n.stop()
		c = n.start().dial()
	}
	c.Script(`
		SET s 10                -> +OK
		SET s 100 GET           -> $10
		INCR s                  -> :103
		GETSET s 106            -> $103
		INCRBYFLOAT s 3.0       -> $109
		INCR s                  -> :112
		SET high 502            -> +OK
		RENAME high s           -> +OK
		INCR s                  -> :505
		RENAME s moved          -> +OK
		INCR moved              -> :508
		INCR s                  -> :1
		DEL moved               -> :1
		INCR moved              -> :1
		GETDEL moved            -> $1
		INCR moved              -> :1
		GETEX moved PX 1        -> $1`)
	testkit.Eventually(t, "the sequence expires", func() bool { return c.Int("EXISTS", "moved") == 0 })
	c.Script("INCR moved -> :1")
}

// takeValues pipelines INCR until the connection ends, or it has enough.
func takeValues(c *testkit.Conn, key string, depth, enough int, progress *atomic.Int64) (values []int64) {
	for len(values) < enough && c.TrySend(strings.Repeat("INCR "+key+"\r\n", depth)) == nil {
		for range depth {
			reply, err := c.TryReceive()
			value, notNumber := strconv.ParseInt(reply.Text, 10, 64)
			if err != nil || notNumber != nil {
				return values
			}
			values = append(values, value)
		}
		progress.Add(1)
	}
	return values
}

func TestSequenceAcrossStopsAndKills(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, driver string) {
		n, random := newNode(t, driver), rand.New(rand.NewPCG(7, 8))
		var highest int64
		for life, stopped := 0, true; life < 12; life++ {
			n.start().dial().Do("EXPIRE", "s", "100000") // A change to the record must not cost the hand-back.
			var progress atomic.Int64
			var clients sync.WaitGroup
			taken, clean := make([][]int64, 4), life%3 == 0
			enough := math.MaxInt
			if clean {
				enough = 2000
			}
			for i := range taken {
				c := n.dial()
				clients.Go(func() { taken[i] = takeValues(c, "s", 1+i*20, enough, &progress) })
			}
			if clean {
				clients.Wait()
				n.dial().Script("EXPIRE s 200000 -> :1")
				n.stop()
			}
			testkit.Eventually(t, "values flow", func() bool { return progress.Load() > 0 })
			time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond)
			n.Kill()
			clients.Wait()

			values := slices.Sorted(slices.Values(slices.Concat(taken...)))
			first, last, count := values[0], values[len(values)-1], len(values)
			repeats := len(slices.Compact(values)) != count || first <= highest
			hasGap := clean && last-first+1 != int64(count)
			skipsTooMany := stopped && life > 0 && first > highest+250
			if repeats || hasGap || skipsTooMany {
				t.Fatalf("life %d gave %d values from %d to %d, after %d", life, count, first, last, highest)
			}
			highest, stopped = last, clean
			if clean {
				n.start().dial().Script(fmt.Sprint("GET s -> $", last))
				n.stop()
			}
		}
	})
}

type sequenceOp struct {
	name   string
	amount int64
}

// sequenceModel is one key with one copy. Its state is the last value, or 0 for no key.
var sequenceModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		last, op, reply := state.(int64), input.(sequenceOp), output.(string)
		switch op.name {
		case "INCRBY":
			return reply == fmt.Sprint(":", last+op.amount), last + op.amount
		case "TWICE":
			return reply == fmt.Sprintf("[:%d $%[1]d :%d]", last+1, last+2), last + 2
		case "GET":
			return reply == fmt.Sprint("$", last) || last == 0 && reply == "$-1", last
		case "DEL":
			return reply == fmt.Sprint(":", min(last, 1)), int64(0)
		}
		// SET is sent with XX, so the key is always a sequence.
		if last == 0 || op.amount < last {
			return last == 0 && reply == "$-1" || last > 0 && strings.Contains(reply, fmt.Sprintf("at %d,", last)), last
		}
		return reply == "+OK", op.amount
	},
}

func TestSequenceIsLinearizable(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, driver string) {
		n, began := startNode(t, driver), time.Now()
		histories := make([][]porcupine.Operation, 5)
		var clients sync.WaitGroup
		for client := range histories {
			c, random := n.dial(), rand.New(rand.NewPCG(9, uint64(client)))
			clients.Go(func() {
				for range 1500 {
					op := sequenceOp{"INCRBY", 1 + random.Int64N(3)}
					if roll := random.IntN(100); roll < 25 {
						rare := []sequenceOp{
							{"GET", 0}, {"TWICE", 0}, {"SET", random.Int64N(900)}, {"INCRBY", 70}, {"DEL", 0},
						}
						op = rare[roll/6]
					}
					called := time.Since(began)
					var reply testkit.Value
					switch amount := strconv.FormatInt(op.amount, 10); op.name {
					case "TWICE":
						reply, _ = transact(c, "INCR s", "GET s", "INCR s")
					case "SET":
						reply, _ = c.Try("SET", "s", amount, "XX")
					case "INCRBY":
						reply, _ = c.Try("INCRBY", "s", amount)
					default:
						reply, _ = c.Try(op.name, "s")
					}
					histories[client] = append(histories[client], porcupine.Operation{
						ClientId: client, Input: op, Output: reply.String(),
						Call: int64(called), Return: int64(time.Since(began)),
					})
				}
			})
		}
		clients.Wait()
		if !porcupine.CheckOperations(sequenceModel, slices.Concat(histories...)) {
			t.Error("the history is not linearizable")
		}
	})
}

func TestIdleSequencesUnloadWithNoGap(t *testing.T) {
	testkit.Long(t)
	t.Parallel() // It is mostly waiting.
	n := startNode(t)
	c := n.dial()
	c.Script("SEQ.CREATE short MAX 100 -> +OK\nINCRBY short 90 -> :90\nSEQ.CREATE hot -> +OK")
	if reply, _ := transact(c, each("SEQ.CREATE s#", 1000)...); len(reply.Items) != 1000 {
		t.Fatalf("got %.100v", reply)
	}
	c.Send(strings.Join(each("INCR s#", 1000), "\r\n") + "\r\n")
	c.Expect(slices.Repeat([]string{":1"}, 1000)...)
	takeValues(c, "hot", 100, 5000, new(atomic.Int64))
	loaded, refills := n.metric("nextid_sequences_loaded"), n.metric("nextid_sequence_refills_total")
	if loaded != 1002 || refills == 0 {
		t.Errorf("%v are loaded, after %v refills", loaded, refills)
	}
	testkit.Eventually(t, "all are unloaded", func() bool { return c.Info("sequences_loaded") == "0" })
	n.Kill()
	c = n.start().dial()
	c.Script("INCR s7 -> :2\nINCR hot -> :5001")
	if n.metric("nextid_sequence_max_used_ratio") != 0.9 {
		t.Errorf("the fullest has used %v", n.metric("nextid_sequence_max_used_ratio"))
	}
	c.Script("DEL short -> :1")
	testkit.Eventually(t, "the fullest is forgotten", func() bool {
		return n.metric("nextid_sequence_max_used_ratio") < 0.001
	})
}
