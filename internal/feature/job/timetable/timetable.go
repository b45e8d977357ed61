// Package timetable says when a schedule's ticks are, in Unix milliseconds.
package timetable

import (
	"errors"
	"fmt"
	"math"
	"sort"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// Never is the tick after the last.
const Never = math.MaxInt64

const (
	longestExpression = 256
	shortestEvery     = 10 * time.Millisecond
	// The rarest days, such as a 29 February that is a Monday, are 40 years apart.
	searchYears = 41
	daySeconds  = 24 * 60 * 60
)

// The library keeps each field as bits.
const (
	allSixty    = 1<<60 - 1
	allHours    = 1<<24 - 1
	allDays     = 1<<32 - 2
	allMonths   = 1<<13 - 2
	allWeekdays = 1<<7 - 1
	starBit     = 1 << 63 // The field was * or ?.
)

// ErrNever refuses an expression that has no tick.
var ErrNever = errors.New("the expression would never fire")

// As in crontab, a day of the month and a day of the week are alternatives.
var parser = cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
	cron.Descriptor | cron.DowOrDom | cron.Extended).WithMaxSearchYears(searchYears)

// A Table is either fields in a zone, or an interval from an origin.
type Table struct {
	fields   *cron.SpecSchedule
	zone     *time.Location
	daylight daylightRule

	everyMs, originMs int64
}

// A daylightRule says what becomes of the ticks in an hour that the clocks skip, or repeat.
type daylightRule struct{ makesUpSkipped, ignoresRepeated bool }

// A job that runs in every hour keeps its pace, and any other runs once.
func nativeDaylightRule(fields *cron.SpecSchedule) daylightRule {
	namesHours := fields.Hour&allHours != allHours
	return daylightRule{makesUpSkipped: namesHours, ignoresRepeated: namesHours}
}

// Tidy makes two spellings of an expression the same.
func Tidy(expression string) string {
	expression = strings.Join(strings.Fields(expression), " ")
	if strings.HasPrefix(expression, "@") {
		return strings.ToLower(expression)
	}
	return strings.ToUpper(expression)
}

// parseNative must keep its meanings, since stored schedules and older servers rely on them.
func parseNative(expression string) (Table, error) {
	if text, isInterval := strings.CutPrefix(expression, "@every"); isInterval {
		every, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
		if err != nil || every < shortestEvery || every%time.Millisecond != 0 {
			return Table{}, fmt.Errorf("@every takes whole milliseconds from %v up, such as 250ms, 90s or 24h",
				shortestEvery)
		}
		return Table{everyMs: every.Milliseconds()}, nil
	}
	parsed, err := parser.Parse(expression)
	if err != nil {
		return Table{}, fmt.Errorf("the expression is not valid: %w", err)
	}
	fields, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return Table{}, ErrNever
	}
	fields.Location = time.UTC
	// The library takes a lone comma for a field that matches nothing, and would try every second for decades.
	matchesNoTime := fields.Second&allSixty == 0 || fields.Minute&allSixty == 0 || fields.Hour&allHours == 0
	if matchesNoTime || fields.Next(time.Unix(0, 0)).IsZero() {
		return Table{}, ErrNever
	}
	return Table{fields: fields, daylight: nativeDaylightRule(fields)}, nil
}

// After is the first tick that is later than a time.
func (t Table) After(ms int64) int64 {
	if t.fields == nil {
		return t.originMs + (max(0, ms-t.originMs)/t.everyMs+1)*t.everyMs
	}
	// The library reads the fields in UTC, which stands for the wall clock during one stretch of constant offset.
	// The search has an end, since every tick may fall in an hour that is skipped.
	end := ms/1000 + int64(t.fields.MaxSearchYears)*366*daySeconds
	for from := ms/1000 + 1; from < end; {
		s := stretchAt(from, t.zone)
		wallFrom := from + s.offset
		// A tick in a skipped hour fires as that hour ends.
		if t.daylight.makesUpSkipped && from == s.start {
			wallFrom = min(wallFrom, s.start+s.earlierOffset)
		}
		// A tick in a repeated hour has fired already, the first time round.
		if t.daylight.ignoresRepeated {
			wallFrom = max(wallFrom, s.start+s.earlierOffset)
		}
		wall := t.fields.Next(time.Unix(wallFrom-1, 0))
		if wall.IsZero() {
			return Never
		}
		if tick := max(from, wall.Unix()-s.offset); tick < s.end {
			return 1000 * tick
		}
		// No change of the clocks is as long as this, so the stretches until just before the match have no tick.
		const margin = 2 * daySeconds
		if s.end-from > margin {
			from = max(s.end, wall.Unix()-margin)
		} else {
			from = s.end
		}
	}
	return Never
}

// A stretch is a time during which a zone's offset does not change, in Unix seconds.
type stretch struct{ start, end, offset, earlierOffset int64 }

func stretchAt(unix int64, zone *time.Location) stretch {
	t := time.Unix(unix, 0).In(zone)
	start, end := t.ZoneBounds()
	_, offset := t.Zone()
	_, earlierOffset := start.Add(-time.Second).In(zone).Zone()
	s := stretch{start.Unix(), end.Unix(), int64(offset), int64(earlierOffset)}
	if end.IsZero() {
		s.end = math.MaxInt64
	}
	// Beyond a zone's listed changes, Go ends each year's last stretch after 365 days, even in a leap year.
	if s.end <= unix {
		s.end = unix + daySeconds
	}
	return s
}

// FirstOfLatest takes the ticks from first, which must be a tick, through a later time. It returns the earliest of
// the last count of them.
func (t Table) FirstOfLatest(count int, first, through int64) int64 {
	skipped := sort.Search(int(through-first), func(skip int) bool {
		tick := first + int64(skip) - 1
		for range count + 1 {
			tick = t.After(tick)
			if tick > through {
				return true
			}
		}
		return false
	})
	return t.After(first + int64(skipped) - 1)
}
