//go:build unix

package faults

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// A shuttle is a key that is renamed back and forth, and so always has exactly one of two names.
type shuttle struct {
	kind                  string
	moves, counts, wrongs atomic.Int64
}

func (s *shuttle) name(side int) string { return fmt.Sprint("shuttle-", s.kind, "-", side) }

// shuttles has one of each kind of key.
type shuttles []*shuttle

func newShuttles(w *world) shuttles {
	text, sequence, filter := &shuttle{kind: "string"}, &shuttle{kind: "sequence"}, &shuttle{kind: "filter"}
	testkit.Dial(w.t, w.servers[0].address).Script(fmt.Sprintf(`
		SET %s v    -> +OK
		INCR %s     -> :1
		BF.ADD %s x -> :1`, text.name(0), sequence.name(0), filter.name(0)))
	return shuttles{text, sequence, filter}
}

func (w shuttles) step(c *client) bool {
	s, side := w[c.random.IntN(len(w))], c.random.IntN(2)
	from, to := s.name(side), s.name(1-side)
	if s.kind == "sequence" && c.random.IntN(20) == 0 {
		// A restart unloads it. An INCR loads it again, and in this transaction cannot make a second key.
		c.pipeline([]string{"MULTI"}, []string{"RENAMENX", from, to}, []string{"INCR", to}, []string{"EXEC"})
	}
	if c.random.IntN(2) == 0 {
		e := c.doAllowing([]string{noSuchKey}, "RENAME", from, to)
		if e.Kind == '+' {
			s.moves.Add(1)
		}
		return e.outcome == answered
	}
	served := false
	for range 10 {
		e := c.do("EXISTS", from, to)
		served = e.outcome == answered
		if !served {
			break
		}
		s.counts.Add(1)
		if e.String() != ":1" && s.wrongs.Add(1) == 1 {
			c.t.Errorf("EXISTS %s %s gave %v", from, to, e.Value)
		}
	}
	return served
}

func (w shuttles) check(t *testing.T, _ *world) string {
	var all []string
	for _, s := range w {
		counts := fmt.Sprintf("a %s was renamed %d times, and EXISTS was wrong in %d of %d",
			s.kind, s.moves.Load(), s.wrongs.Load(), s.counts.Load())
		if s.moves.Load() == 0 || s.counts.Load() == 0 {
			t.Error(counts)
		}
		all = append(all, counts)
	}
	return strings.Join(all, "; ")
}
