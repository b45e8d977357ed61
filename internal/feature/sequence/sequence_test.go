package sequence

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster/rangelease"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/kv"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ranges"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact"
	"github.com/nextid-project/nextid/internal/transact/transacttest"
)

// These are as package ranges has them.
const (
	smallestRange = 32
	idlePeriod    = 10 * time.Second
)

type fixture struct {
	*transacttest.Server
	sequences *Sequences
	*testkit.Conn
}

func serve(t *testing.T, s *transacttest.Server, leases Leases) fixture {
	sequences := New(Options{Runner: s.Runner, Leases: leases, CounterKeys: []string{"count:*"}})
	keys := kv.New(s.Runner)
	s.Start(sequences.Family(), keys.Family(), keys.StringFamily())
	sequences.Start()
	t.Cleanup(func() { testkit.Must(t, sequences.Close()) })
	synctest.Wait()
	return fixture{s, sequences, s.Dial()}
}

func alone(t *testing.T, test func(*testing.T, fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, serve(t, transacttest.New(t), Exclusive{})) })
}

// sharing runs two servers on one engine, as a cluster's are on etcd.
func sharing(t *testing.T, test func(t *testing.T, a, b fixture)) {
	synctest.Test(t, func(t *testing.T) {
		options := transacttest.New(t).Runner.Keys.Options
		options.ClockSkew = clock.MaxLag
		start := func() fixture {
			runner := transact.New(transact.Options{Keys: keyspace.New(options)})
			return serve(t, transacttest.On(t, runner), rangelease.New())
		}
		test(t, start(), start())
	})
}

// mark is the durable high-water mark, from which a restart would go on.
func (f fixture) mark(t *testing.T, name string) int64 {
	entry, err := engine.Get(t.Context(), f.Runner.Keys.Engine, keyspace.KeyOf(name))
	testkit.Must(t, err)
	record, err := keyspace.Decode(entry)
	testkit.Must(t, err)
	state, _ := ranges.Decode(record.Value)
	return state.Mark
}

// begin sends a command on a new connection, and returns once it is answered or waits.
func (f fixture) begin(words ...string) <-chan string {
	conn, reply := f.Dial(), make(chan string, 1)
	go func() { reply <- conn.Do(words...).String() }()
	synctest.Wait()
	return reply
}

func expectWaiting(t *testing.T, reply <-chan string) {
	t.Helper()
	if len(reply) > 0 {
		t.Fatalf("it was answered already, with %s", <-reply)
	}
}

func expectReply(t *testing.T, reply <-chan string, want string) {
	t.Helper()
	if got := <-reply; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}

func TestNoValueIsGivenAboveTheDurableMark(t *testing.T) {
	alone(t, func(t *testing.T, f fixture) {
		f.Script("INCR a -> :1")
		mark, release := f.mark(t, "a"), f.HoldCommits()
		for want := int64(2); want <= mark; want++ { // The refill is held up meanwhile.
			if got := f.Int("INCR", "a"); got != want {
				t.Fatalf("got %d; want %d", got, want)
			}
			synctest.Wait()
		}
		next := f.begin("INCR", "a")
		time.Sleep(time.Second) // It gives up waiting for the refill, and follows it in a transaction.
		expectWaiting(t, next)
		release()
		expectReply(t, next, ":"+strconv.FormatInt(mark+1, 10))
		f.Script("INCR a -> :" + strconv.FormatInt(mark+2, 10))
	})
}

func TestAChangeToTheKeyStopsItsCounterUntilItIsDurable(t *testing.T) {
	for _, test := range []struct {
		change []string
		next   string
	}{{[]string{"DEL", "a"}, ":1"}, {[]string{"SET", "a", "20"}, ":21"}, {[]string{"RENAME", "a", "b"}, ":1"}} {
		alone(t, func(t *testing.T, f fixture) {
			f.Script("INCR a -> :1\nINCR a -> :2")
			release := f.HoldCommits()
			changed, next := f.begin(test.change...), f.begin("INCR", "a")
			f.Script("GET a -> $2\nEXISTS a b -> :1")
			expectWaiting(t, changed)
			expectWaiting(t, next)
			release()
			expectReply(t, next, test.next)
		})
	}
}

