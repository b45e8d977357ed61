package server

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nextid-project/nextid/internal/command"
)

// latencyBounds are the upper bounds of the latency histogram's buckets.
var latencyBounds = [...]time.Duration{
	time.Microsecond, 5 * time.Microsecond, 25 * time.Microsecond, 100 * time.Microsecond, 500 * time.Microsecond,
	2500 * time.Microsecond, 10 * time.Millisecond, 50 * time.Millisecond, 250 * time.Millisecond,
	time.Second, 5 * time.Second,
}

// stats are the server's counters, which both INFO and the metrics read.
type stats struct {
	commands                         []commandStats // by Command.Index
	accepted, rejected, errorReplies atomic.Uint64
	blocked                          atomic.Int64
	errors                           *prometheus.CounterVec
	panics, stalls                   atomic.Uint64
	subscribers                      atomic.Int64
	subscribersCutOff                atomic.Uint64
}

type commandStats struct {
	buckets               [len(latencyBounds) + 1]atomic.Uint64
	nanoseconds, failures atomic.Uint64
}

func (c *commandStats) observe(calls uint64, total time.Duration) {
	bucket := 0
	for bucket < len(latencyBounds) && total > latencyBounds[bucket]*time.Duration(calls) {
		bucket++
	}
	c.buckets[bucket].Add(calls)
	c.nanoseconds.Add(uint64(total))
}

func (c *commandStats) calls() (total uint64) {
	for i := range c.buckets {
		total += c.buckets[i].Load()
	}
	return total
}

func (s *stats) countError(code command.Code) {
	s.errorReplies.Add(1)
	s.errors.WithLabelValues(string(cmp.Or(code, command.Generic))).Inc()
}

// A meter times one session's commands. Reading the clock costs as much as a
// command, so a streak of the same command is timed once and each gets the mean.
type meter struct {
	server  *Server
	current *command.Command
	calls   uint64
	since   time.Duration

	lastCommand atomic.Pointer[command.Command]
	lastActive  atomic.Int64
}

func (m *meter) enter(cmd *command.Command) {
	if cmd != m.current {
		m.switchTo(cmd)
	}
}

func (m *meter) leave(cmd *command.Command, failed bool) {
	m.enter(cmd) // EXEC runs other commands in between.
	m.calls++
	if failed {
		m.server.stats.commands[cmd.Index].failures.Add(1)
	}
}

func (m *meter) flush() { m.enter(nil) }

func (m *meter) switchTo(next *command.Command) {
	if m.calls > 0 {
		now := m.server.uptime()
		m.server.stats.commands[m.current.Index].observe(m.calls, now-m.since)
		m.since = now
	}
	if next != nil {
		m.lastCommand.Store(next)
		m.lastActive.Store(int64(m.since))
	}
	m.current, m.calls = next, 0
}

// lastSeen may be called from any goroutine.
func (m *meter) lastSeen() (commandName string, at time.Duration) {
	if cmd := m.lastCommand.Load(); cmd != nil {
		return cmd.FullName, time.Duration(m.lastActive.Load())
	}
	return "NULL", 0
}
