//go:build unix

package faults

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"testing"
)

// workers has more owners than workers, and holders that come back late.
type workers struct {
	mu    sync.Mutex
	spans []span
}

// A span is the times that a holder may have used.
type span struct{ worker, from, until int64 }

func spanOf(e exchange) span {
	return span{number(e.Field("worker").Text), number(e.Field("from_ms").Text), number(e.Field("until_ms").Text)}
}

func (w *workers) step(c *client) bool {
	e := c.do("WORKER.LEASE", "pool", fmt.Sprint("owner", c.random.IntN(24)), "20", "MAX", "15")
	if e.outcome != answered {
		return false
	}
	held, token := spanOf(e), e.Field("token").Text
	for range c.random.IntN(3) {
		if renewed := c.do("WORKER.RENEW", "pool", token, "40"); renewed.outcome == answered && renewed.Kind != '-' {
			held.until = max(held.until, spanOf(renewed).until)
		}
	}
	if c.random.IntN(10) > 0 { // Once this is sent, the holder keeps to it, whatever the reply.
		held.until = held.from + 1
		c.do("WORKER.RELEASE", "pool", token, "UNTIL", fmt.Sprint(held.until))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.spans = append(w.spans, held)
	return true
}

func (w *workers) check(t *testing.T, _ *world) string {
	slices.SortFunc(w.spans, func(a, b span) int {
		return cmp.Or(cmp.Compare(a.worker, b.worker), cmp.Compare(a.from, b.from))
	})
	overlaps := 0
	for i := 1; i < len(w.spans); i++ {
		before, s := w.spans[i-1], w.spans[i]
		if s.worker == before.worker && s.from < before.until {
			overlaps++
		}
	}
	counts := fmt.Sprintf("%d spans of workers, %d overlaps", len(w.spans), overlaps)
	if overlaps > 0 || len(w.spans) == 0 {
		t.Error(counts)
	}
	return counts
}