func TestARenamedSequenceGoesOnWithoutAGap(t *testing.T) {
	alone(t, func(_ *testing.T, f fixture) {
		f.Script("INCR a -> :1\nRENAME a b -> +OK\nINCR b -> :2\nGET b -> $2")
		f.Do("RENAME", "b", "")
		f.Do("RENAME", "", "c")
		f.Script(`
			INCR c -> :3
			INCR d -> :1
			RENAME d c -> -ERR the key is a sequence at 3…
			RENAME c d -> +OK
			INCR d -> :4`)
	})
}

func TestAnAbortedTransactionTakesNoValue(t *testing.T) {
	alone(t, func(t *testing.T, f fixture) {
		f.Script("INCR a -> :1")
		errAbort := errors.New("abort")
		err := f.Runner.Keys.Update(t.Context(), func(tx *keyspace.Tx) error {
			_, err := f.sequences.addInTx(tx, []byte("a"), 1000, true)
			return errors.Join(err, errAbort)
		})
		if !errors.Is(err, errAbort) {
			t.Fatal(err)
		}
		f.Script("INCR a -> :2")
	})
}

func TestAnIdleSequenceHandsItsRangeBack(t *testing.T) {
	alone(t, func(t *testing.T, f fixture) {
		f.Script("INCRBY a 5 -> :5")
		time.Sleep(2*idlePeriod + time.Second)
		loaded, mark := f.sequences.counters.Size(), f.mark(t, "a")
		if loaded != 0 || mark != 5 {
			t.Errorf("%d are loaded, and the mark is %d", loaded, mark)
		}
		f.Script("INCR a -> :6\nPEXPIRE a 50 -> :1\nINCR a -> :7")
		time.Sleep(51 * time.Millisecond)
		f.Script("INCR a -> :1")
	})
}

func TestANewSequenceWaitsOutTheOldOnesLeases(t *testing.T) {
	sharing(t, func(t *testing.T, a, b fixture) {
		a.Script("SEQ.CREATE n -> +OK\nINCR n -> :1")
		b.Script("DEL n -> :1")
		first := b.begin("INCR", "n")
		time.Sleep(2 * time.Second)
		expectWaiting(t, first)
		time.Sleep(time.Second + time.Millisecond)
		expectReply(t, first, ":1")
		mark, got := b.mark(t, "n"), a.Int("INCR", "n")
		if got != mark+1 {
			t.Errorf("the other server gave %d, and the new mark was %d", got, mark)
		}
	})
}

func TestAServerThatWritesAReservedNameEndsItsOwnRange(t *testing.T) {
	sharing(t, func(_ *testing.T, a, b fixture) {
		a.Script("SEQ.CREATE n -> +OK\nINCR n -> :1")
		b.Script("DEL n -> :1")
		a.Script("SET n 500 -> +OK\nINCR n -> :501")
	})
}

func TestServersNeverGiveOneValueTwice(t *testing.T) {
	sharing(t, func(t *testing.T, a, b fixture) {
		a.Script("SEQ.CREATE n -> +OK")
		random, given := rand.New(rand.NewPCG(1, 2)), map[int64]bool{}
		for range 3000 {
			amount := 1 + random.Int64N(20)
			last := []fixture{a, b}[random.IntN(2)].Int("INCRBY", "n", strconv.FormatInt(amount, 10))
			for value := last - amount + 1; value <= last; value++ {
				if given[value] || value > a.mark(t, "n") {
					t.Fatalf("%d was given twice, or above the mark", value)
				}
				given[value] = true
			}
			if random.IntN(50) == 0 { // Leases lapse, and ranges are handed back.
				time.Sleep(time.Duration(random.IntN(25_000)) * time.Millisecond)
			}
		}
	})
}
