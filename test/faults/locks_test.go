//go:build unix

package faults

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// locks has two kinds. Those that never expire are checked by their histories. One with
// a short TTL guards a resource, which holders use after pauses that may outlast it.
type locks struct {
	history[lockRequest]

	mu                sync.Mutex
	grants            []grant
	fence             int64
	writes, fencedOut int
}

// A grant is a token that was given, which is sure to be held until a moment.
type grant struct {
	exchange
	heldUntil int64
}

const shortTTL = 100 * time.Millisecond

func newLocks() *locks { return &locks{} }

func (w *locks) step(c *client) bool {
	if c.random.IntN(10) == 0 {
		return w.useResource(c)
	}
	key, unique := w.pick()
	name, owner := fmt.Sprint("lock", key), fmt.Sprint(unique)
	do := func(request lockRequest, args ...string) (e exchange) {
		for range 3 { // As clients do, it sends the same again after a lost reply.
			e = c.do(append([]string{request.name, name}, args...)...)
			w.add(c, key, request, e)
			if e.outcome != unknown {
				break
			}
		}
		return e
	}
	e := do(lockRequest{name: "LOCK.ACQUIRE", owner: owner}, owner, "100000000")
	if e.Kind == ':' {
		do(lockRequest{name: "LOCK.RELEASE", token: number(e.Text)}, e.Text)
		do(lockRequest{name: "LOCK.RENEW", token: number(e.Text)}, e.Text, "100000000")
	}
	return e.outcome == answered
}

func (w *locks) useResource(c *client) bool {
	e := c.do("LOCK.ACQUIRE", "guard", fmt.Sprint(c.random.Uint64()), fmt.Sprint(shortTTL.Milliseconds()), "WAIT", "50")
	if e.Kind != ':' {
		return e.outcome == answered
	}
	if c.random.IntN(20) == 0 {
		time.Sleep(6 * shortTTL)
	}
	token := number(e.Text)
	w.mu.Lock()
	if token > w.fence {
		w.fence, w.writes = token, w.writes+1
	} else {
		w.fencedOut++
	}
	w.grants = append(w.grants, grant{e, min(now(), e.called+int64(shortTTL))})
	w.mu.Unlock()
	c.do("LOCK.RELEASE", "guard", e.Text)
	return true
}

func (w *locks) check(t *testing.T, _ *world) string {
	// The resource accepts a stale holder only if tokens repeat or fall, and two holders overlap only if
	// one is freed early.
	var tokens []exchange
	for _, g := range w.grants {
		tokens = append(tokens, g.exchange)
	}
	checkOrder(t, "LOCK.ACQUIRE", tokens)
	heldUntil, early := map[string]int64{}, 0
	for _, g := range w.grants {
		heldUntil[g.Text] = g.heldUntil
	}
	for i := 1; i < len(tokens); i++ {
		if tokens[i].done < heldUntil[tokens[i-1].Text] {
			early++
		}
	}
	counts := fmt.Sprintf("%d fenced writes, %d stale holders turned away, %d tokens repeated, %d locks freed early",
		w.writes, w.fencedOut, len(tokens)-len(heldUntil), early)
	if w.writes == 0 || len(heldUntil) != len(tokens) || early > 0 {
		t.Error(counts)
	}
	return w.history.check(t, "locks", lockModel) + "; " + counts
}

type lockRequest struct {
	name, owner string
	token       int64
}

// A lockState's token is 0 while the holder's is not known, since its reply was lost.
type lockState struct {
	owner          string
	token, highest int64
}

var lockModel = porcupine.Model{
	Init: func() any { return lockState{} },
	Step: func(state, input, output any) (bool, any) {
		s, request, e := state.(lockState), input.(lockRequest), output.(exchange)
		if request.name == "LOCK.ACQUIRE" {
			return s.acquire(request.owner, e)
		}
		held := s.token == request.token
		if held && request.name == "LOCK.RELEASE" {
			s.owner, s.token = "", 0
		}
		return e.outcome == unknown || held == (e.Text == "1" || e.Text == "OK"), s
	},
}

func (s lockState) acquire(owner string, e exchange) (bool, lockState) {
	switch {
	case s.owner != "" && s.owner != owner:
		return e.outcome == unknown || e.String() == null, s
	case e.outcome == unknown:
		s.owner = owner
		return true, s
	case e.Kind != ':':
		return false, s
	}
	token := number(e.Text)
	return token == s.token || s.token == 0 && token > s.highest, lockState{owner, token, token}
}
