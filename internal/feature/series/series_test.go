package series

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/once"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact"
	"github.com/nextid-project/nextid/internal/transact/transacttest"
)

// A fixture is a server whose wall clock stands where it is set.
type fixture struct {
	*transacttest.Server
	*testkit.Conn
	t    *testing.T
	wall atomic.Int64
}

func serve(t *testing.T, s *transacttest.Server, options Options) *fixture {
	f := &fixture{Server: s, t: t}
	f.setClock("2026-12-26 12:00")
	options.Runner, options.Wall = s.Runner, f.now
	all, tokens := Start(options), once.Start(once.Options{Runner: s.Runner, Retention: time.Hour})
	t.Cleanup(func() {
		testkit.Must(t, tokens.Close())
		testkit.Must(t, all.Close())
	})
	s.Start(tokens.Offer(all.Family())...)
	f.Conn = s.Dial()
	return f
}

func alone(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, serve(t, transacttest.New(t), Options{})) })
}

// sharing runs two servers on one engine, as a cluster's are on etcd.
func sharing(t *testing.T, test func(t *testing.T, a, b *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		options := transacttest.New(t).Runner.Keys.Options
		start := func() *fixture {
			runner := transact.New(transact.Options{Keys: keyspace.New(options)})
			return serve(t, transacttest.On(t, runner), Options{Lease: clock.Of(3 * time.Second)})
		}
		test(t, start(), start())
	})
}

func (f *fixture) now() time.Time { return time.Unix(f.wall.Load(), 0) }

func (f *fixture) setClock(utc string) {
	at, err := time.Parse("2006-01-02 15:04", utc)
	testkit.Must(f.t, err)
	f.wall.Store(at.Unix())
}

func (f *fixture) records(span engine.Range) (all []engine.Entry) {
	testkit.Must(f.t, engine.Visit(f.t.Context(), f.Runner.Keys.Engine, span, func(record engine.Entry) error {
		all = append(all, record)
		return nil
	}))
	return all
}

// copyOf is a new server on the records as they now are, as after a crash or from a backup.
func (f *fixture) copyOf() *fixture {
	s, records := transacttest.New(f.t), f.records(engine.Prefix(prefix))
	testkit.Must(f.t, s.Runner.Keys.Engine.Update(f.t.Context(), func(tx *engine.Tx) error {
		for _, record := range records {
			tx.Put(record.Key, record.Value)
		}
		return nil
	}))
	return serve(f.t, s, Options{})
}

func (f *fixture) raise(skip uint64) Effects {
	r, e := Raise{Skip: skip, Now: f.now(), Until: f.now().Add(time.Minute)}, f.Runner.Keys.Engine
	effects, err := r.Check(f.t.Context(), e)
	testkit.Must(f.t, err)
	testkit.Must(f.t, r.Apply(f.t.Context(), e))
	return effects
}

// states lists a ledger, a page of two at a time.
func (f *fixture) states(name string, options ...string) string {
	var states []string
	for cursor := "0"; ; {
		page := f.Do(append([]string{"SERIES.LIST", name, cursor, "COUNT", "2"}, options...)...)
		for _, e := range page.Items[1].Items {
			states = append(states, e.Field("number").Text+":"+e.Field("state").Text)
		}
		cursor = page.Items[0].Text
		if cursor == "0" {
			return strings.Join(states, " ")
		}
	}
}

