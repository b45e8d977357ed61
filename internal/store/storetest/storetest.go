// Package storetest is the one suite that every store must pass.
package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/testkit"
)

// Run tests the stores that open returns, each of which must be empty.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	for name, test := range map[string]func(subject){
		"put, get and delete":       putGetDelete,
		"compares guard a commit":   comparesGuard,
		"scan":                      scan,
		"snapshot":                  snapshot,
		"watch":                     watch,
		"limits":                    limits,
		"concurrent read and write": concurrentTransfers,
	} {
		t.Run(name, func(t *testing.T) { test(subject{open(t), t}) })
	}
}

type subject struct {
	store.Store
	t *testing.T
}

// Puts makes a Txn from keys and values in turn.
func Puts(keysAndValues ...string) (txn store.Txn) {
	for pair := range slices.Chunk(keysAndValues, 2) {
		txn.Puts = append(txn.Puts, store.Put{Key: pair[0], Value: []byte(pair[1])})
	}
	return txn
}

func (s subject) commit(txn store.Txn) int64 {
	s.t.Helper()
	revision, err := s.Commit(s.t.Context(), txn)
	testkit.Must(s.t, err)
	return revision
}

func (s subject) refuses(txn store.Txn, want error) {
	s.t.Helper()
	if _, err := s.Commit(s.t.Context(), txn); !errors.Is(err, want) {
		s.t.Fatalf("got %v; want %v", err, want)
	}
}

func (s subject) holds(key, value string, revision int64) {
	s.t.Helper()
	entry, err := store.GetOne(s.t.Context(), s, key)
	if err != nil || entry.Key != key || string(entry.Value) != value || entry.Revision != revision {
		s.t.Fatalf("%q: got %+v, %v; want %q at revision %d", key, entry, err, value, revision)
	}
}

func putGetDelete(s subject) {
	s.holds("a", "", 0)
	first := s.commit(Puts("a", "1", "b\x00\xff", ""))
	second := s.commit(Puts("a", "2"))
	s.holds("a", "2", second)
	s.holds("b\x00\xff", "", first)
	third := s.commit(store.Txn{Deletes: []string{"a"}})
	s.holds("a", "", 0)
	if first <= 0 || second <= first || third <= second {
		s.t.Fatalf("the revisions are %d, %d, %d", first, second, third)
	}
}

func comparesGuard(s subject) {
	create := Puts("a", "1", "b", "1")
	create.Compares = []store.Compare{{Key: "a"}}
	created := s.commit(create)
	s.refuses(create, store.ErrConflict)

	change := Puts("b", "2")
	change.Compares = []store.Compare{{Key: "b", Revision: created}, {Key: "a", Revision: created + 1}}
	s.refuses(change, store.ErrConflict)
	s.holds("b", "1", created)
	change.Compares[1].Revision = created
	s.holds("b", "2", s.commit(change))
}

func scan(s subject) {
	s.commit(Puts("j", "", "k/3", "c", "k/1", "a", "k/2", "b", "k0", ""))
	var pages []string
	for span := store.Prefix("k/"); ; {
		entries, err := s.Scan(s.t.Context(), span, 2)
		testkit.Must(s.t, err)
		if len(entries) == 0 {
			break
		}
		var page []string
		for _, entry := range entries {
			page = append(page, entry.Key+"="+string(entry.Value))
			span = span.After(entry.Key)
		}
		pages = append(pages, strings.Join(page, " "))
	}
	if want := []string{"k/1=a k/2=b", "k/3=c"}; !slices.Equal(pages, want) {
		s.t.Fatalf("got %q; want %q", pages, want)
	}
}

