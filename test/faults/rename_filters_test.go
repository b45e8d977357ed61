//go:build unix

package faults

import (
	"fmt"
	"sync"
	"testing"
	"time"
)

// stages is how many names a filter has in its life.
const stages = 4

// A stagedItem was added while its filter had the name of a stage.
type stagedItem struct {
	filter, stage int
	item          string
}

func stageName(filter, stage int) string { return fmt.Sprint("staged", filter, "-", stage) }

// renamedFilters makes a filter each second, and renames it while it is being filled. It is made once and only
// moves forwards, so a client that tries its names in order cannot miss it, even if a rename's outcome is unknown.
type renamedFilters struct {
	mu                      sync.Mutex
	made                    map[int]bool
	added                   []stagedItem
	found, moved, forgotten int
}

func newRenamedFilters() *renamedFilters { return &renamedFilters{made: map[int]bool{}} }

func (w *renamedFilters) step(c *client) bool {
	filter := int(time.Since(began) / time.Second)
	if w.isFirstAt(filter) {
		c.do("BF.RESERVE", stageName(filter, 0), "0.0001", "1000")
	}
	added, ok := addToStaged(c, filter)
	if !ok {
		return false
	}
	if added.stage+1 < stages && c.random.IntN(20) == 0 {
		c.doAllowing([]string{noSuchKey}, "RENAME", stageName(filter, added.stage), stageName(filter, added.stage+1))
	}
	w.mu.Lock()
	w.added = append(w.added, added)
	earlier := w.added[len(w.added)-1-c.random.IntN(min(len(w.added), 1000))]
	w.mu.Unlock()
	w.lookFor(c, earlier)
	return true
}

func (w *renamedFilters) isFirstAt(filter int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	first := !w.made[filter]
	w.made[filter] = true
	return first
}

// addToStaged does not use BF.ADD, which would make another filter under a name that this one has left.
func addToStaged(c *client, filter int) (added stagedItem, ok bool) {
	item := fmt.Sprint(c.random.Uint64())
	for stage := range stages {
		e := c.doAllowing([]string{noSuchFilter}, "BF.INSERT", stageName(filter, stage), "NOCREATE", "ITEMS", item)
		if e.Text != noSuchFilter {
			return stagedItem{filter, stage, item}, e.outcome == answered && len(e.Items) == 1 && e.Items[0].Kind == ':'
		}
	}
	return stagedItem{}, false
}

// lookFor allows an error, since some owners lose their folders.
func (w *renamedFilters) lookFor(c *client, added stagedItem) {
	stage := added.stage
	for ; stage < stages; stage++ {
		e := c.do("BF.EXISTS", stageName(added.filter, stage), added.item)
		if e.outcome != answered {
			return
		}
		if e.Text == "1" {
			break
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch stage {
	case stages:
		w.forgotten++
	case added.stage:
		w.found++
	default:
		w.moved++
	}
}

func (w *renamedFilters) check(t *testing.T, _ *world) string {
	counts := fmt.Sprintf("%d items added to renamed filters, %d found under the same name, "+
		"%d under a later one, %d false noes",
		len(w.added), w.found, w.moved, w.forgotten)
	if w.forgotten > 0 || w.moved == 0 {
		t.Error(counts)
	}
	return counts
}
