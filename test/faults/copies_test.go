//go:build unix

package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

var everyCopyFault = flag.Bool("faults.every-copy-fault", false,
	"make each fault on filters' owners and copies, for faults.duration")

// copiedKeys are made once. Each is given items, or bits, that nobody else gives it.
var copiedKeys = []string{"grown", "window", "bitmap"}

// A placing is the servers as the filters have them. spare holds none.
type placing struct{ owner, copy, spare *server }

// copyFaults never strike more than one server's data, so not one acknowledged item may be lost.
var copyFaults = []struct {
	name   string
	strike func(p placing, victim *server)
}{
	{"wiped", func(_ placing, s *server) {
		s.Kill()
		testkit.Must(s.t, os.RemoveAll(s.dir))
		s.serve()
	}},
	{"frozen", func(_ placing, s *server) {
		s.Signal(syscall.SIGSTOP)
		time.Sleep(pastLease)
		s.Signal(syscall.SIGCONT)
	}},
	{"killed", func(_ placing, s *server) {
		s.Kill()
		s.serve()
	}},
	{"cut off", func(_ placing, s *server) {
		defer during(harness.Stall, append(s.toEtcd, s.fromPeers)...)()
		time.Sleep(pastLease)
	}},
	{"cut off from peers", func(_ placing, s *server) {
		defer during(harness.Stall, s.fromPeers)()
		time.Sleep(pastLease)
	}},
	{"stopped", func(_ placing, s *server) {
		s.Stop()
		s.serve()
	}},
}

// outrunCopy has the owner go on without its copy, and then die. That copy must not take its place.
func outrunCopy(p placing) {
	heal := during(harness.Stall, p.copy.fromPeers, p.spare.fromPeers)
	time.Sleep(pastLease)
	p.owner.Kill()
	heal()
	time.Sleep(pastLease)
	p.owner.serve()
}

func TestCopies(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := testkit.Dial(t, w.servers[0].address)
	c.Script(`
		BF.RESERVE grown 1e-9 100                -> +OK
		BF.RESERVE mirror 1e-9 100 MIRROR grown  -> +OK
		BF.RESERVE window 1e-9 1000 WINDOW 86400000 -> +OK
		SETBIT bitmap 0 0                        -> :0`)
	w.run(func(random *rand.Rand) {
		outrunCopy(w.placing())
		for began := time.Now(); ; {
			for i, fault := range copyFaults {
				if *everyCopyFault || i < 2 {
					p := w.placing()
					fault.strike(p, p.owner)
				}
				if *everyCopyFault {
					time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
					p := w.placing()
					fault.strike(p, p.copy)
				}
			}
			if !*everyCopyFault || time.Since(began) > *duration {
				return
			}
			outrunCopy(w.placing())
		}
	}, 2, &copiedFilters{told: map[copiedItem]bool{}})
}

// placing waits until the filters have their copy.
func (w *world) placing() (p placing) {
	testkit.Eventually(w.t, "the filters have two copies in sync", func() bool {
		p = placing{}
		for _, s := range w.servers {
			c := testkit.Dial(w.t, s.address)
			switch {
			case c.Info("filters") != "0" && c.Info("filters_short_of_copies") == "0":
				p.owner = s
			case c.Info("filters") == "0" && c.Info("filters_copied") != "0" && p.copy == nil:
				p.copy = s
			case c.Info("filters_copied") == "0":
				p.spare = s
			}
			_ = c.Close()
		}
		return p.owner != nil && p.copy != nil && p.spare != nil
	})
	return p
}

type copiedItem struct{ key, item string }

func (i copiedItem) lookup() []string {
	if i.key == "bitmap" {
		return []string{"GETBIT", i.key, i.item}
	}
	return []string{"BF.EXISTS", i.key, i.item}
}

// copiedFilters adds items through any server, often the same through several, and looks for them through any.
type copiedFilters struct {
	mu                      sync.Mutex
	next                    int
	added                   []copiedItem
	told                    map[copiedItem]bool // that it was new
	found, forgotten, twice int
}

func (w *copiedFilters) step(c *client) bool {
	w.mu.Lock()
	w.next += c.random.IntN(2)
	i := copiedItem{copiedKeys[w.next%len(copiedKeys)], fmt.Sprint(w.next)}
	w.mu.Unlock()
	request, ifNew := []string{"BF.ADD", i.key, i.item}, "1"
	if i.key == "bitmap" {
		request, ifNew = []string{"SETBIT", i.key, i.item, "1"}, "0"
	}
	if e := c.do(request...); e.outcome == answered {
		w.note(i, e.Text == ifNew)
	}
	w.mu.Lock()
	added := w.added
	w.mu.Unlock()
	if len(added) == 0 {
		return false
	}
	e := c.do(added[len(added)-1-c.random.IntN(min(len(added), 20))].lookup()...)
	w.mu.Lock()
	defer w.mu.Unlock()
	if e.outcome == answered && e.Text == "1" {
		w.found++
	} else if e.outcome == answered {
		w.forgotten++
	}
	return e.outcome == answered
}

func (w *copiedFilters) note(i copiedItem, isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if isNew && w.told[i] {
		w.twice++
	}
	w.added, w.told[i] = append(w.added, i), w.told[i] || isNew
	if i.key == "grown" {
		w.added = append(w.added, copiedItem{"mirror", i.item})
	}
}

// check asks every server for every item.
func (w *copiedFilters) check(t *testing.T, world *world) string {
	world.placing()
	lost := 0
	for _, s := range world.servers {
		c := testkit.Dial(t, s.address)
		for some := range slices.Chunk(w.added, 500) {
			for _, i := range some {
				c.Send(testkit.Request(i.lookup()...))
			}
			for range some {
				if c.Receive().Text != "1" {
					lost++
				}
			}
		}
	}
	counts := fmt.Sprintf("%d adds acknowledged, %d found under faults, %d false noes, %d new twice, "+
		"%d lost at the end",
		len(w.added), w.found, w.forgotten, w.twice, lost)
	if w.forgotten+w.twice+lost > 0 || w.found == 0 {
		t.Error(counts)
	}
	return counts
}
