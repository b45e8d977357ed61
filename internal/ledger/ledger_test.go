package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/ledger/ledgertest"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/testkit"
)

func keysIn(tx *ledger.Tx, prefix string, limit int) (keys []string) {
	for _, entry := range tx.Scan(store.Prefix(prefix), limit) {
		keys = append(keys, entry.Key)
	}
	return keys
}

func count(t *testing.T, l *ledger.Ledger, prefix string) (n int) {
	testkit.Must(t, l.View(t.Context(), func(tx *ledger.Tx) error {
		n = len(keysIn(tx, prefix, 1e6))
		return nil
	}))
	return n
}

func TestScanSeesWhatAMapWould(t *testing.T) {
	ledgertest.EachKind(t, "x", func(t *testing.T, world ledgertest.World) {
		l, model := world.Open(), map[string]bool{}
		rapid.Check(t, func(t *rapid.T) {
			changes := rapid.MapOfN(rapid.IntRange(0, 400), rapid.IntRange(0, 3), 0, 100).Draw(t, "changes")
			limit, fails := rapid.IntRange(1, 400).Draw(t, "limit"), rapid.Bool().Draw(t, "fails")
			after := maps.Clone(model)
			var got []string
			err := l.Change(func(tx *ledger.Tx) error {
				for number, action := range changes {
					if key := fmt.Sprintf("x/k/%03d", number); action > 0 {
						tx.Put(key, nil)
						after[key] = true
					} else {
						tx.Delete(key)
						delete(after, key)
					}
				}
				if got = keysIn(tx, "x/k/", limit); fails {
					return errors.ErrUnsupported
				}
				return nil
			})
			if want := slices.Sorted(maps.Keys(after)); !slices.Equal(got, want[:min(limit, len(want))]) || (err != nil) != fails {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
			if !fails {
				model = after
			}
		})
	})
}

// Each change names its key after the number of keys, so two that overlapped would write the same one.
func TestServersTakeTurnsAndScansHold(t *testing.T) {
	world := ledgertest.NewWorld(t, "x", true)
	var clients sync.WaitGroup
	for range 3 {
		l := world.Open()
		for range 4 {
			clients.Go(func() {
				for range 25 {
					if err := l.Change(func(tx *ledger.Tx) error {
						tx.Put(fmt.Sprint("x/k/", len(keysIn(tx, "x/k/", 1e6))), nil)
						tx.Charge(1, 10)
						return nil
					}); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	clients.Wait()
	l := world.Open()
	if keys := count(t, l, "x/k/"); keys != 300 || l.Usage() != (ledger.Usage{Items: 300, Bytes: 3000}) {
		t.Errorf("%d keys, and %+v, after 300 changes", keys, l.Usage())
	}
}

// A flakyStore fails a commit once a countdown reaches it.
type flakyStore struct {
	store.Store
	countdown atomic.Int64
	lands     bool
}

func (s *flakyStore) Commit(ctx context.Context, txn store.Txn) (int64, error) {
	if s.countdown.Add(-1) != 0 {
		return s.Store.Commit(ctx, txn)
	}
	if s.lands {
		_, _ = s.Store.Commit(ctx, txn)
	}
	return 0, store.ErrUncertain
}

func TestWideChangeIsWholeOrHarmless(t *testing.T) {
	for failing := range int64(8) {
		for _, lands := range []bool{false, true} {
			world := ledgertest.NewWorld(t, "x", failing%2 == 0)
			flaky := &flakyStore{Store: world.Store, lands: lands}
			world.Store = flaky
			l := world.Open()
			flaky.countdown.Store(failing)
			err := l.Change(func(tx *ledger.Tx) error {
				for i := range 300 {
					tx.PutEarly(fmt.Sprint("x/early/", i), nil)
					tx.DeleteLate(fmt.Sprint("x/late/", i))
				}
				tx.Put("x/main/1", nil)
				tx.Put("x/main/2", nil)
				tx.Charge(1, 0)
				return nil
			})
			testkit.Must(t, l.Change(func(tx *ledger.Tx) error { tx.Put("x/next", nil); return nil }))
			early, main := count(t, l, "x/early/"), count(t, l, "x/main/")
			if isWhole := early == 300 && main == 2; !isWhole && (main > 0 || err == nil) || l.Usage().Items != int64(main/2) {
				t.Errorf("commit %d failing: %d early keys, %d others, %+v, %v", failing, early, main, l.Usage(), err)
			}
		}
	}
}

// A hookedStore calls a function after each commit.
type hookedStore struct {
	store.Store
	after func()
}

func (s hookedStore) Commit(ctx context.Context, txn store.Txn) (int64, error) {
	defer s.after()
	return s.Store.Commit(ctx, txn)
}

func TestAnotherServerDoesNotBreakIntoAWideChange(t *testing.T) {
	world := ledgertest.NewWorld(t, "x", true)
	other, outcome := world.Open(), make(chan error)
	world.Store = hookedStore{world.Store, sync.OnceFunc(func() {
		go func() { outcome <- other.Change(func(tx *ledger.Tx) error { tx.Put("x/other", nil); return nil }) }()
		time.Sleep(50 * time.Millisecond)
	})}
	wide, runs := world.Open(), 0
	testkit.Must(t, wide.Change(func(tx *ledger.Tx) error {
		runs++
		for i := range 500 {
			tx.PutEarly(fmt.Sprint("x/early/", runs, "/", i), nil)
		}
		return nil
	}))
	testkit.Must(t, <-outcome)
	if got := count(t, wide, "x/early/"); got != 500 {
		t.Errorf("%d keys were left over", got-500)
	}
}

func TestPanicFailsOnlyItsOwnChange(t *testing.T) {
	l := ledgertest.NewWorld(t, "x", false).Open()
	err := l.Change(func(tx *ledger.Tx) error {
		tx.Put("x/k/1", nil)
		panic("a bug")
	})
	testkit.Must(t, l.Change(func(tx *ledger.Tx) error { tx.Put("x/k/2", nil); return nil }))
	if _, isPanic := errors.AsType[command.Panic](err); !isPanic || count(t, l, "x/k/") != 1 {
		t.Errorf("got %v, and %d keys", err, count(t, l, "x/k/"))
	}
}
