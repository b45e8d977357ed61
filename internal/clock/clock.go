// Package clock is the time in which deadlines are stored. It starts out as Unix
// time, but follows the monotonic clock, so a step of the wall clock expires
// nothing. Only downtime across a reboot is measured by the wall clock alone.
package clock

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"
)

// Time is in milliseconds.
type Time int64

// Of converts a duration.
func Of(d time.Duration) Time { return Time(d.Milliseconds()) }

// Duration converts a difference of Times.
func (t Time) Duration() time.Duration { return time.Duration(t) * time.Millisecond }

const (
	// MaxLag is how far one server's Clock may be behind another's in a cluster.
	MaxLag Time = 250
	// LastUnixMs is the end of the year 9999, beyond which no command takes a time.
	LastUnixMs = 253402300799999
	// Longest is the most that Until gives.
	Longest = 100 * 365 * 24 * time.Hour
	// A smaller difference between the clocks may be only a pause between reading them.
	smallestStep = 100
)

// Key is where a Reading is stored.
const Key = "keys/clock"

// A Reading is what must be stored for a Clock to go on after a restart.
type Reading struct {
	Time Time `json:"time_ms"`
	// Offset is Time less Unix time.
	Offset int64 `json:"offset_ms"`
	// Uptime is the machine's, during the boot that Boot names.
	Boot   string `json:"boot,omitempty"`
	Uptime Time   `json:"uptime_ms,omitempty"`
}

// A Clock never goes back once it is set.
type Clock struct {
	wall    func() time.Time
	uptime  func() Time
	boot    string
	started time.Time
	origin  atomic.Int64 // the time at started, in microseconds
	offset  atomic.Int64 // as last stored

	isWallReal bool // it is time.Now
}

// A Machine replaces the real one's wall clock, boot and uptime, for tests.
type Machine struct {
	Wall   func() time.Time
	Boot   string
	Uptime func() Time
}

// New returns a Clock that must be set with Resume or CatchUp.
func New(machine Machine) *Clock {
	isWallReal := machine.Wall == nil
	if isWallReal {
		machine.Wall = time.Now
	}
	if machine.Uptime == nil {
		machine.Uptime = uptime
	}
	return &Clock{
		wall: machine.Wall, uptime: machine.Uptime, boot: cmp.Or(machine.Boot, bootID()), started: time.Now(),
		isWallReal: isWallReal,
	}
}

// Rebased is a Reading with the least Offset that any evidence allows, so that
// its downtime is no longer than the wall clock or the machine's uptime says.
func (c *Clock) Rebased(last Reading) Reading {
	if last.Boot != "" && last.Boot == c.boot {
		byUptime := int64(last.Time+c.uptime()-last.Uptime) - c.wall().UnixMilli()
		if byUptime+smallestStep < last.Offset {
			last.Offset = byUptime
		}
	}
	return last
}

// Since is how long ago a Reading was made. If the wall clock is now behind it, no time has passed.
func (c *Clock) Since(last Reading) Time {
	return max(0, Time(c.wall().UnixMilli()+c.Rebased(last).Offset)-last.Time)
}

// Passed is the time that has surely passed since a Reading, which may be another server's. Within one boot that
// is exact. Otherwise it counts no more than this machine has been up, since only wall clocks tell of the time before.
func (c *Clock) Passed(last Reading) Time {
	const rounding = 1
	if last.Boot != "" && last.Boot == c.boot {
		return max(0, c.uptime()-last.Uptime-rounding)
	}
	return max(0, min(c.Now()-last.Time-MaxLag, c.uptime()))
}

// Resume goes on from a Reading.
func (c *Clock) Resume(last Reading) {
	now := c.wall()
	offset := max(c.Rebased(last).Offset, int64(last.Time)-now.UnixMilli())
	c.raise(now.UnixMicro() + 1000*offset)
	c.offset.Store(offset)
}

// CatchUp moves on to a time that another server has reached, if that is later.
func (c *Clock) CatchUp(t Time) { c.raise(1000 * int64(t)) }

func (c *Clock) raise(nowMicros int64) {
	syncx.Raise(&c.origin, nowMicros-time.Since(c.started).Microseconds())
}

// At converts a result of time.Now.
func (c *Clock) At(now time.Time) Time {
	return Time((c.origin.Load() + now.Sub(c.started).Microseconds()) / 1000)
}

// Now is the time.
func (c *Clock) Now() Time {
	return Time((c.origin.Load() + time.Since(c.started).Microseconds()) / 1000)
}

// Until is how long it is until Now reaches a time.
func (c *Clock) Until(t Time) time.Duration {
	micros := c.origin.Load() + time.Since(c.started).Microseconds()
	return min(t-Time(micros/1000), Of(Longest)).Duration() - time.Duration(micros%1000)*time.Microsecond
}

// Wall reads the wall clock.
func (c *Clock) Wall() time.Time { return c.wall() }

// WallAt is Wall for a caller that has just read time.Now, and spares it a second reading.
func (c *Clock) WallAt(now time.Time) time.Time {
	if c.isWallReal {
		return now
	}
	return c.wall()
}

// Drift is the time less Unix time, as measured now.
func (c *Clock) Drift() int64 { return int64(c.Now()) - c.wall().UnixMilli() }

// Offset is the stored Drift unless the wall clock has stepped, so that a time
// given to EXPIREAT comes back from EXPIRETIME unchanged.
func (c *Clock) Offset() int64 {
	stored, measured := c.offset.Load(), c.Drift()
	if max(measured-stored, stored-measured) < smallestStep {
		return stored
	}
	return measured
}

// HasStepped reports whether the stored Reading would make a restart count a step as downtime.
func (c *Clock) HasStepped() bool { return c.Offset() != c.offset.Load() }

// Read makes a Reading. Call Stored once that is durable.
func (c *Clock) Read() Reading { return Reading{c.Now(), c.Offset(), c.boot, c.uptime()} }

// Stored notes that a Reading is durable.
func (c *Clock) Stored(reading Reading) { c.offset.Store(reading.Offset) }
