//go:build unix

package faults

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// travellerStart tells the values of the renamed sequence from those of a stray one, which an INCR of
// the name that it has left makes.
const travellerStart = 1_000_000_000_000

var travellerNames = [2]string{"traveller-a", "traveller-b"}

// renamedSequence takes values from a sequence that moves between two names. A move onto a stray
// sequence raises that one, and a stray's move onto it is refused, so no value of its own may return.
type renamedSequence struct {
	*ledger
	// likelyAt is only a guess, which keeps strays rare enough that most moves are to an absent key.
	likelyAt, moves atomic.Int64
}

func newRenamedSequence(w *world) *renamedSequence {
	create := fmt.Sprint("SEQ.CREATE ", travellerNames[0], " START ", travellerStart, " -> +OK")
	testkit.Dial(w.t, w.servers[0].address).Script(create)
	values := newLedger("values of a renamed sequence")
	values.unordered = len(w.servers) > 1 // Another server may still serve its range under the old name.
	return &renamedSequence{ledger: values}
}

func (w *renamedSequence) step(c *client) (served bool) {
	at := w.likelyAt.Load()
	if c.random.IntN(20) == 0 {
		e := c.doAllowing([]string{noSuchKey, wouldFall}, "RENAME", travellerNames[at], travellerNames[1-at])
		if e.outcome == answered { // Whether it has moved or was not there, it now has the other name.
			w.likelyAt.Store(1 - at)
		}
		if e.outcome == answered && e.Kind == '+' {
			w.moves.Add(1)
		}
		return e.outcome == answered
	}
	for _, e := range c.pipeline(slices.Repeat([][]string{{"INCR", travellerNames[at]}}, 5)...) {
		served = e.outcome == answered
		if served && number(e.Text) >= travellerStart {
			w.add(c, number(e.Text))
		} else if served {
			w.likelyAt.Store(1 - at)
		}
	}
	return served
}

func (w *renamedSequence) check(t *testing.T, world *world) string {
	if w.moves.Load() == 0 {
		t.Error("the sequence was never renamed")
	}
	// Had it been lost, the clients would have gone on with strays, and seen no duplicate.
	marks := testkit.Dial(t, world.servers[0].address).Do("MGET", travellerNames[0], travellerNames[1])
	counts := w.ledger.check(t)
	holdsHighest := func(v testkit.Value) bool { return number(v.Text) >= slices.Max(w.values) }
	if len(w.values) > 0 && !slices.ContainsFunc(marks.Items, holdsHighest) {
		t.Errorf("the renamed sequence gave %d, and its names now hold %v", slices.Max(w.values), marks)
	}
	return fmt.Sprintf("%s, over %d renames", counts, w.moves.Load())
}
