package timetable

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// A Dialect is a scheduler's way of reading an expression.
type Dialect string

// The dialects, as commands and records spell them.
const (
	// Native is our own syntax, which is the library's.
	Native Dialect = ""
	Unix   Dialect = "UNIX"
	Spring Dialect = "SPRING"
	Quartz Dialect = "QUARTZ"
	AWS    Dialect = "AWS"
)

var dialects = []Dialect{Unix, Spring, Quartz, AWS}

// DialectNames lists the dialects that can be asked for.
func DialectNames() (names []string) {
	for _, d := range dialects {
		names = append(names, string(d))
	}
	return names
}

// isQuartzLike is true where Sunday is 1, one day field is ?, and a range may wrap.
func (d Dialect) isQuartzLike() bool { return d == Quartz || d == AWS }

// fieldTexts is an expression's fields, with defaults for those that its dialect lacks.
type fieldTexts struct{ second, minute, hour, day, month, weekday, year string }

func (d Dialect) split(text string) (fieldTexts, error) {
	f := strings.Fields(text)
	switch {
	case d == Unix && len(f) == 5:
		return fieldTexts{"0", f[0], f[1], f[2], f[3], f[4], "*"}, nil
	case (d == Spring || d == Quartz) && len(f) == 6:
		return fieldTexts{f[0], f[1], f[2], f[3], f[4], f[5], "*"}, nil
	case d == Quartz && len(f) == 7:
		return fieldTexts{f[0], f[1], f[2], f[3], f[4], f[5], f[6]}, nil
	case d == AWS && len(f) == 6:
		return fieldTexts{"0", f[0], f[1], f[2], f[3], f[4], f[5]}, nil
	}
	return fieldTexts{}, fmt.Errorf("it has %d fields, not %s", len(f), fieldOrders[d])
}

var fieldOrders = map[Dialect]string{
	Unix:   "5 (minute, hour, day, month, weekday)",
	Spring: "6 (second, minute, hour, day, month, weekday)",
	Quartz: "6 or 7 (second, minute, hour, day, month, weekday, year)",
	AWS:    "6 (minute, hour, day, month, weekday, year)",
}

var (
	awsCron = regexp.MustCompile(`^CRON ?\((.*)\)$`)
	awsRate = regexp.MustCompile(`^RATE ?\( ?(\d+) (MINUTE|HOUR|DAY)S? ?\)$`)

	rateUnits = map[string]time.Duration{"MINUTE": time.Minute, "HOUR": time.Hour, "DAY": 24 * time.Hour}
)

// parse reads an expression by the dialect's rules. The library cannot, since it knows only one numbering and one
// way to step.
func (d Dialect) parse(text string) (Table, error) {
	if d == AWS {
		if strings.HasPrefix(text, "RATE") {
			return parseRate(text)
		}
		text = awsCron.ReplaceAllString(text, "$1")
	}
	f, err := d.split(text)
	if err != nil {
		return Table{}, err
	}
	if d.isQuartzLike() && (f.day == "?") == (f.weekday == "?") {
		return Table{}, errors.New("one of the day and the weekday must be ?, and only one")
	}
	p := fieldParser{dialect: d}
	fields := &cron.SpecSchedule{
		Second: p.bits(seconds, f.second), Minute: p.bits(minutes, f.minute), Hour: p.bits(hours, f.hour),
		Month: p.bits(months, f.month), Year: p.years(f.year), Location: time.UTC, MaxSearchYears: searchYears,
		DowOrDom: d == Unix && !isStarred(f.day) && !isStarred(f.weekday),
	}
	fields.Dom, fields.DomConstraints = p.days(f.day)
	fields.Dow, fields.DowConstraints = p.weekdays(f.weekday)
	if p.err != nil {
		return Table{}, p.err
	}
	if fields.Year != nil {
		fields.MaxSearchYears = years.last - years.first + 1
	}
	if fields.Next(time.Unix(-1, 0)).IsZero() {
		return Table{}, ErrNever
	}
	return Table{fields: fields, daylight: d.daylightRule(f, fields)}, nil
}

func isStarred(field string) bool { return strings.HasPrefix(field, "*") }

func (d Dialect) daylightRule(f fieldTexts, fields *cron.SpecSchedule) daylightRule {
	rule := nativeDaylightRule(fields)
	switch {
	case d == Unix: // cron adjusts only the jobs that run at a particular time.
		isFixed := !isStarred(f.minute) && !isStarred(f.hour)
		rule = daylightRule{makesUpSkipped: isFixed, ignoresRepeated: isFixed}
	case d.isQuartzLike():
		rule.makesUpSkipped = false
	}
	return rule
}

func parseRate(text string) (Table, error) {
	match := awsRate.FindStringSubmatch(text)
	if match == nil {
		return Table{}, errors.New("a rate is in whole minutes, hours or days, such as rate(5 minutes)")
	}
	unit := rateUnits[match[2]]
	most := int64(math.MaxInt64 / unit)
	count, err := strconv.ParseInt(match[1], 10, 64)
	if err != nil || count < 1 || count > most {
		return Table{}, fmt.Errorf("a rate must be from 1 to %d %ss", most, strings.ToLower(match[2]))
	}
	return Table{everyMs: count * unit.Milliseconds()}, nil
}