func TestCreateAndNext(t *testing.T) {
	alone(t, func(_ *testing.T, f *fixture) {
		f.Script(`
			SERIES.NEXT o -> -ERR no such series…
			SERIES.INFO o -> $-1
			SERIES.CREATE o SO-{YYYY}{MM}{DD}-{SEQ:6} TZ Asia/Shanghai -> +OK
			SERIES.INFO o -> [$template $SO-{YYYY}{MM}{DD}-{SEQ:6} $zone $Asia/Shanghai ` +
			`$start $1 $ledger :0 …$last $-1 $left $999999]
			SERIES.NEXT o -> $SO-20261226-000001
			series.create o SO-{yyyy}{MM}{dd}-{seq:06} start 1 tz asia/shanghai -> +OK
			SERIES.NEXT o COUNT 2 -> [$SO-20261226-000002 $SO-20261226-000003]
			SERIES.NEXT o COUNT 1 -> [$SO-20261226-000004]
			SERIES.INFO o -> […$last $SO-20261226-000004 $left $999995]
			SERIES.CREATE o SO-{YYYY}{MM}{DD}-{SEQ:6} -> ` +
			`-ERR the series exists as "SO-{YYYY}{MM}{DD}-{SEQ:6}" TZ Asia/Shanghai START 1,…
			SERIES.NEXT o SCOPE a -> -ERR the template has no {SCOPE}…
			SERIES.LIST o 0 -> -ERR the series was made without LEDGER…
			SERIES.CREATE x {SEQ:2} TZ Mars/Olympus -> -ERR unknown zone…
			SERIES.CREATE x {SEQ:2} START 100 -> -ERR START 100 does not fit in {SEQ:2}
			SERIES.CREATE x {SEQ:2} START -1 -> -ERR START -1 does not fit in {SEQ:2}
			SERIES.CREATE shop {SCOPE}-{SEQ} START 9 -> +OK
			SERIES.NEXT shop SCOPE 北京 COUNT 2 -> [$北京-9 $北京-10]
			SERIES.NEXT shop SCOPE b -> $b-9
			SERIES.NEXT shop -> -ERR the template has {SCOPE}…
			SERIES.INFO shop -> […$last $-1 $left $-1]
			SERIES.INFO shop SCOPE b -> […$last $b-9 $left $9223372036854775797]
			SERIES.NAMES 0 -> [$0 [$o $shop]]
			SERIES.NAMES 7 -> -ERR invalid cursor`)
		f.Send(strings.Repeat("SERIES.NEXT shop SCOPE b\r\n", 3) + "SERIES.NEXT o SCOPE ''\r\n")
		f.Expect("$b-10", "$b-11", "$b-12", "-ERR the template has no {SCOPE}…")
		for _, scope := range []string{"", "b ", "b\x00", strings.Repeat("b", 65)} {
			f.Send(testkit.Request("SERIES.NEXT", "shop", "SCOPE", scope) +
				testkit.Request("SERIES.CREATE", scope+scope, "{SEQ}"))
			f.Expect("-ERR a SCOPE must be…", "-ERR a series' name must be…")
		}
	})
}

func TestEveryTextOfAFieldIsGivenAndThenItRefuses(t *testing.T) {
	sharing(t, func(t *testing.T, a, b *fixture) {
		sizes := map[string]int{"{SEQ:2}": 99, "{HIDDEN:2}": 100, "{HIDDEN:3}": 1000, "{CODE:2}": 1024}
		for template, size := range sizes {
			a.Script("SERIES.CREATE " + template + " " + template + " -> +OK")
			var given []string
			for len(given) < size {
				given = append(given, []*fixture{a, b}[len(given)*2/size].Do("SERIES.NEXT", template).String())
				if len(given) == (size+1)/2 {
					time.Sleep(time.Minute) // The first server hands its range back.
				}
			}
			testkit.Equal(t, slices.IsSorted(given), template == "{SEQ:2}")
			slices.Sort(given)
			testkit.Equal(t, len(slices.Compact(given)), size)
			testkit.Equal(t, given[size-1][0], '$')
			a.Script("SERIES.NEXT " + template + " -> -ERR the series has used up " + template + "…")
		}
		a.Script(`
			SERIES.CREATE day {YY}{MM}{DD}{SEQ:1} START 8 -> +OK
			SERIES.NEXT day COUNT 3 -> -ERR the series has too few for this COUNT in {SEQ:1}: it has 2 numbers left…
			SERIES.NEXT day COUNT 2 -> [$2612268 $2612269]`)
		a.setClock("2100-01-01 00:00")
		a.Script("SERIES.NEXT day -> -ERR the template's year ends at 2099…")
	})
}