func watch(s subject) {
	ofOne, ofRange := make(chan string, 10), make(chan string, 10)
	defer s.Watch(store.Only("k/1"), func(key string) { ofOne <- key })()
	defer s.Watch(store.Prefix("k/"), func(key string) { ofRange <- key })()
	heard := []string{<-ofOne, <-ofRange}
	s.commit(Puts("j", "", "k/10", ""))
	s.commit(Puts("k/1", ""))
	s.commit(store.Txn{Deletes: []string{"k/1"}})
	heard = append(heard, <-ofOne, <-ofOne, <-ofRange, <-ofRange)
	if want := []string{"", "", "k/1", "k/1", "k/10", "k/1"}; !slices.Equal(heard, want) {
		s.t.Fatalf("heard %q; want %q", heard, want)
	}
}

func limits(s subject) {
	var txn store.Txn
	for i := range store.MaxOperations {
		txn.Puts = append(txn.Puts, store.Put{Key: fmt.Sprintf("%03d", i), Value: make([]byte, store.MaxBytes/store.MaxOperations-3)})
	}
	s.commit(txn)
	s.refuses(store.Txn{Puts: txn.Puts, Deletes: []string{"one more"}}, store.ErrTooLarge)
	s.refuses(store.Txn{Puts: []store.Put{{Key: "k", Value: make([]byte, store.MaxBytes)}}}, store.ErrTooLarge)
	if _, err := s.Commit(s.t.Context(), Puts("k", "1", "k", "2")); err == nil {
		s.t.Fatal("a commit changed one key twice")
	}
	s.commit(store.Txn{Puts: []store.Put{{Key: "large", Value: make([]byte, 1<<20)}}})
	request := append(slices.Repeat([]string{"absent"}, store.MaxOperations-1), "large") // so that each answer is small
	if _, err := s.Get(s.t.Context(), slices.Repeat(request, store.MaxReadBytes>>20)...); !errors.Is(err, store.ErrReadTooLarge) {
		s.t.Fatalf("a read over the limit gave %v", err)
	}
}

// concurrentTransfers moves units between two keys. A lost update or a torn read would show in their sum.
func concurrentTransfers(s subject) {
	const workers, each = 8, 25
	s.commit(Puts("from", "0", "to", "0"))
	// The two are further apart than one request to etcd reaches.
	keys := slices.Concat([]string{"from"}, slices.Repeat([]string{"absent"}, store.MaxOperations), []string{"to"})
	transfer := func() error {
		entries, err := s.Get(s.t.Context(), keys...)
		if err != nil {
			return err
		}
		from, _ := strconv.Atoi(string(entries[0].Value))
		last := entries[len(keys)-1]
		to, _ := strconv.Atoi(string(last.Value))
		if from+to != 0 {
			return fmt.Errorf("read %d and %d", from, to)
		}
		txn := Puts("from", strconv.Itoa(from-1), "to", strconv.Itoa(to+1))
		txn.Compares = []store.Compare{{Key: "to", Revision: last.Revision}}
		_, err = s.Commit(s.t.Context(), txn)
		return err
	}
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for done := 0; done < each; {
				if err := transfer(); err == nil {
					done++
				} else if !errors.Is(err, store.ErrConflict) {
					s.t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	if entry, err := store.GetOne(s.t.Context(), s, "to"); err != nil || string(entry.Value) != strconv.Itoa(workers*each) {
		s.t.Fatalf("%d transfers left %s, %v", workers*each, entry.Value, err)
	}
}

func snapshot(s subject) {
	var want []string
	for i := range 300 {
		key := fmt.Sprintf("k%03d", i)
		s.commit(Puts(key, "old"))
		want = append(want, key+"old")
	}
	taken, err := s.Snapshot(s.t.Context())
	testkit.Must(s.t, err)
	defer taken.Close()
	s.commit(store.Txn{Puts: Puts("k200", "new", "z", "new").Puts, Deletes: []string{"k299"}})
	var got []string
	for entry, err := range taken.All {
		testkit.Must(s.t, err)
		got = append(got, entry.Key+string(entry.Value))
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("got %q", got)
	}
}
