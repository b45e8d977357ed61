package enginetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

// Collection is the name of one that the suite's engines must know.
const Collection = "c"

var errRefused = errors.New("the function refuses")

// Run tests the engines that open returns, each of which must be empty.
func Run(t *testing.T, open func(t *testing.T) engine.Engine) {
	for name, test := range map[string]func(Subject){
		"put, get and delete":           putGetDelete,
		"own writes are seen":           ownWrites,
		"a failure changes nothing":     failure,
		"a View may write":              viewWrites,
		"modes":                         modes,
		"try":                           try,
		"create":                        create,
		"savepoints":                    savepoints,
		"hooks":                         hooks,
		"sync first":                    syncFirst,
		"dependent reads":               dependentReads,
		"a prefetch of its own write":   prefetchOfOwnWrite,
		"scans see what a map would":    scans,
		"snapshot":                      snapshot,
		"watch":                         watch,
		"limits":                        limits,
		"the limit on reads":            readLimit,
		"wide changes":                  wideChanges,
		"a caller that has gone":        callerGone,
		"transfers are serializable":    func(s Subject) { Transfers(s.T, s.Engine) },
		"scans of a collection hold":    func(s Subject) { Appends(s.T, s.Engine) },
		"updates end in order":          updatesInOrder,
		"exclusive holds up no View":    exclusiveBesideViews,
		"exclusive follows all updates": exclusiveFollows,
	} {
		t.Run(name, func(t *testing.T) { test(Subject{open(t), t}) })
	}
}

func putGetDelete(s Subject) {
	const odd = "b\x00\xff"
	testkit.Equal(s.T, s.Get("a").Revision, 0)
	s.Put("a", "1", odd, "")
	first := s.Get("a").Revision
	s.Put("a", "1")
	s.Holds("a=1 "+odd+"=", "a", odd)
	if second := s.Get("a").Revision; first <= 0 || second <= first || s.Get(odd).Revision != first {
		s.T.Fatalf("the revisions are %d and %d, and the other key's is %d", first, second, s.Get(odd).Revision)
	}
	s.Do(func(tx *engine.Tx) { tx.Delete("a") })
	s.Holds("", "a")
	testkit.Equal(s.T, s.Get("a").Revision, 0)
}

func ownWrites(s Subject) {
	s.Put("a", "1", "b", "1")
	var a, b engine.Entry
	s.Do(func(tx *engine.Tx) {
		tx.Put("a", []byte("2"))
		tx.Delete("b")
		a, b = tx.Get("a"), tx.Get("b")
	})
	if string(a.Value) != "2" || a.Revision != engine.Uncommitted || b.Exists() {
		s.T.Fatalf("got %+v and %+v", a, b)
	}
}

func failure(s Subject) {
	s.Refuses(errRefused, func(tx *engine.Tx) error {
		tx.Put("returned", nil)
		return errRefused
	})
	s.Refuses(errRefused, func(tx *engine.Tx) error {
		point := tx.Savepoint()
		tx.Fail(errRefused)
		tx.Fail(errors.ErrUnsupported)
		tx.Rollback(point)
		tx.Put("failed", nil)
		return nil
	})
	err := s.Update(s.T.Context(), func(tx *engine.Tx) error {
		tx.Put("panicked", nil)
		panic("a bug")
	})
	_, isPanic := errors.AsType[command.Panic](err)
	testkit.Equal(s.T, isPanic, true)
	s.Put("next", "1")
	testkit.Equal(s.T, Show(s.All(engine.Everything)), "next=1")
}

func viewWrites(s Subject) {
	testkit.Must(s.T, s.View(s.T.Context(), Puts("a", "1")))
	s.Holds("a=1", "a")
}

