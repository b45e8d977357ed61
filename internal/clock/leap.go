package clock

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// smallestLeap is the least step forward that a LeapGuard holds back.
	smallestLeap = time.Hour
	// jitter is a difference that may be only a pause between reading two clocks.
	jitter = 10 * time.Millisecond
)

// A LeapGuard is the wall clock for IDs and schedules, which can never go back once they have followed it.
//
//   - A leap of an hour or more is followed only once it has lasted. Until then, time goes on by the monotonic clock.
//   - Time for which the kernel says that the machine was suspended is no leap.
//   - Nor is a return from a step back.
//   - The wall clock at the start is believed.
type LeapGuard struct {
	wall    func() time.Time // nil means time.Now
	uptime  func() Time
	wait    time.Duration
	log     *slog.Logger
	started time.Time

	// An origin is Unix time less the time since started, in microseconds. Only a step moves it.
	origin atomic.Int64
	// held is how far the wall clock is beyond origin, while it is not followed.
	held atomic.Int64

	mu        sync.Mutex
	highest   int64         // the highest origin that was followed
	asleep    time.Duration // the machine's uptime less the time since started, which only a suspension raises
	heldSince time.Duration
}

// NewLeapGuard returns a LeapGuard for which a leap must last for wait.
func NewLeapGuard(machine Machine, wait time.Duration, log *slog.Logger) *LeapGuard {
	return newLeapGuard(machine.Wall, uptime, wait, log)
}

func newLeapGuard(wall func() time.Time, uptime func() Time, wait time.Duration, log *slog.Logger) *LeapGuard {
	g := &LeapGuard{wall: wall, uptime: uptime, wait: wait, log: log, started: time.Now(), asleep: uptime().Duration()}
	_, _, g.highest = g.read()
	g.origin.Store(g.highest)
	return g
}

func (g *LeapGuard) read() (wall time.Time, elapsed time.Duration, origin int64) {
	wall = time.Now()
	elapsed = wall.Sub(g.started)
	if g.wall != nil {
		wall = g.wall()
	}
	return wall, elapsed, wall.UnixMicro() - elapsed.Microseconds()
}

// Now is the wall clock, less any leap that is being held back.
func (g *LeapGuard) Now() time.Time {
	wall, _, origin := g.read()
	if g.held.Load() == 0 && isWithin(origin, g.origin.Load(), jitter) {
		return wall
	}
	return g.afterStep()
}

// Held is the leap that is being held back, in seconds, or 0.
func (g *LeapGuard) Held() float64 {
	g.Now()
	return float64(g.held.Load()) / 1e6
}

func (g *LeapGuard) afterStep() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.allowForSuspension()
	wall, elapsed, origin := g.read()
	leap, held := origin-g.origin.Load(), g.held.Load()
	isLeap := g.wait > 0 && origin-g.highest >= (smallestLeap-jitter).Microseconds()
	switch {
	case isLeap && (held == 0 || !isWithin(leap, held, smallestLeap)):
		g.heldSince = elapsed
		g.held.Store(leap)
		g.log.Warn("the wall clock leapt forward; IDs and schedules follow only if that lasts. "+
			"Mend the clock, or restart to follow it now", "to", wall.UTC(), "wait", g.wait)
	case isLeap && elapsed-g.heldSince < g.wait:
	default:
		if isLeap {
			g.log.Warn("the wall clock's leap has lasted, so IDs and schedules follow it", "to", wall.UTC())
		} else if held != 0 {
			g.log.Info("the wall clock is back from its leap, which IDs and schedules did not follow")
		}
		g.highest = max(g.highest, origin)
		g.origin.Store(origin)
		g.held.Store(0)
		return wall
	}
	return time.UnixMicro(g.origin.Load() + elapsed.Microseconds())
}

func (g *LeapGuard) allowForSuspension() {
	// In this order, a pause between the two readings cannot pass for a suspension.
	asleep := g.uptime().Duration() - time.Since(g.started)
	if slept := asleep - g.asleep; slept > jitter {
		g.asleep = asleep
		g.highest += slept.Microseconds()
		g.origin.Add(slept.Microseconds())
	}
}

func isWithin(a, b int64, limit time.Duration) bool { return max(a-b, b-a) < limit.Microseconds() }
