package etcd

import (
	"errors"
	"fmt"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

var errNoAnswer = errors.New("no answer came")

func TestSuite(t *testing.T) {
	etcd := testetcd.Start(t)
	enginetest.Run(t, func(t *testing.T) engine.Engine { return open(t, nil, etcd.Address) })
}

func TestSuiteOnInstalledEtcd(t *testing.T) {
	address := testetcd.StartInstalled(t).Address
	enginetest.Run(t, func(t *testing.T) engine.Engine { return open(t, nil, address) })
}

func TestServersAreSerializable(t *testing.T) {
	address := testetcd.Start(t).Address
	a, b := open(t, nil, address), open(t, nil, address)
	enginetest.Transfers(t, a, b, b.Fork())
	enginetest.Appends(t, a, b, b.Fork())
}

// Another server writes a key between an update's reads and its commit.
func TestWhatACommitRestsOn(t *testing.T) {
	etcd := testetcd.Start(t)
	peek := func(tx *engine.Tx, key string) {
		tx.Get(key)
		tx.Rely(key, engine.OnlyIfWritten)
	}
	for name, c := range map[string]struct {
		read           func(*engine.Tx)
		writes, others string
		conflicts      bool
	}{
		"read":                    {func(tx *engine.Tx) { tx.Get("k/1") }, "out", "k/1", true},
		"absent":                  {func(tx *engine.Tx) { tx.Get("k/2") }, "out", "k/2", true},
		"unread":                  {func(tx *engine.Tx) { tx.Get("k/1") }, "k/2", "k/2", false},
		"peeked at":               {func(tx *engine.Tx) { peek(tx, "k/1") }, "out", "k/1", false},
		"peeked at and written":   {func(tx *engine.Tx) { peek(tx, "k/1") }, "k/1", "k/1", true},
		"read, and then split":    {func(tx *engine.Tx) { tx.Get("k/1"); tx.AllowSplit() }, "out", "k/1", false},
		"read, and then created":  {func(tx *engine.Tx) { tx.Get("k/1"); tx.Create("k/1", nil) }, "out", "k/1", true},
		"scanned and written":     {func(tx *engine.Tx) { tx.Scan(engine.Prefix("k/"), 9) }, "k/1", "k/1", true},
		"read in a collection":    {func(tx *engine.Tx) { tx.Get("c/1") }, "out", "c/1", true},
		"scanned in a collection": {func(tx *engine.Tx) { tx.Scan(engine.Prefix("c/k/"), 9) }, "out", "c/k/new", true},
		"another collection":      {func(tx *engine.Tx) { tx.Get("c/1") }, "c/1", "d/1", false},
	} {
		t.Run(name, func(t *testing.T) {
			s, other := newServer(t, etcd), newServer(t, etcd)
			other.Put("k/1", "")
			s.beforeCommit(1, func() { other.Put(c.others, "theirs") })
			runs := 0
			s.Do(func(tx *engine.Tx) {
				c.read(tx)
				tx.Put(c.writes, []byte("mine"))
				if tx.CheckSize() == nil && !tx.IsPrefetch() {
					runs++
				}
			})
			testkit.Equal(t, runs, 1+oneIf(c.conflicts))
			s.Holds(c.writes+"=mine", c.writes, turnKey)
		})
	}
}

func TestLargestCommit(t *testing.T) {
	s := newServer(t, testetcd.Start(t))
	puts := func(prefix string, count, size int) engine.Func {
		return func(tx *engine.Tx) error {
			for i := range count {
				key := fmt.Sprintf("%s%03d", prefix, i)
				tx.Get(key)
				tx.Put(key, make([]byte, size-2*len(key)))
			}
			return nil
		}
	}
	s.Refuses(engine.ErrTooLarge, puts("k/", maxOperations+1, 10))
	s.Refuses(engine.ErrTooLarge, puts("k/", 1, maxBytes+1))
	s.Refuses(engine.ErrTooLarge, puts("c/", maxOperations-1, 10))
	s.Refuses(engine.ErrTooLarge, func(tx *engine.Tx) error {
		for i := range maxOperations + 1 {
			tx.Get(fmt.Sprint(i))
		}
		return enginetest.Puts("k", "")(tx)
	})
	testkit.Equal(t, len(s.All(engine.Everything)), 0)
	s.Refuses(nil, puts("k/", maxOperations, maxBytes/maxOperations))
	s.Refuses(nil, puts("c/", maxOperations-2, 10))
}

func TestLargeUpdatesDoNotOverfillABatch(t *testing.T) {
	s := newServer(t, testetcd.Start(t))
	var outcomes []<-chan error
	for i := range 12 {
		outcomes = append(outcomes, testkit.Background(func() error {
			return s.Update(t.Context(), func(tx *engine.Tx) error {
				for j := range 50 {
					enginetest.Add(tx, fmt.Sprint("k/", i, "/", j), 1)
				}
				enginetest.Add(tx, "c/count", 1)
				tx.Put(fmt.Sprint("large/", i), make([]byte, i%3*maxBytes/3))
				return nil
			})
		}))
	}
	for _, outcome := range outcomes {
		testkit.Must(t, <-outcome)
	}
	s.Holds("c/count=12", "c/count")
}

func TestUnknownCommitIsNotSentAgain(t *testing.T) {
	s := newServer(t, testetcd.Start(t))
	s.onCommits(func(_ int, send func() error) error { return errors.Join(send(), errNoAnswer) })
	var last engine.Outcome
	s.Refuses(engine.ErrUncertain, func(tx *engine.Tx) error {
		enginetest.Add(tx, "count", 1)
		tx.OnEnd(func(outcome engine.Outcome) { last = outcome })
		tx.OnCommit(func() { t.Error("an unknown commit was taken for a sure one") })
		return nil
	})
	testkit.Equal(t, last, engine.Unknown)
	s.Holds("count=1", "count")
}

func TestFailingLogKeepsTheCommitBack(t *testing.T) {
	s := newServer(t, testetcd.Start(t))
	s.Refuses(errNoAnswer, func(tx *engine.Tx) error {
		tx.SyncFirst(&enginetest.Log{Sync: func() error { return errNoAnswer }})
		return enginetest.Puts("a", "1")(tx)
	})
	s.Holds("", "a")
}

const wide = 300

func wideChange(tx *engine.Tx) error {
	for i := range wide {
		tx.Write(fmt.Sprint("c/after/", i), nil, engine.After)
		tx.Write(fmt.Sprint("c/before/", i), nil, engine.Before)
	}
	return enginetest.Puts("c/main/1", "", "c/main/2", "", head, "changed")(tx)
}

func TestWideChangeIsWholeOrHarmless(t *testing.T) {
	etcd := testetcd.Start(t)
	for name, fault := range map[string]func(send func() error) error{
		"refused":    func(func() error) error { return rpctypes.ErrTooManyRequests },
		"lost":       func(func() error) error { return errNoAnswer },
		"unanswered": func(send func() error) error { return errors.Join(send(), errNoAnswer) },
	} {
		for failing := range 7 {
			t.Run(fmt.Sprint(name, failing), func(t *testing.T) {
				s := newServer(t, etcd)
				s.onCommits(func(number int, send func() error) error {
					if number == failing {
						return fault(send)
					}
					return send()
				})
				err := s.Update(t.Context(), wideChange)
				before, main, after := s.count("c/before/"), s.count("c/main/"), s.count("c/after/")
				isApplied := before == wide && main == 2 && string(s.Get(head).Value) == "changed"
				isHarmless := main == 0 && after == 0 && string(s.Get(head).Value) != "changed"
				switch {
				case err == nil && isApplied && after == wide:
				case errors.Is(err, engine.ErrUncertain) && (isApplied || isHarmless):
				case errors.Is(err, engine.ErrUnavailable) && isHarmless:
				default:
					t.Errorf("%d, %d and %d keys, and %v", before, main, after, err)
				}
			})
		}
	}
}

func TestFenceGuardsEveryCommit(t *testing.T) {
	etcd := testetcd.Start(t)
	s, other := newServer(t, etcd), newServer(t, etcd)
	s.beforeCommit(2, func() { other.Put("owner", "other") })
	s.Refuses(engine.ErrUncertain, func(tx *engine.Tx) error {
		tx.Get("owner")
		tx.Rely("owner", engine.InEveryCommit)
		tx.AllowSplit()
		for i := range wide {
			tx.Put(fmt.Sprint("k/", i), nil)
		}
		return nil
	})
	testkit.Equal(t, s.count("k/"), maxOperations)
}

func TestGuard(t *testing.T) {
	etcd := testetcd.Start(t)
	e, refusal := openGuarded(t, etcd)
	expect := func(want error) {
		t.Helper()
		_, err := engine.Get(t.Context(), e, "count")
		testkit.Is(t, err, want)
		testkit.Is(t, engine.Visit(t.Context(), e, engine.Everything, func(engine.Entry) error { return nil }), want)
		for _, fn := range []func(*engine.Tx){
			func(tx *engine.Tx) { enginetest.Add(tx, "count", 1) },
			func(tx *engine.Tx) { tx.Put(fmt.Sprint("k/", len(tx.Scan(engine.Prefix("k/"), 9))), nil) },
		} {
			testkit.Is(t, e.Update(t.Context(), func(tx *engine.Tx) error { fn(tx); return nil }), want)
		}
	}
	expect(nil)
	refusal.Store(&errNoAnswer)
	expect(errNoAnswer)
	refusal.Store(new(error))
	other := newServer(t, etcd)
	other.Put("restored", "")
	expect(errUntrusted)
	other.Holds("count=1", "count")
	testkit.Equal(t, other.count("k/"), 1)
}

func TestClosedEngineAndItsForksRefuse(t *testing.T) {
	e := open(t, nil, testetcd.Start(t).Address)
	fork := e.Fork()
	testkit.Must(t, e.Close())
	testkit.Is(t, e.Update(t.Context(), enginetest.Puts("a", "")), engine.ErrUnavailable)
	testkit.Is(t, fork.Update(t.Context(), enginetest.Puts("a", "")), engine.ErrUnavailable)
}