func modes(s Subject) {
	for want, ask := range map[engine.Mode]func(*engine.Tx) error{
		engine.ReadOnly:  func(*engine.Tx) error { return nil },
		engine.ReadWrite: (*engine.Tx).Writable,
		engine.Exclusive: (*engine.Tx).Exclusive,
	} {
		var passed []engine.Mode
		testkit.Must(s.T, s.View(s.T.Context(), func(tx *engine.Tx) error {
			tx.Get("a")
			if ask(tx) == nil && !tx.Failed() {
				passed = append(passed, tx.Mode())
			}
			return nil
		}))
		// An engine may give more than was asked for.
		// Only an exclusive run must not be wasted, since it may do what cannot be undone.
		if len(passed) == 0 || slices.Min(passed) < want || want == engine.Exclusive && len(passed) > 1 {
			s.T.Fatalf("a function that needs mode %d went ahead in the modes %v", want, passed)
		}
	}
}

func try(s Subject) {
	_, err := s.Try(engine.ReadOnly, Puts("in a view", ""))
	testkit.Is(s.T, err, engine.ErrWouldBlock)
	_, err = s.Try(engine.Exclusive, Puts("exclusive", ""))
	testkit.Is(s.T, err, engine.ErrWouldBlock)
	want := ""
	if commit, err := s.Try(engine.ReadWrite, Puts("a", "1")); !errors.Is(err, engine.ErrWouldBlock) {
		testkit.Must(s.T, err)
		testkit.Must(s.T, commit.Log.Flush(commit.Position))
		want = "a=1 "
	}
	s.Put("z", "1")
	testkit.Equal(s.T, Show(s.All(engine.Everything)), want+"z=1")
}

func create(s Subject) {
	s.Put("id/0", "old")
	draws, isCreatedTwice := 0, false
	s.Do(func(tx *engine.Tx) {
		for isCreated := false; !isCreated; draws++ {
			isCreated = tx.Create(fmt.Sprint("id/", min(draws, 1)), []byte("new"))
		}
		isCreatedTwice = tx.Create(fmt.Sprint("id/", min(draws-1, 1)), nil)
	})
	testkit.Equal(s.T, Show(s.All(engine.Everything)), "id/0=old id/1=new")
	testkit.Equal(s.T, isCreatedTwice, false)
}

func savepoints(s Subject) {
	var wrote [3]bool
	var heard []string
	s.Do(func(tx *engine.Tx) {
		heard = nil
		tx.Put("a", []byte("1"))
		point := tx.Savepoint()
		wrote[0] = tx.WroteSince(point)
		tx.Put("a", []byte("2"))
		tx.Put("b", []byte("2"))
		tx.OnCommit(func() { heard = append(heard, "commit") })
		tx.OnEnd(func(outcome engine.Outcome) { heard = append(heard, fmt.Sprint(outcome == engine.Aborted)) })
		wrote[1] = tx.WroteSince(point)
		tx.Rollback(point)
		wrote[2] = tx.WroteSince(point)
		tx.Put("c", tx.Get("a").Value)
	})
	testkit.Equal(s.T, Show(s.All(engine.Everything)), "a=1 c=1")
	testkit.Equal(s.T, wrote, [3]bool{false, true, false})
	testkit.Equal(s.T, fmt.Sprint(heard), "[true]")
}

// hooks checks that each run, thrown away or not, is ended once and before the next.
func hooks(s Subject) {
	for _, run := range []func(context.Context, engine.Func) error{s.View, s.Update} {
		for _, writes := range []bool{false, true} {
			for want, outcome := range map[string]error{"(a0b0)": nil, "(b1a1": errRefused} {
				var heard strings.Builder
				testkit.Is(s.T, run(s.T.Context(), func(tx *engine.Tx) error {
					heard.WriteString("(")
					tx.OnEnd(func(o engine.Outcome) { fmt.Fprint(&heard, "a", o) })
					tx.OnEnd(func(o engine.Outcome) { fmt.Fprint(&heard, "b", o) })
					tx.OnCommit(func() { heard.WriteString(")") })
					tx.Scan(engine.Prefix("k/"), 1)
					tx.Get("k/1")
					if writes {
						tx.Put("k/1", nil)
					}
					return outcome
				}), outcome)
				earlier, endsWell := strings.CutSuffix(heard.String(), want)
				if !endsWell || strings.ReplaceAll(earlier, "(b1a1", "") != "" {
					s.T.Fatalf("heard %s; want aborted runs and then %s", heard.String(), want)
				}
			}
		}
	}
}

