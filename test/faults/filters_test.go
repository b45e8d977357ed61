//go:build unix

package faults

import (
	"fmt"
	"sync"
	"testing"
	"time"
)

// filters adds items through any server, and looks for them through any.
// Some owners lose their folders, so an error is allowed.
type filters struct {
	mu               sync.Mutex
	added            [][2]string
	found, forgotten int
}

func newFilters() *filters { return &filters{} }

func (w *filters) step(c *client) bool {
	name, item := fmt.Sprint("filter", time.Since(began)/time.Second), fmt.Sprint(c.random.Uint64())
	if c.random.IntN(20) == 0 { // This has the owner invalidate the filter.
		c.do("EXPIRE", name, fmt.Sprint(100_000+c.random.IntN(1000)))
	}
	if c.do("BF.ADD", name, item).outcome != answered {
		return false
	}
	w.mu.Lock()
	w.added = append(w.added, [2]string{name, item})
	earlier := w.added[len(w.added)-1-c.random.IntN(min(len(w.added), 3000))]
	w.mu.Unlock()

	e := c.do("BF.EXISTS", earlier[0], earlier[1])
	w.mu.Lock()
	defer w.mu.Unlock()
	if e.outcome == answered && e.Text == "1" {
		w.found++
	} else if e.outcome == answered {
		w.forgotten++
	}
	return true
}

func (w *filters) check(t *testing.T, _ *world) string {
	counts := fmt.Sprintf("%d items added to filters, %d found again, %d false noes",
		len(w.added), w.found, w.forgotten)
	if w.forgotten > 0 || w.found == 0 {
		t.Error(counts)
	}
	return counts
}
