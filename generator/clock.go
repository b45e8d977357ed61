package generator

import (
	"log/slog"
	"sync/atomic"
	"time"
)

// micros counts microseconds. Nanoseconds would overflow within a long layout's life.
type micros int64

const millisecond micros = 1000

func toMicros(d time.Duration) micros { return micros(d.Microseconds()) }

func (m micros) time() time.Time { return time.UnixMicro(int64(m)).UTC() }

// duration saturates at about 292 years.
func (m micros) duration() time.Duration { return m.time().Sub(time.UnixMicro(0)) }

// reading is one look at both clocks: wall is Unix time, and mono is time since the start.
type reading struct{ wall, mono micros }

// clock reads the time and notices when it has gone back.
type clock struct {
	started   time.Time
	wallClock func() time.Time // nil means time.Now
	log       *slog.Logger

	_         cacheLinePad
	latest    atomic.Int64 // the last wall reading
	highest   atomic.Int64 // the highest wall reading that has been acted on
	rollbacks atomic.Uint64
}

func (c *clock) read() reading {
	if c.wallClock != nil {
		return reading{micros(c.wallClock().UnixMicro()), toMicros(time.Since(c.started))}
	}
	now := time.Now()
	return reading{micros(now.UnixMicro()), toMicros(now.Sub(c.started))}
}

// observe reads the time, and says how far it is behind the highest reading.
// It counts and logs each step back once.
func (c *clock) observe() (now reading, behind micros) {
	// Loading before reading means that a slow goroutine cannot pass for a slow clock.
	latest, highest := c.latest.Load(), c.highest.Load()
	now = c.read()
	step := micros(latest) - now.wall
	if c.latest.CompareAndSwap(latest, int64(now.wall)) && step >= millisecond {
		c.rollbacks.Add(1)
		c.log.Warn("the wall clock went back", "by", step.duration(), "to", now.wall.time())
	}
	return now, micros(highest) - now.wall
}

// accept records a reading that IDs or a ceiling are about to rest on.
func (c *clock) accept(wall micros) { raise(&c.highest, int64(wall)) }

// raise moves a word up to value, and reports whether it was lower.
func raise(word *atomic.Int64, value int64) bool {
	for {
		old := word.Load()
		if old >= value {
			return false
		}
		if word.CompareAndSwap(old, value) {
			return true
		}
	}
}

// cacheLinePad keeps words that different cores write out of each other's cache lines.
type cacheLinePad [128]byte
