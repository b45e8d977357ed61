package etcd

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

// appendTo adds a letter to a key of the collection, which so shows the order of the updates.
func appendTo(letter string) engine.Func {
	return func(tx *engine.Tx) error {
		tx.Put("c/order", []byte(string(tx.Get("c/order").Value)+letter))
		return nil
	}
}

// startAndWait starts an update, and returns once that has read the collection three times, which
// only a wait for the turn explains, or else has ended.
func startAndWait(t *testing.T, address string, fn engine.Func) <-chan error {
	reads, waits := 0, make(chan struct{})
	goOn := sync.OnceFunc(func() { close(waits) })
	e := open(t, func() ([]clientv3.Cmp, error) {
		reads++
		if reads == 3 {
			goOn()
		}
		return nil, nil
	}, address)
	outcome := testkit.Background(func() error {
		defer goOn()
		return e.Update(t.Context(), fn)
	})
	<-waits
	return outcome
}

// The busy server has an update ready before each of the other's commits.
func TestBusyServerCannotStarveAnother(t *testing.T) {
	etcd := testetcd.Start(t)
	s := newServer(t, etcd)
	var busy []<-chan error
	s.onCommits(func(number int, send func() error) error {
		if number%2 == 1 && number < 9 { // The others claim the turn.
			busy = append(busy, startAndWait(t, etcd.Address, appendTo("b")))
		}
		return send()
	})
	s.Refuses(nil, appendTo("a"))
	for _, outcome := range busy {
		testkit.Must(t, <-outcome)
	}
	s.Holds("c/order=bab", "c/order", turnKey)
}

func TestAnotherServerDoesNotBreakIntoAWideChange(t *testing.T) {
	etcd := testetcd.Start(t)
	s := newServer(t, etcd)
	var other <-chan error
	s.beforeCommit(2, func() { other = startAndWait(t, etcd.Address, appendTo("b")) })
	s.Refuses(nil, func(tx *engine.Tx) error { return errors.Join(appendTo("a")(tx), wideChange(tx)) })
	testkit.Must(t, <-other)
	s.Holds("c/order=ab", "c/order", turnKey)
}

func TestTurnsOfADeadServerLapse(t *testing.T) {
	s := newServer(t, testetcd.Start(t))
	turns := []engine.Entry{{Key: turnKey, Value: []byte("dead")}, {Key: engine.TurnKey("d"), Value: []byte("dead")}}
	for _, turn := range turns {
		_, err := s.engine.send(t.Context(), nil, []engine.Entry{turn})
		testkit.Must(t, err)
	}
	s.Do(func(tx *engine.Tx) {
		for i := 0; i < 5 && !tx.IsPrefetch(); i++ { // Each trip must not wait anew.
			tx.Prefetch(fmt.Sprint("c/", i), fmt.Sprint("d/", i))
			tx.Get("c/0")
			tx.Get("d/0")
		}
	})
	s.Holds("", turns[0].Key, turns[1].Key)
}

// releasedCommit makes one commit of a collection as the first release does:
// it compares and rewrites the head, and ends any turn.
func releasedCommit(s *server, seen engine.Entry, newHead string, writes ...engine.Entry) error {
	writes = append(writes, engine.Entry{Key: head, Value: []byte(newHead)}, engine.Entry{Key: turnKey, Deleted: true})
	_, err := s.engine.send(s.T.Context(), []clientv3.Cmp{AtRevision(head, seen.Revision)}, writes)
	return err
}

func TestCollectionIsSharedWithTheFirstRelease(t *testing.T) {
	etcd := testetcd.Start(t)
	s, old := newServer(t, etcd), newServer(t, etcd)
	const oldHead = `{"time_ms":1,"items":0,"bytes":0}`

	s.beforeCommit(1, func() {
		testkit.Must(t, releasedCommit(old, old.Get(head), oldHead, engine.Entry{Key: "c/order", Value: []byte("o")}))
	})
	s.Refuses(nil, appendTo("n"))
	s.Holds("c/order=on "+head+"="+oldHead, "c/order", head, turnKey)

	// It trusts all that it has read for as long as the head is unchanged, so each commit must rewrite that.
	s.onCommits(func(_ int, send func() error) error {
		seen := old.Get(head)
		err := send()
		testkit.Is(t, releasedCommit(old, seen, oldHead), ErrConflict)
		return err
	})
	s.Refuses(nil, wideChange)
	s.Refuses(nil, enginetest.Puts("c/unread", ""))

	// It waits for a turn only so long, and may then come between the commits of a change.
	s.beforeCommit(2, func() {
		order := engine.Entry{Key: "c/order", Value: []byte("again ")}
		testkit.Must(t, releasedCommit(old, old.Get(head), oldHead, order))
	})
	s.Refuses(nil, func(tx *engine.Tx) error { return errors.Join(appendTo("n")(tx), wideChange(tx)) })
	s.Holds("c/order=again n", "c/order", turnKey)
}
