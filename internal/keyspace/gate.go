package keyspace

import (
	"sync"
	"sync/atomic"
)

// A Gate gives a transaction an Object to itself, at no cost to others while
// there is none. Quick commands pass it directly; others queue with [Tx.Then].
type Gate struct {
	// The mutex serialises changes to the Object. Hold it only briefly, as event loops wait on it.
	sync.Mutex
	// state counts transactions: in its low half those that hold or await the gate, and in its high half all so far.
	state atomic.Uint64
	last  *ticket // guarded by Keyspace.ticketsMu
}

// A Pass is the state of an open Gate.
type Pass uint64

// Open reports whether no transaction wants the Object. A change asks while it
// holds the mutex. A read takes no lock, and asks StillOpen afterwards.
func (g *Gate) Open() (Pass, bool) {
	state := g.state.Load()
	return Pass(state), uint32(state) == 0
}

// StillOpen reports whether no transaction has come since Open.
func (g *Gate) StillOpen(pass Pass) bool { return g.state.Load() == uint64(pass) }

// A ticket is a place in the queues of some gates.
type ticket struct {
	order     *sync.Mutex
	gates     []*Gate
	ahead     []chan struct{}
	exclusive bool // it also closes the gates to quick commands
	done      chan struct{}
}

// takeTicket queues for all the gates that a Tx's later steps need. It does not wait.
func (k *Keyspace) takeTicket(steps []laterStep, exclusive bool) *ticket {
	if len(steps) == 0 {
		return nil
	}
	t := &ticket{order: &k.ticketsMu, exclusive: exclusive, done: make(chan struct{})}
	k.ticketsMu.Lock()
	defer k.ticketsMu.Unlock()
	for _, step := range steps {
		for _, gate := range step.gates {
			if gate.last == t {
				continue
			}
			if gate.last != nil {
				t.ahead = append(t.ahead, gate.last.done)
			}
			if gate.last, t.gates = t, append(t.gates, gate); exclusive {
				gate.state.Add(1<<32 + 1)
			}
		}
	}
	return t
}

// hold waits for the ticket's turn, runs use, and gives the gates up.
func (t *ticket) hold(use func()) {
	if t == nil {
		return
	}
	defer t.release()
	t.await()
	use()
}

func (t *ticket) await() {
	for _, done := range t.ahead {
		<-done
	}
	for _, gate := range t.gates {
		gate.waitForQuickChange()
	}
}

func (g *Gate) waitForQuickChange() {
	g.Lock()
	defer g.Unlock()
}

func (t *ticket) release() {
	t.order.Lock()
	defer t.order.Unlock()
	for _, gate := range t.gates {
		if t.exclusive {
			gate.state.Add(^uint64(0))
		}
		if gate.last == t {
			gate.last = nil
		}
	}
	close(t.done)
}
