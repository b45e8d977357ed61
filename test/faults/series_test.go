//go:build unix

package faults

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// series has numbers by the hour, which the steps of the clocks cross, hidden numbers, and a ledger.
type series struct {
	mu    sync.Mutex
	given map[string]bool
	// invoices has each token's number, or "" while its outcome is unknown.
	invoices map[string]string
	tokens   atomic.Int64
}

func newSeries(w *world) *series {
	c := testkit.Dial(w.t, w.servers[0].address)
	for _, settings := range []string{
		"hourly {SCOPE}-{YYYY}{MM}{DD}{HH}-{SEQ:9}",
		"hidden {SCOPE}/{HIDDEN:7}",
		"invoices {SEQ} LEDGER",
	} {
		request := strings.Fields("SERIES.CREATE " + settings)
		testkit.Eventually(w.t, "a series is made", func() bool { return c.Do(request...).Text == "OK" })
	}
	return &series{given: map[string]bool{}, invoices: map[string]string{}}
}

func (w *series) step(c *client) bool {
	if c.random.IntN(4) == 0 {
		return w.takeInvoice(c)
	}
	name := []string{"hourly", "hidden"}[c.random.IntN(2)]
	request := []string{"SERIES.NEXT", name, "SCOPE", fmt.Sprint(c.random.IntN(3))}
	replies := c.pipeline(append(slices.Repeat([][]string{request}, 5), append(slices.Clip(request), "COUNT", "3"))...)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, reply := range replies {
		for _, n := range append(reply.Items, reply.Value) {
			if n.Kind == '$' && w.given[n.Text] {
				c.t.Errorf("the number %s was given twice", n.Text)
			} else if n.Kind == '$' {
				w.given[n.Text] = true
			}
		}
	}
	return replies[0].outcome == answered
}

func (w *series) takeInvoice(c *client) bool {
	token := fmt.Sprint("invoice", w.tokens.Add(1))
	reply := c.do("SERIES.NEXT", "invoices", "ONCE", token)
	if reply.outcome == unknown {
		w.noteInvoice(token, "")
		reply = c.do("SERIES.NEXT", "invoices", "ONCE", token)
	}
	if reply.outcome == answered {
		w.noteInvoice(token, reply.Text)
	}
	return reply.outcome == answered
}

func (w *series) noteInvoice(token, number string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.invoices[token] = number
}

// check wants the ledger to count from 1 with no gap, and to have what each token was told, and nothing that was
// refused.
func (w *series) check(t *testing.T, world *world) string {
	c, count := testkit.Dial(t, world.servers[0].address), 0
	for cursor := "0"; ; {
		var page testkit.Value
		testkit.Eventually(t, "the ledger is listed", func() bool {
			page = c.Do("SERIES.LIST", "invoices", cursor, "COUNT", "1000")
			return page.Kind == '*'
		})
		for _, entry := range page.Items[1].Items {
			count++
			number, token := entry.Field("number").Text, entry.Field("token").Text
			told, mayHaveOne := w.invoices[token]
			if number != fmt.Sprint(count) || !mayHaveOne || told != "" && told != number {
				t.Errorf("the ledger's entry %d is %v, and its token was told %q", count, entry, told)
			}
			delete(w.invoices, token)
		}
		cursor = page.Items[0].Text
		if cursor == "0" {
			break
		}
	}
	for token, told := range w.invoices {
		if told != "" {
			t.Errorf("the ledger lacks %s, which %s was told", told, token)
		}
	}
	if count == 0 || len(w.given) == 0 {
		t.Error("no number was given")
	}
	return fmt.Sprintf("%d numbers of series, and %d in a ledger", len(w.given), count)
}

// retries gives each token to three clients in a row, which race, and sends old ones again.
type retries struct {
	mu       sync.Mutex
	replies  map[int64]string // by token
	tokens   map[string]int64 // by reply
	repeated int
	sent     atomic.Int64
}

var retriedRequests = []string{
	"NEXTID", "NEXTIDS 3", "NEXTUUID", "SEQ.NEXT retried", "SERIES.NEXT hidden SCOPE retried",
}

// newRetries uses a series that newSeries makes.
func newRetries() *retries { return &retries{replies: map[int64]string{}, tokens: map[string]int64{}} }

func (w *retries) step(c *client) bool {
	token := w.sent.Add(1) / 3
	if c.random.IntN(3) == 0 {
		token = c.random.Int64N(token + 1)
	}
	request := retriedRequests[token%int64(len(retriedRequests))]
	e := c.do(strings.Fields(fmt.Sprint(request, " ONCE ", token))...)
	if e.outcome != answered {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	reply := e.String()
	earlier, isRetry := w.replies[token]
	if other, isTaken := w.tokens[reply]; isRetry && earlier != reply || isTaken && other != token {
		c.t.Errorf("%s ONCE %d gave %s; it gave %q before, and token %d has that reply",
			request, token, reply, earlier, other)
	}
	if isRetry {
		w.repeated++
	}
	w.replies[token], w.tokens[reply] = reply, token
	return true
}

func (w *retries) check(t *testing.T, _ *world) string {
	if w.repeated == 0 {
		t.Error("no token was sent twice")
	}
	return fmt.Sprintf("%d ONCE tokens with %d retries", len(w.replies), w.repeated)
}
