// Package timetable says when a schedule's ticks are, in Unix milliseconds.
package timetable

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"sort"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zones of its own.

	cron "github.com/netresearch/go-cron"
)

// Never is the tick after the last.
const Never = math.MaxInt64

const (
	longestExpression = 256
	shortestEvery     = 10 * time.Millisecond
	// The rarest days, such as a 29 February that is a Monday, are 40 years apart.
	searchYears = 41
	allHours    = 1<<24 - 1
	allSixty    = 1<<60 - 1
)

// As in crontab, a day of the month and a day of the week are alternatives.
var parser = cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
	cron.Descriptor | cron.DowOrDom | cron.Extended).WithMaxSearchYears(searchYears)

// A Table is either fields in a zone, or an interval from an origin.
type Table struct {
	fields *cron.SpecSchedule
	zone   *time.Location

	everyMs, originMs int64
}

// Tidy makes two spellings of an expression the same.
func Tidy(expression string) string {
	expression = strings.Join(strings.Fields(expression), " ")
	if strings.HasPrefix(expression, "@") {
		return strings.ToLower(expression)
	}
	return strings.ToUpper(expression)
}

// Parse reads a tidy expression. An interval counts from originMs.
func Parse(expression string, zone *time.Location, originMs int64) (Table, error) {
	if len(expression) > longestExpression {
		return Table{}, fmt.Errorf("an expression may have at most %d bytes", longestExpression)
	}
	if text, isInterval := strings.CutPrefix(expression, "@every"); isInterval {
		every, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
		if err != nil || every < shortestEvery || every%time.Millisecond != 0 {
			return Table{}, fmt.Errorf("@every takes whole milliseconds from %v up, such as 250ms, 90s or 24h", shortestEvery)
		}
		return Table{everyMs: every.Milliseconds(), originMs: originMs}, nil
	}
	if strings.Contains(expression, "=") {
		return Table{}, errors.New("give the zone with TZ, not in the expression")
	}
	parsed, err := parser.Parse(expression)
	if err != nil {
		return Table{}, fmt.Errorf("the expression is not valid: %w", err)
	}
	fields, ok := parsed.(*cron.SpecSchedule)
	if ok {
		fields.Location = time.UTC
	}
	// The library takes a lone comma for a field that matches nothing, and would try every second for decades.
	if !ok || fields.Second&allSixty == 0 || fields.Minute&allSixty == 0 || fields.Hour&allHours == 0 || fields.Next(time.UnixMilli(originMs)).IsZero() {
		return Table{}, errors.New("the expression would never fire")
	}
	return Table{fields: fields, zone: zone}, nil
}

var (
	zoneName  = regexp.MustCompile(`^[\w+-]{1,32}(/[\w+-]{1,32}){0,2}$`)
	wordStart = regexp.MustCompile(`(^|[/_-])[a-z]`)
)

// Zone finds a zone by its IANA name. Most work in any letter case.
func Zone(name string) (*time.Location, error) {
	name = strings.TrimSpace(name)
	for _, spelling := range []string{name, wordStart.ReplaceAllStringFunc(strings.ToLower(name), strings.ToUpper), strings.ToUpper(name)} {
		// The machine's own zone could differ between a cluster's servers.
		if zoneName.MatchString(spelling) && !strings.HasPrefix(strings.ToLower(spelling), "local") {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, nil
			}
		}
	}
	return nil, fmt.Errorf("unknown zone %.64q; give a name such as Europe/Berlin", name)
}

// After is the first tick that is later than a time.
func (t Table) After(ms int64) int64 {
	if t.fields == nil {
		return t.originMs + (max(0, ms-t.originMs)/t.everyMs+1)*t.everyMs
	}
	// The library reads the fields in UTC, which stands for the wall clock during one stretch of constant offset.
	namesHours := t.fields.Hour&allHours != allHours
	for from := ms/1000 + 1; ; {
		s := stretchAt(from, t.zone)
		wallFrom := from + s.offset
		if namesHours { // What a repeated hour shows has had its turn. What a skipped one would have shown has it as that ends.
			if from == s.start {
				wallFrom = s.start + s.earlierOffset
			}
			wallFrom = max(wallFrom, s.start+s.earlierOffset)
		}
		wall := t.fields.Next(time.Unix(wallFrom-1, 0))
		if wall.IsZero() {
			return Never
		}
		if tick := max(from, wall.Unix()-s.offset); tick < s.end {
			return 1000 * tick
		}
		from = s.end
	}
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
		s.end = unix + 24*60*60
	}
	return s
}

// FirstOfLatest is the earliest of the last count ticks from first, which is one, through a later time.
func (t Table) FirstOfLatest(count int, first, through int64) int64 {
	skipped := sort.Search(int(through-first), func(skip int) bool {
		tick := first + int64(skip) - 1
		for range count + 1 {
			if tick = t.After(tick); tick > through {
				return true
			}
		}
		return false
	})
	return t.After(first + int64(skipped) - 1)
}
