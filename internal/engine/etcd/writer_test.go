package etcd

import (
	"fmt"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

func TestUpdateThatReadsTooMuchFailsNoOther(t *testing.T) {
	e := open(t, nil, testetcd.Start(t).Address)
	prefetch := func(count int) engine.Func {
		return func(tx *engine.Tx) error {
			for i := range count {
				tx.Prefetch(fmt.Sprint(i))
			}
			return nil
		}
	}
	for i := range maxOperations + 1 {
		_, err := e.send(t.Context(), nil, []engine.Entry{{Key: fmt.Sprint(i), Value: []byte("1")}})
		testkit.Must(t, err)
	}
	e.mostBytes = 10
	newRequest := func(fn engine.Func) *request {
		giveUp := time.Now().Add(testkit.Patience)
		return &request{ctx: t.Context(), fn: fn, mode: engine.ReadWrite, giveUp: giveUp, outcome: make(chan error, 1)}
	}
	modest, greedy := newRequest(prefetch(1)), newRequest(prefetch(maxOperations+1))
	for queue := []*request{modest, greedy}; len(queue) > 0; {
		queue = e.commitSome(queue)
	}
	testkit.Must(t, <-modest.outcome)
	testkit.Is(t, <-greedy.outcome, engine.ErrReadTooLarge)
}

func TestEntryHasItsKeyEvenInAPrefetch(t *testing.T) {
	testkit.Must(t, open(t, nil, testetcd.Start(t).Address).View(t.Context(), func(tx *engine.Tx) error {
		testkit.Equal(t, tx.Get("k").Key, "k")
		return nil
	}))
}