// A Log is an [engine.Syncer] that calls a function.
type Log struct{ Sync func() error }

// Persist implements [engine.Syncer].
func (l *Log) Persist() error { return l.Sync() }

func syncFirst(s Subject) {
	var shown []bool
	log := &Log{Sync: func() error {
		entry, err := engine.Get(s.T.Context(), s, "a")
		shown = append(shown, entry.Exists())
		return err
	}}
	s.Do(func(tx *engine.Tx) {
		tx.Put("a", nil)
		tx.SyncFirst(log)
		tx.SyncFirst(log)
	})
	testkit.Equal(s.T, fmt.Sprint(shown), "[false]")
}

// dependentReads follows a chain, so that each prefetch learns of only one more key.
func dependentReads(s Subject) {
	const length = 20
	for i := range length {
		s.Put(fmt.Sprint("link/", i), fmt.Sprint("link/", i+1))
	}
	for _, run := range []func(context.Context, engine.Func) error{s.View, s.Update} {
		var last string
		testkit.Must(s.T, run(s.T.Context(), func(tx *engine.Tx) error {
			tx.Prefetch("link/0", "link/1")
			for last = "link/0"; tx.Get(last).Exists(); {
				last = string(tx.Get(last).Value)
			}
			if tx.IsPrefetch() {
				return errRefused
			}
			return nil
		}))
		testkit.Equal(s.T, last, fmt.Sprint("link/", length))
	}
}

// prefetchOfOwnWrite names a new key in each run, as a job's ID does.
func prefetchOfOwnWrite(s Subject) {
	runs := 0
	s.Do(func(tx *engine.Tx) {
		runs++
		key := fmt.Sprint("fresh/", runs)
		tx.Put(key, nil)
		tx.Prefetch(key)
	})
	testkit.Equal(s.T, runs, 1)
}

func scans(s Subject) {
	random, model := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	key := func() string { return fmt.Sprintf("k/%03d", random.IntN(900)) }
	s.Put("j", "", "k0", "")
	for round := range 60 {
		changes, after := map[string]string{}, maps.Clone(model)
		for range random.IntN(100) {
			k := key()
			changes[k], after[k] = fmt.Sprint(round), fmt.Sprint(round)
			if random.IntN(4) == 0 {
				changes[k] = ""
				delete(after, k)
			}
		}
		spans := []engine.Range{engine.Prefix("k/"), {From: key(), To: key()}, engine.Prefix("k/").After(key())}
		span := spans[random.IntN(len(spans))]
		limit := []int{0, 1, 7, 300, math.MaxInt}[random.IntN(5)]
		outcome := []error{nil, nil, errRefused}[random.IntN(3)]
		var got string
		s.Refuses(outcome, func(tx *engine.Tx) error {
			for k, value := range changes {
				tx.Put(k, []byte(value))
				if value == "" {
					tx.Delete(k)
				}
			}
			got = Show(tx.Scan(span, limit))
			return outcome
		})
		testkit.Equal(s.T, got, showRange(after, span, limit))
		if outcome == nil {
			model = after
		}
		testkit.Must(s.T, s.View(s.T.Context(), func(tx *engine.Tx) error {
			got = Show(tx.Scan(span, limit))
			return nil
		}))
		testkit.Equal(s.T, got, showRange(model, span, limit))
	}
	var beyond string
	s.Do(func(tx *engine.Tx) { beyond = Show(tx.Scan(engine.Range{From: "k0", To: "\xff"}, 10)) })
	testkit.Equal(s.T, beyond, "k0=")
}

// showRange is what Show should give for a scan of a model.
func showRange(model map[string]string, span engine.Range, limit int) string {
	var entries []engine.Entry
	for _, key := range slices.Sorted(maps.Keys(model)) {
		if span.Has(key) && len(entries) < limit {
			entries = append(entries, engine.Entry{Key: key, Value: []byte(model[key])})
		}
	}
	return Show(entries)
}

