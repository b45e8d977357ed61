package test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// Only a PERSIST that is being committed as the deadline passes can show the fault, and no fixed pause finds that
// moment on every machine. So it is sent later after each round that it wins, and sooner after each that it loses.
func TestPersistedKeyNeverSeemsExpired(t *testing.T) {
	const enough, step = 75, 100 * time.Microsecond
	n := startNode(t)
	c, reader := n.dial(), n.dial()
	var lead, commit time.Duration
	for won, lost, began := 0, 0, time.Now(); won < enough || lost < enough; {
		if time.Since(began) > testkit.Patience {
			t.Fatalf("PERSIST came in time in %d rounds, and too late in %d", won, lost)
		}
		c.Script("BF.ADD f x -> :…")
		// The key must outlive the commit of its deadline, however slow the disk is.
		ttl, asked := (3*time.Millisecond + commit + max(lead, 0)).Truncate(time.Millisecond), time.Now()
		c.Script("PEXPIRE f " + strconv.FormatInt(ttl.Milliseconds(), 10) + " -> :1")
		commit = time.Since(asked)

		persisted, missed := persistWhileReading(t, c, reader, asked.Add(ttl-lead))
		switch {
		case persisted && missed:
			t.Fatal("the filter said no, and then came back")
		case persisted:
			won, lead = won+1, lead-step
		default:
			lost, lead = lost+1, lead+step
		}
	}
}

// persistWhileReading sends PERSIST at a moment, and looks for the item from now until after the reply.
func persistWhileReading(t *testing.T, c, reader *testkit.Conn, at time.Time) (persisted, missed bool) {
	look := func() {
		found := reader.Int("BF.EXISTS", "f", "x")
		missed = missed || found == 0
	}
	for time.Now().Before(at) { // A sleep would be too coarse.
		look()
	}
	c.Send("PERSIST f\r\n")
	var reply atomic.Pointer[testkit.Value]
	go func() {
		value, _ := c.TryReceive() // An error leaves it empty.
		reply.Store(&value)
	}()
	for reply.Load() == nil {
		look()
	}
	look()
	if reply.Load().Kind != ':' {
		t.Fatalf("PERSIST gave %v", reply.Load())
	}
	return reply.Load().Text == "1", missed
}