func TestHiddenNumbersDifferByDayScopeAndSeries(t *testing.T) {
	alone(t, func(t *testing.T, f *fixture) {
		f.Script("SERIES.CREATE a {HIDDEN:18}{YY}{SCOPE} -> +OK\nSERIES.CREATE b {HIDDEN:18}{YY}{SCOPE} -> +OK")
		first := func(name, scope string) string { return f.Do("SERIES.NEXT", name, "SCOPE", scope).Text[:18] }
		firsts := map[string]bool{first("a", "x"): true, first("a", "y"): true, first("b", "x"): true}
		f.setClock("2027-01-01 00:00")
		firsts[first("a", "x")] = true
		testkit.Equal(t, len(firsts), 4)
	})
}

func TestClockStepsRepeatAndRefuseNothing(t *testing.T) {
	alone(t, func(t *testing.T, f *fixture) {
		f.Script(`
			SERIES.CREATE o {YYYY}{MM}{DD}-{SEQ} TZ Asia/Shanghai -> +OK
			SERIES.CREATE h {YY}{MM}{DD}{HH}-{SEQ} TZ Europe/Berlin -> +OK`)
		at := func(utc, script string) {
			t.Helper()
			f.setClock(utc)
			f.Script(script)
		}
		at("2026-10-25 00:30", "SERIES.NEXT h -> $26102502-1")
		at("2026-10-25 01:30", "SERIES.NEXT h -> $26102502-2") // Summer time has ended.
		at("2026-12-26 15:59", "SERIES.NEXT o -> $20261226-1")
		at("2026-12-26 16:00", "SERIES.NEXT o -> $20261227-1")
		at("2026-12-26 15:59", "SERIES.NEXT o -> $20261226-2")
		at("2036-12-26 15:59", "SERIES.NEXT o -> $20361226-1")
		time.Sleep(2 * sweepPeriod)
		at("2026-12-26 16:00", "SERIES.NEXT o -> $20261227-2")
		at("1970-01-01 00:00", "SERIES.NEXT h -> $00010100-1")

		for day := 1; day <= 20; day++ {
			at(fmt.Sprintf("2027-01-%02d 00:00", day), fmt.Sprintf("SERIES.NEXT o -> $202701%02d-1", day))
		}
		time.Sleep(2 * sweepPeriod)
		testkit.Equal(t, len(f.records(engine.Prefix(countPrefix+"o"))), keptPeriods+2)
		at("2027-01-14 00:00", "SERIES.NEXT o -> $20270114-2")
		at("2027-01-02 00:00", "SERIES.NEXT o -> $20270113-2")
		at("2036-12-26 15:59", "SERIES.NEXT o -> $20361226-2")
	})
}

func TestServersShareACountAndACrashOnlySkips(t *testing.T) {
	sharing(t, func(t *testing.T, a, b *fixture) {
		a.Script("SERIES.CREATE o {SEQ} -> +OK")
		var given []int64
		for i := range 600 {
			given = append(given, []*fixture{a, b, b}[i%3].Int("SERIES.NEXT", "o"))
			time.Sleep(time.Duration(i%7) * 10 * time.Millisecond)
		}
		slices.Sort(given)
		testkit.Equal(t, len(slices.Compact(given)), 600)
		testkit.Equal(t, a.copyOf().Int("SERIES.NEXT", "o") > given[599], true)
	})
}

func TestNumberFromMemoryAllocatesNothing(t *testing.T) {
	alone(t, func(t *testing.T, f *fixture) {
		f.Script(`
			SERIES.CREATE o {SCOPE}-{YYYY}{MM}{DD}-{SEQ:6} -> +OK
			SERIES.NEXT o SCOPE a -> $…
			SERIES.NEXT o SCOPE a -> $…`)
		next := f.OnLoop("SERIES.NEXT", "o", "SCOPE", "a")
		testkit.Equal(t, testing.AllocsPerRun(10, func() {
			_, err := next()
			testkit.Must(t, err)
		}), 0)
	})
}

