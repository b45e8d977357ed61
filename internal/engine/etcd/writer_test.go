package etcd

import (
	"fmt"
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/batching"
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
	newRequest := func(fn engine.Func) *batching.Request {
		return batching.NewRequest(t.Context(), engine.ReadWrite, fn, testkit.Patience, unavailable)
	}
	modest, greedy := newRequest(prefetch(1)), newRequest(prefetch(maxOperations+1))
	for queue := []*batching.Request{modest, greedy}; len(queue) > 0; {
		queue = e.commitSome(queue)
	}
	testkit.Must(t, modest.Wait())
	testkit.Is(t, greedy.Wait(), engine.ErrReadTooLarge)
}

func TestEntryHasItsKeyEvenInAPrefetch(t *testing.T) {
	testkit.Must(t, open(t, nil, testetcd.Start(t).Address).View(t.Context(), func(tx *engine.Tx) error {
		testkit.Equal(t, tx.Get("k").Key, "k")
		return nil
	}))
}
