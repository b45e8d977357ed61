package enginetest

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
)

const workers, rounds = 4, 15

// Number reads a key's value in decimal. An absent key has 0.
func Number(tx *engine.Tx, key string) int {
	n, _ := strconv.Atoi(string(tx.Get(key).Value))
	return n
}

// Add changes a Number, and returns the new one.
func Add(tx *engine.Tx, key string, amount int) int {
	n := Number(tx, key) + amount
	tx.Put(key, []byte(strconv.Itoa(n)))
	return n
}

// inParallel has some workers on each engine repeat their work.
// Work that surely did nothing, as may happen on a slow machine, is tried again.
func inParallel(t testing.TB, engines []engine.Engine, work func(engine.Engine) error) {
	var group sync.WaitGroup
	for _, e := range slices.Repeat(engines, workers) {
		group.Go(func() {
			for done, tries := 0, 0; done < rounds; tries++ {
				switch err := work(e); {
				case err == nil:
					done++
				case command.CodeOf(err) != command.TryAgain || tries > 2*rounds:
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
}

// Transfers moves units between two keys, through engines that share them.
// A lost update, or a torn or stale read, would show.
func Transfers(t testing.TB, engines ...engine.Engine) {
	inParallel(t, engines, func(e engine.Engine) error {
		var moved int
		err := e.Update(t.Context(), func(tx *engine.Tx) error {
			Add(tx, "from", -1)
			moved = Add(tx, "to", 1)
			return nil
		})
		if err != nil {
			return err
		}
		return engines[0].View(t.Context(), func(tx *engine.Tx) error {
			from := Number(tx, "from")
			if tx.IsPrefetch() { // So that the two are fetched apart.
				return nil
			}
			if to := Number(tx, "to"); from+to != 0 || to < moved {
				return fmt.Errorf("read %d and %d after transfer %d", from, to, moved)
			}
			return nil
		})
	})
	total := len(engines) * workers * rounds
	Subject{engines[0], t}.Holds(fmt.Sprintf("from=%d to=%d", -total, total), "from", "to")
}

// Appends names each new key of a collection after the number of keys,
// so two updates that overlapped would write the same one.
func Appends(t testing.TB, engines ...engine.Engine) {
	const prefix = Collection + "/k/"
	inParallel(t, engines, func(e engine.Engine) error {
		return e.Update(t.Context(), func(tx *engine.Tx) error {
			tx.Put(fmt.Sprint(prefix, len(tx.Scan(engine.Prefix(prefix), math.MaxInt))), nil)
			return nil
		})
	})
	testkit.Equal(t, len(Subject{engines[0], t}.All(engine.Prefix(prefix))), len(engines)*workers*rounds)
}

// updatesInOrder keeps a count in memory beside the stored one, as a cache would.
func updatesInOrder(s Subject) {
	var mu sync.Mutex
	var ran, ended int
	inParallel(s.T, []engine.Engine{s.Engine}, func(e engine.Engine) error {
		return e.Update(s.T.Context(), func(tx *engine.Tx) error {
			stored := Add(tx, "count", 1)
			mu.Lock()
			defer mu.Unlock()
			ran++
			mine := ran
			tx.OnEnd(func(outcome engine.Outcome) {
				mu.Lock()
				defer mu.Unlock()
				if outcome == engine.Aborted {
					ran = mine - 1
					return
				}
				ended++
				if ended != mine || stored != mine {
					s.T.Errorf("update %d stored %d, and was number %d to end", mine, stored, ended)
				}
			})
			return nil
		})
	})
	testkit.Equal(s.T, ended, workers*rounds)
}

func exclusiveBesideViews(s Subject) {
	s.Put("a", "old")
	inside, leave := make(chan struct{}), make(chan struct{})
	exclusive := testkit.Background(func() error {
		return s.Update(s.T.Context(), func(tx *engine.Tx) error {
			tx.Put("a", []byte("new"))
			if tx.Exclusive() == nil {
				close(inside)
				<-leave
			}
			return nil
		})
	})
	<-inside
	s.Holds("a=old", "a")
	_, err := s.Try(engine.ReadWrite, Puts("a", "tried"))
	testkit.Is(s.T, err, engine.ErrWouldBlock)
	close(leave)
	testkit.Must(s.T, <-exclusive)
	s.Holds("a=new", "a")
}

func exclusiveFollows(s Subject) {
	var mu sync.Mutex
	unended := 0
	count := func(change int) int {
		mu.Lock()
		defer mu.Unlock()
		unended += change
		return unended
	}
	inParallel(s.T, []engine.Engine{s.Engine}, func(e engine.Engine) error {
		return e.Update(s.T.Context(), func(tx *engine.Tx) error {
			if Add(tx, "count", 1)%3 == 0 && tx.Exclusive() == nil && count(0) != 0 {
				return fmt.Errorf("an exclusive update ran before %d others had ended", count(0))
			}
			count(1)
			tx.OnEnd(func(engine.Outcome) { count(-1) })
			return nil
		})
	})
	s.Holds(fmt.Sprint("count=", workers*rounds), "count")
}