func TestLedger(t *testing.T) {
	sharing(t, func(t *testing.T, a, b *fixture) {
		a.Script(`
			SERIES.CREATE i {SCOPE}/{YYYY}/{SEQ:3} LEDGER -> +OK
			SERIES.NEXT i SCOPE de ONCE t -> $de/2026/001
			SERIES.NEXT i SCOPE d -> $d/2026/001`)
		b.Script(`
			SERIES.NEXT i SCOPE de ONCE t -> $de/2026/001
			SERIES.NEXT i SCOPE de COUNT 101 -> -ERR a ledger gives at most 100…
			SERIES.NEXT i SCOPE de COUNT 2 -> [$de/2026/002 $de/2026/003]
			SERIES.VOID i de/2026/001 cancelled -> :1
			SERIES.VOID i de/2026/001 again -> :0
			SERIES.VOID i de/2026/004 early -> -ERR the ledger has not issued 'de/2026/004'
			SERIES.VOID i de/2026/4 short -> -ERR 'de/2026/4' is no number of this series…
			SERIES.SKIP i de/2026/050 paper -> :47
			SERIES.SKIP i de/2026/050 paper -> :0
			SERIES.VOID i de/2026/050 skipped -> -ERR the ledger has not issued…
			SERIES.NEXT i SCOPE de -> $de/2026/051
			SERIES.LIST i 0 SCOPE de COUNT 1 -> […[[$number $de/2026/001 $state $void $token $t ` +
			`$time_ms :1798286400000 $reason $cancelled $voided_ms :1798286400000 $through $-1]]]
			SERIES.LIST i 0 FROM de/2026/020 COUNT 1 -> […[[$number $de/2026/004 $state $skipped ` +
			`…$reason $paper …$through $de/2026/050]]]`)
		testkit.Equal(t, a.states("i", "SCOPE", "d"), "d/2026/001:issued")
		testkit.Equal(t, a.states("i"), "d/2026/001:issued de/2026/001:void de/2026/002:issued "+
			"de/2026/003:issued de/2026/004:skipped de/2026/051:issued")
		a.copyOf().Script("SERIES.NEXT i SCOPE de -> $de/2026/052")
	})
}

func TestRestoreCoversCountsThatBeganAfterTheBackup(t *testing.T) {
	alone(t, func(t *testing.T, old *fixture) {
		old.Script(`
			SERIES.CREATE o {SCOPE}-{YY}{MM}{DD}-{SEQ:4} -> +OK
			SERIES.CREATE undated {SCOPE}-{SEQ} -> +OK
			SERIES.CREATE short {SEQ:2} -> +OK
			SERIES.CREATE i {SEQ:4} LEDGER -> +OK
			SERIES.NEXT o SCOPE a -> $a-261226-0001
			SERIES.NEXT i ONCE t -> $0001`)
		f := old.copyOf()
		f.setClock("2026-12-27 23:59")
		testkit.Equal(t, fmt.Sprint(f.raise(100)), "{[short] [i]}")
		f.Script(`
			SERIES.NEXT o SCOPE b -> $b-261227-0101
			SERIES.NEXT undated SCOPE b -> $b-101
			SERIES.NEXT short -> -ERR the series has used up…
			SERIES.CREATE i {SEQ:4} LEDGER -> +OK
			SERIES.NEXT i -> -ERR the ledger has been restored…
			SERIES.SKIP i 0007 lost -> :6
			SERIES.NEXT i -> -ERR the ledger has been restored…
			SERIES.RESUME i -> +OK
			SERIES.NEXT i -> $0008`)
		testkit.Equal(t, f.states("i"), "0001:issued 0002:skipped 0008:issued")
		f.setClock("2026-12-26 12:00")
		f.Script("SERIES.NEXT o SCOPE a -> $a-261226-0134")
		f.setClock("2026-12-28 00:00") // The old server's clock may have reached this day.
		f.Script("SERIES.NEXT o SCOPE a -> $a-261228-0101")
		f.setClock("2026-12-29 00:00")
		f.Script("SERIES.NEXT o SCOPE a -> $a-261229-0001")

		time.Sleep(time.Minute)
		f.raise(1000)
		f.Script(`
			SERIES.NEXT undated SCOPE b -> $b-1102
			SERIES.NEXT undated SCOPE c -> $c-1101
			SERIES.NEXT o SCOPE c -> $c-261229-1001`)
		testkit.Must(t, Verify(t.Context(), f.Runner.Keys.Engine))
	})
}

