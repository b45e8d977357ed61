//go:build unix

package faults

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// jobs adds jobs, some with a parent, and works on them badly. A schedule adds more.
type jobs struct {
	mu        sync.Mutex
	accepted  []string
	parents   map[string]string
	firstSeen map[string]string // the IDs of UNIQUE keys, tokens and ticks
	claims    []exchange
	completed map[string]string // tokens, by ID
	refused   int
}

func newJobs() *jobs {
	return &jobs{parents: map[string]string{}, firstSeen: map[string]string{}, completed: map[string]string{}}
}

// once fails if something has had another value.
func (w *jobs) once(t *testing.T, all map[string]string, name, value string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if earlier, isKnown := all[name]; isKnown && earlier != value {
		t.Errorf("%s has both %s and %s", name, earlier, value)
	}
	all[name] = value
}

func (w *jobs) step(c *client) bool {
	switch c.random.IntN(40) {
	case 0:
		c.do("CRON.SET", "s", "@every 200ms", "q", "tick", "OVERLAP", "ALLOW", "BACKOFF", "0")
	case 1, 2, 3, 4, 5, 6, 7, 8:
		w.add(c)
	}
	return w.work(c, c.random.IntN(20))
}

func (w *jobs) add(c *client) {
	unique, parent := fmt.Sprint(c.random.Uint64()), ""
	request := []string{
		"JOB.ADD", "q", "p", "UNIQUE", unique, "ATTEMPTS", "2", "BACKOFF", "10", "DELAY", fmt.Sprint(c.random.IntN(20)),
	}
	w.mu.Lock()
	if count := len(w.accepted); count > 0 && c.random.IntN(4) == 0 {
		parent = w.accepted[count-1]
		request = append(request, "AFTER", parent)
	}
	w.mu.Unlock()
	for range 2 {
		if e := c.do(request...); e.outcome == answered {
			w.once(c.t, w.firstSeen, "the key "+unique, e.Text)
			w.mu.Lock()
			w.accepted, w.parents[e.Text] = append(w.accepted, e.Text), parent
			w.mu.Unlock()
		}
	}
}

// work abandons, fails or is late with its job if luck is below 3.
func (w *jobs) work(c *client, luck int) bool {
	e := c.do("JOB.CLAIM", "q", "100", "WAIT", "10")
	if e.Kind != '*' {
		return e.outcome == answered
	}
	id, token := e.Field("id").Text, e.Field("token").Text
	w.once(c.t, w.firstSeen, "the token "+token, fmt.Sprint("the claim at ", e.called, " by ", c.id))
	if tick := e.Field("tick_ms"); tick.Kind == ':' {
		w.once(c.t, w.firstSeen, "the tick "+tick.Text, id)
	}
	w.mu.Lock()
	w.claims = append(w.claims, e)
	w.mu.Unlock()
	switch luck {
	case 0:
	case 1:
		c.do("JOB.FAIL", id, token)
	case 2:
		time.Sleep(time.Duration(c.random.IntN(600)) * time.Millisecond)
		fallthrough
	default:
		w.complete(c, id, token)
	}
	return true
}

func (w *jobs) complete(c *client, id, token string) {
	e := c.do("JOB.DONE", id, token)
	if e.outcome == unknown {
		e = c.do("JOB.DONE", id, token)
	}
	if e.Text == "OK" {
		w.once(c.t, w.completed, id, token)
	} else if e.outcome == answered {
		w.mu.Lock()
		w.refused++
		w.mu.Unlock()
	}
}

// drain retries the dead, which frees their children, until every job is done.
func (w *jobs) drain(t *testing.T, c *client) (retried int) {
	testkit.Eventually(t, "every job is done", func() bool {
		c.do("CRON.DEL", "s")
		if dead := c.do("JOB.LIST", "q", "dead", "0", "COUNT", "1000"); dead.Kind == '*' {
			for _, id := range dead.Items[1].Items {
				c.do("JOB.RETRY", id.Text)
				retried++
			}
		}
		for claims := -1; claims < len(w.claims); w.work(c, 3) {
			claims = len(w.claims)
		}
		stats := c.do("JOB.STATS", "q")
		return !slices.ContainsFunc([]string{"blocked", "waiting", "running", "dead"}, func(state string) bool {
			return stats.Field(state).Text != "0"
		})
	})
	return retried
}

func (w *jobs) check(t *testing.T, world *world) string {
	c := newClient(t, -1, world.servers[0].address)
	defer c.hangUp()
	retried := w.drain(t, c)
	for id := range w.parents {
		attempts := c.do("JOB.INFO", id).Field("attempts").Items
		if len(attempts) == 0 || attempts[len(attempts)-1].Field("outcome").Text != "done" {
			t.Fatalf("the job %s is lost, or not done: %v", id, attempts)
		}
		w.once(t, w.completed, id, attempts[len(attempts)-1].Field("token").Text)
	}
	ticks := 0
	for _, claim := range w.claims {
		id, token := claim.Field("id").Text, number(claim.Field("token").Text)
		parent := w.parents[id]
		isEarly := parent != "" && token <= number(w.completed[parent])
		isLate := w.completed[id] != "" && token > number(w.completed[id])
		if isEarly || isLate {
			t.Errorf("%v came before its parent was done, or after it was itself", claim.Value)
		}
		if claim.Field("tick_ms").Kind == ':' {
			ticks++
		}
	}
	counts := fmt.Sprintf("%d jobs accepted and done once, %d claims, %d of them of ticks, "+
		"%d stale completions refused, %d dead and retried",
		len(w.parents), len(w.claims), ticks, w.refused, retried)
	if len(w.parents) == 0 || ticks == 0 {
		t.Error(counts)
	}
	return counts
}
