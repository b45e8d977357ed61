package web

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

// connections bounds those that are open. A new one never waits, since it may be a probe's:
// it takes the place of the one that has gone longest without starting or finishing a request.
type connections struct {
	limit int

	mu   sync.Mutex
	open []net.Conn // least recently used first
}

// track is an [http.Server.ConnState].
func (c *connections) track(conn net.Conn, state http.ConnState) {
	if evicted := c.update(conn, state); evicted != nil {
		_ = evicted.Close() // Its client may have closed it already.
	}
}

func (c *connections) update(conn net.Conn, state http.ConnState) (evicted net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.Index(c.open, conn)
	switch {
	case at >= 0:
		c.open = slices.Delete(c.open, at, at+1)
	case state != http.StateNew: // It has been evicted.
		return nil
	case len(c.open) >= c.limit:
		evicted = c.open[0]
		c.open = slices.Delete(c.open, 0, 1)
	}
	if state != http.StateClosed && state != http.StateHijacked {
		c.open = append(c.open, conn)
	}
	return evicted
}