func TestRepairEndsTheRangesOfRunningServers(t *testing.T) {
	sharing(t, func(_ *testing.T, a, b *fixture) {
		a.Script("SERIES.CREATE o {SEQ} -> +OK\nSERIES.NEXT o -> $1")
		b.raise(100)
		time.Sleep(3 * time.Second)
		a.Script("SERIES.NEXT o -> $134")
	})
}

func TestFullSpaceRefusesOnlyNewRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serve(t, transacttest.New(t), Options{Space: 2000})
		f.Script(`
			SERIES.CREATE o {SCOPE}-{SEQ} -> +OK
			SERIES.CREATE i {SEQ} LEDGER -> +OK
			SERIES.NEXT o SCOPE a -> $a-1
			SERIES.NEXT i COUNT 20 -> […]`)
		time.Sleep(2 * sweepPeriod)
		f.Script(`
			SERIES.NEXT i -> -OOM …--etcd-series-space
			SERIES.NEXT o SCOPE b -> -OOM…
			SERIES.CREATE new {SEQ} -> -OOM…
			SERIES.CREATE i {SEQ} LEDGER -> +OK
			SERIES.VOID i 3 wrong -> :1
			SERIES.NEXT o SCOPE a -> $a-2`)
	})
}

func TestDamagedCountIsFoundAndGivesNothing(t *testing.T) {
	alone(t, func(t *testing.T, f *fixture) {
		f.Script("SERIES.CREATE i {SEQ} LEDGER -> +OK\nSERIES.NEXT i -> $1")
		e := f.Runner.Keys.Engine
		testkit.Must(t, e.Update(t.Context(), func(tx *engine.Tx) error {
			tx.Put(countKey([]byte("i"), number{}), []byte{0x80})
			return nil
		}))
		f.Script("SERIES.NEXT i -> -ERR the record …is damaged")
		testkit.Equal(t, Verify(t.Context(), e) != nil, true)
	})
}

// A release that read these records otherwise, or permuted in another way, would repeat numbers. Never change them.
func TestStoredRecordsKeepTheirMeaning(t *testing.T) {
	alone(t, func(t *testing.T, f *fixture) {
		const count = "series/count/o\x00a\x00\x00\x00\x00\x00\x78\xc4\x2d\x68"
		testkit.Must(t, f.Runner.Keys.Engine.Update(t.Context(), func(tx *engine.Tx) error {
			tx.Put("series/about/o", []byte(`{"template":"{SCOPE}{YY}{MM}{DD}-{CODE:6}","zone":"UTC","start":1,`+
				`"created_ms":1,"secret":"AAECAwQFBgcICQoLDA0ODw==","periods":[2026122600],`+
				`"restores":[{"skip":100,"through":2026122500,"id":7}]}`))
			tx.Put(count, []byte{0x0a, 0})
			return nil
		}))
		f.Script("SERIES.INFO o SCOPE a -> […$left $1073741719]\nSERIES.NEXT o SCOPE a -> $a261226-ZCKMCX")
	})
}

func TestLedgerKnowsATokenForGood(t *testing.T) {
	alone(t, func(t *testing.T, f *fixture) {
		f.Script(`
			SERIES.CREATE i {SCOPE}-{YYYY}-{SEQ:2} LEDGER -> +OK
			SERIES.NEXT i SCOPE a ONCE one                -> $a-2026-01
			SERIES.NEXT i SCOPE a ONCE two COUNT 2        -> [$a-2026-02 $a-2026-03]`)
		time.Sleep(3 * time.Hour)
		f.setClock("2027-01-04 09:00")
		testkit.Equal(t, len(f.records(once.Range)), 0)
		f.Script(`
			SERIES.NEXT i SCOPE b ONCE one         -> -ERR the ONCE token has been used with another request…
			SERIES.NEXT i SCOPE a ONCE two         -> -ERR the ONCE token has been used with another request…
			SERIES.NEXT i SCOPE a ONCE one         -> $a-2026-01
			SERIES.NEXT i SCOPE a ONCE two COUNT 2 -> [$a-2026-02 $a-2026-03]
			SERIES.NEXT i SCOPE a ONCE three       -> $a-2027-01`)
		testkit.Must(t, Verify(t.Context(), f.Runner.Keys.Engine))
	})
}
