//go:build unix

package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// A ledger holds values that must all differ, and increase on each connection.
type ledger struct {
	name      string
	unordered bool // the values need only differ
	mu        sync.Mutex
	values    []int64
	last      map[[2]int]int64
}

func newLedger(name string) *ledger { return &ledger{name: name, last: map[[2]int]int64{}} }

func number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		panic(err)
	}
	return n
}

func (l *ledger) add(c *client, value int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	connection := [2]int{c.id, c.connection}
	if !l.unordered && value <= l.last[connection] {
		c.t.Errorf("%s: client %d got %d after %d", l.name, c.id, value, l.last[connection])
	}
	l.values, l.last[connection] = append(l.values, value), value
}

func (l *ledger) check(t *testing.T) string {
	count := len(l.values)
	slices.Sort(l.values)
	l.values = slices.Compact(l.values)
	if len(l.values) != count || count == 0 {
		t.Errorf("%s: %d duplicates among %d", l.name, count-len(l.values), count)
	}
	return fmt.Sprintf("%d %s with %d duplicates", count, l.name, count-len(l.values))
}

type ids struct{ *ledger }

func newIDs() ids { return ids{newLedger("IDs")} }

func (w ids) step(c *client) bool {
	replies := c.pipeline([]string{"NEXTID"}, []string{"NEXTIDS", "100"})
	if replies[0].outcome == answered && replies[1].outcome != unknown {
		w.add(c, number(replies[0].Text))
	}
	for _, id := range replies[1].Items {
		w.add(c, number(id.Text))
	}
	return replies[1].outcome == answered
}

func (w ids) check(t *testing.T, _ *world) string { return w.ledger.check(t) }

// sequences has one whose ranges follow the rate, one with small ranges, and one in a single order.
type sequences struct {
	ledgers map[string]*ledger
	mu      sync.Mutex
	ordered []exchange
}

func newSequences(w *world) *sequences {
	testkit.Dial(w.t, w.servers[0].address).Script(`
		SEQ.CREATE free            -> +OK
		SEQ.CREATE small CACHE 10  -> +OK
		SEQ.CREATE ordered CACHE 1 -> +OK`)
	s := &sequences{ledgers: map[string]*ledger{}}
	for _, name := range []string{"free", "small", "ordered"} {
		s.ledgers[name] = newLedger("values of " + name)
	}
	return s
}

func (w *sequences) step(c *client) (served bool) {
	name := []string{"free", "free", "free", "free", "small", "ordered"}[c.random.IntN(6)]
	if c.random.IntN(500) == 0 { // A change to the key must cost at most a gap.
		c.do([][]string{{"EXPIRE", name, "100000"}, {"PERSIST", name}}[c.random.IntN(2)]...)
	}
	amount, depth := 1+c.random.Int64N(3), 1
	if name == "free" {
		depth = 40
	}
	for _, reply := range c.pipeline(slices.Repeat([][]string{{"INCRBY", name, fmt.Sprint(amount)}}, depth)...) {
		served = reply.outcome == answered
		if !served {
			continue
		}
		for before := amount - 1; before >= 0; before-- {
			w.ledgers[name].add(c, number(reply.Text)-before)
		}
		if name == "ordered" {
			w.mu.Lock()
			w.ordered = append(w.ordered, reply)
			w.mu.Unlock()
		}
	}
	return served
}

func (w *sequences) check(t *testing.T, _ *world) string {
	checkOrder(t, "CACHE 1", w.ordered)
	free, small, ordered := w.ledgers["free"], w.ledgers["small"], w.ledgers["ordered"]
	return fmt.Sprint(free.check(t), "; ", small.check(t), "; ", ordered.check(t))
}

// checkOrder fails if a number was asked for after a higher one had been given.
func checkOrder(t *testing.T, what string, numbers []exchange) {
	slices.SortFunc(numbers, func(a, b exchange) int { return cmp.Compare(number(a.Text), number(b.Text)) })
	var latest exchange
	for _, e := range numbers {
		if e.done < latest.called {
			t.Errorf("%s gave %s after %s", what, latest.Text, e.Text)
		}
		if e.called > latest.called {
			latest = e
		}
	}
}
