package job

import (
	"cmp"

	"github.com/nextid-project/nextid/internal/feature/job/timetable"
	"github.com/nextid-project/nextid/internal/zones"
)

const (
	// A tick is missed once the next has come, or once it is this late.
	graceMs = 10_000
	// mostCaughtUp is how many of the latest missed ticks MISFIRE ALL fires.
	mostCaughtUp = 100
)

// The policies, as commands and records spell them.
const (
	fireOnce = "ONCE"
	fireAll  = "ALL"
	skip     = "SKIP"
	allow    = "ALLOW"
)

// A schedule is the stored record of one. Its times are Unix times, since it follows the wall clock.
type schedule struct {
	timing
	// Dialect is how the client asked for the expression to be read. The ticks follow from timing alone, since an
	// older server drops these two fields.
	Dialect        timetable.Dialect `json:"dialect,omitempty"`
	IsDialectNamed bool              `json:"dialect_named,omitempty"`

	Queue        string     `json:"queue"`
	PayloadBytes int        `json:"payload_bytes"`
	Misfire      string     `json:"misfire"`
	Overlap      string     `json:"overlap"`
	Attempts     int64      `json:"attempts"`
	Backoff      int64      `json:"backoff_ms"`
	Priority     int64      `json:"priority,omitempty"`
	Timeout      int64      `json:"timeout_ms,omitempty"`
	Followers    []follower `json:"then,omitempty"`

	progress
}

type timing struct {
	Expression string `json:"expr"` // as [timetable.Expression.Stored] spells it
	Zone       string `json:"tz"`
}

type progress struct {
	OriginMs int64 `json:"origin_ms"`
	NextMs   int64 `json:"next_ms"`
	LastMs   int64 `json:"last_ms,omitempty"`
	LastJob  int64 `json:"last_job,omitempty"`
	Skips    int64 `json:"skips,omitempty"`
	// The ticks through CatchUpMs are one firing, which may take several commits.
	CatchUpMs int64 `json:"catch_up_ms,omitempty"`

	LastFollowers []int64 `json:"last_followers,omitempty"`
	// IsPaused is here so that it outlasts a CRON.SET.
	IsPaused bool `json:"paused,omitempty"`
}

// expression returns the expression as the client sent it.
func (s *schedule) expression() timetable.Expression {
	e := timetable.FromStored(s.Expression)
	e.Dialect = cmp.Or(e.Dialect, s.Dialect)
	return e
}

func (s *schedule) table() (timetable.Table, error) {
	zone, zoneErr := zones.Find(s.Zone)
	table, err := timetable.FromStored(s.Expression).Table(zone, s.OriginMs)
	return table, cmp.Or(zoneErr, err)
}

// advance returns the tick to fire now, if there is one, and moves past it.
func (s *schedule) advance(table timetable.Table, nowMs int64, lastIsUnfinished bool) (tickMs int64, fires bool) {
	if s.NextMs > nowMs {
		return 0, false
	}
	isMissed := table.After(s.NextMs) <= nowMs || nowMs-s.NextMs > graceMs
	tickMs = s.NextMs
	switch {
	case tickMs <= s.CatchUpMs:
	case isMissed && s.Misfire == fireAll: // even over an unfinished job, since a crash usually leaves one
		tickMs, s.CatchUpMs = table.FirstOfLatest(mostCaughtUp, tickMs, nowMs), nowMs
	case lastIsUnfinished && s.Overlap == skip, isMissed && s.Misfire == skip:
		s.NextMs, s.Skips = table.After(nowMs), s.Skips+1
		return 0, false
	case isMissed:
		tickMs = table.FirstOfLatest(1, tickMs, nowMs)
	}
	s.LastMs, s.NextMs = tickMs, table.After(tickMs)
	return tickMs, true
}