func snapshot(s Subject) {
	model := map[string]string{}
	for i := range 300 {
		model[fmt.Sprintf("k/%03d", i)] = "old"
	}
	s.Do(func(tx *engine.Tx) {
		tx.AllowSplit()
		for key, value := range model {
			tx.Put(key, []byte(value))
		}
	})
	s.Put("j", "", "k0", "")
	taken, err := s.Snapshot(s.T.Context(), engine.Prefix("k/"))
	testkit.Must(s.T, err)
	defer taken.Close()
	s.Put("k/200", "new", "k/z", "new")
	s.Do(func(tx *engine.Tx) { tx.Delete("k/299") })
	var got []engine.Entry
	for entry, err := range taken.All {
		testkit.Must(s.T, err)
		got = append(got, entry)
	}
	testkit.Equal(s.T, Show(got), showRange(model, engine.Everything, len(model)))
}

func watch(s Subject) {
	ofOne, ofRange := make(chan string, 10), make(chan string, 10)
	defer s.Watch(engine.Only("k/1"), func(key string) { ofOne <- key })()
	defer s.Watch(engine.Prefix("k/"), func(key string) { ofRange <- key })()
	heard := []string{<-ofOne, <-ofRange}
	s.Put("j", "", "k/10", "")
	s.Put("k/1", "")
	s.Do(func(tx *engine.Tx) { tx.Delete("k/1") })
	heard = append(heard, <-ofOne, <-ofOne, <-ofRange, <-ofRange)
	testkit.Equal(s.T, strings.Join(heard, ","), ",,k/1,k/1,k/10,k/1")
}

func limits(s Subject) {
	// Slices of one array, so that a large limit costs little memory.
	limit, value := s.Limits(), make([]byte, 1<<20)
	var hadRoom [4]bool
	var early error
	s.Refuses(engine.ErrTooLarge, func(tx *engine.Tx) error {
		hadRoom[0], hadRoom[1] = tx.HasRoom(limit.Operations), tx.HasRoom(limit.Operations+1)
		tx.Put("small", nil)
		hadRoom[2] = tx.HasRoom(limit.Operations)
		for i := range limit.Bytes/len(value) + 1 {
			tx.Put(fmt.Sprint(i), value)
		}
		hadRoom[3], early = tx.HasRoom(0), tx.CheckSize()
		return nil
	})
	testkit.Is(s.T, early, engine.ErrTooLarge)
	testkit.Equal(s.T, hadRoom, [4]bool{true})
	testkit.Equal(s.T, len(s.All(engine.Everything)), 0)
}

func readLimit(s Subject) {
	s.Do(func(tx *engine.Tx) { tx.Put("large", make([]byte, 1<<20)) })
	var last engine.Entry
	read := func(times int) error {
		return s.View(s.T.Context(), func(tx *engine.Tx) error {
			for range times {
				last = tx.Get("large")
			}
			return nil
		})
	}
	testkit.Must(s.T, read(engine.MaxReadBytes>>20))
	testkit.Is(s.T, read(engine.MaxReadBytes>>20+2), engine.ErrReadTooLarge)
	testkit.Equal(s.T, last.Exists(), false)
}

func wideChanges(s Subject) {
	const each = 300
	s.Do(func(tx *engine.Tx) {
		for i := range each {
			tx.Write(fmt.Sprint("before/", i), nil, engine.Before)
			tx.Write(fmt.Sprint("after/", i), nil, engine.After)
		}
		tx.Put("main", nil)
	})
	testkit.Equal(s.T, len(s.All(engine.Everything)), 2*each+1)
	s.Do(func(tx *engine.Tx) {
		for i := range each {
			key := fmt.Sprint("before/", i)
			tx.Get(key)
			tx.Rely(key, engine.OnlyIfWritten)
			tx.Remove(fmt.Sprint("after/", i), engine.After)
		}
		tx.Delete("main")
	})
	testkit.Equal(s.T, len(s.All(engine.Everything)), each)
}

func callerGone(s Subject) {
	gone, leave := context.WithCancel(s.T.Context())
	leave()
	testkit.Is(s.T, s.Update(gone, Puts("a", "1")), engine.ErrUnavailable)
	s.Put("b", "1")
	s.Holds("b=1", "a", "b")
}
