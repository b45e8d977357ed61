//go:build unix

package faults

import (
	"fmt"
	"sync"
	"testing"
	"time"
)

// links has all its clients add the same few URLs at about the same time.
type links struct {
	mu         sync.Mutex
	keys, urls map[string]string
}

func newLinks() *links { return &links{keys: map[string]string{}, urls: map[string]string{}} }

func (w *links) step(c *client) bool {
	url := fmt.Sprint("https://example.com/", int(time.Since(began)/(50*time.Millisecond)), "/", c.random.IntN(2))
	e := c.do("LINK.ADD", url)
	if e.outcome != answered {
		return false
	}
	time.Sleep(10 * time.Millisecond)
	w.mu.Lock()
	defer w.mu.Unlock()
	key, other := w.keys[url], w.urls[e.Text]
	if key != "" && key != e.Text || other != "" && other != url {
		c.t.Errorf("%s got %s, which had %q, after %q", url, e.Text, other, key)
	}
	w.keys[url], w.urls[e.Text] = e.Text, url
	return true
}

func (w *links) check(t *testing.T, world *world) string {
	c := newClient(t, -1, world.servers[0].address)
	defer c.hangUp()
	for key, url := range w.urls {
		if e := c.do("LINK.GET", key); e.Text != url {
			t.Fatalf("%s leads to %v, and not to %s", key, e.Value, url)
		}
	}
	return fmt.Sprintf("%d links, each with one key, and none lost", len(w.urls))
}
