package timetable

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	cron "github.com/netresearch/go-cron"
)

// A field is the values that one place in an expression may have.
type field struct {
	name        string
	first, last int
	names       []string // of the values from first on
}

var (
	seconds = field{"second", 0, 59, nil}
	minutes = field{"minute", 0, 59, nil}
	hours   = field{"hour", 0, 23, nil}
	days    = field{"day", 1, 31, nil}
	months  = field{"month", 1, 12, strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")}
	years   = field{"year", 1970, 2199, nil}

	weekdayNames   = strings.Fields("SUN MON TUE WED THU FRI SAT")
	unixWeekdays   = field{weekdayField, 0, 7, weekdayNames}
	quartzWeekdays = field{weekdayField, 1, 7, weekdayNames}

	lastOffsets = field{"number after L-", 1, 30, nil}
	occurrences = field{"number after #", 1, 5, nil}
)

const (
	weekdayField = "weekday"
	// lastOccurrence is how the library says "the last in the month".
	lastOccurrence = -1
)

// A fieldParser reads fields in a dialect, and keeps the first error.
type fieldParser struct {
	dialect Dialect
	err     error
}

func (p *fieldParser) failf(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

// value reads a number or a name. After an error it is still within the field.
func (p *fieldParser) value(f field, text string) int {
	if p.dialect == Spring && f.name == weekdayField && text == "SUN" {
		return 7
	}
	if at := slices.Index(f.names, text); at >= 0 {
		return f.first + at
	}
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || int(n) < f.first || int(n) > f.last {
		p.failf("the %s must be from %d to %d, not '%s'", f.name, f.first, f.last, text)
		return f.first
	}
	return int(n)
}

// bounds reads what comes before a step.
func (p *fieldParser) bounds(f field, text string, hasStep bool) (low, high int) {
	isWeekday := f.name == weekdayField
	if text == "*" || text == "" && hasStep && p.dialect == Quartz {
		if isWeekday && p.dialect == Spring { // Its week starts on Monday, which shows in */2.
			return 1, f.last
		}
		return f.first, f.last
	}
	lowText, highText, isRange := strings.Cut(text, "-")
	low = p.value(f, lowText)
	switch {
	case isRange:
		high = p.value(f, highText)
	case hasStep:
		return low, f.last
	default:
		return low, low
	}
	switch {
	case isWeekday && p.dialect == Spring && low == 7:
		low = 0
	case isWeekday && p.dialect == Unix && low > 0 && high == 0:
		high = 7
	}
	mayWrap := p.dialect.isQuartzLike() && f.name != years.name
	if low > high && !mayWrap {
		p.failf("the %s range %s runs backwards; write it as two", f.name, text)
	}
	return low, high
}

// values expands one item of a list, such as 5, MON-FRI or 10-40/5.
func (p *fieldParser) values(f field, item string) (values []int) {
	span, stepText, hasStep := strings.Cut(item, "/")
	low, high := p.bounds(f, span, hasStep)
	size, step := f.last-f.first+1, 1
	if hasStep {
		// A longer step is meant as an interval, but would start again with each hour or day.
		step = p.value(field{"step of the " + f.name, 1, size, nil}, stepText)
	}
	switch {
	case hasStep && p.dialect == Quartz && strings.ContainsAny(span, "ADFJMNOSTW"):
		p.failf("Quartz ignores the step after a name in %s; use numbers", item)
	case hasStep && p.dialect == AWS && f.name == weekdayField:
		p.failf("the weekday takes no step")
	}
	if high < low {
		high += size
	}
	for v := low; v <= high; v += step {
		values = append(values, f.first+(v-f.first)%size)
	}
	return values
}

func (p *fieldParser) bits(f field, list string) (bits uint64) {
	for item := range strings.SplitSeq(list, ",") {
		for _, v := range p.values(f, item) {
			bits |= 1 << v
		}
	}
	return bits
}

// years gives nil for every year.
func (p *fieldParser) years(list string) map[int]struct{} {
	if list == "*" {
		return nil
	}
	set := map[int]struct{}{}
	for item := range strings.SplitSeq(list, ",") {
		for _, year := range p.values(years, item) {
			set[year] = struct{}{}
		}
	}
	return set
}

func (p *fieldParser) days(list string) (bits uint64, rules []cron.DomConstraint) {
	if list == "?" && p.dialect != Unix {
		return allDays, nil
	}
	for item := range strings.SplitSeq(list, ",") {
		switch {
		case item == "L":
			rules = append(rules, cron.DomConstraint{Type: cron.DomLast})
		case item == "LW":
			rules = append(rules, cron.DomConstraint{Type: cron.DomLastWeekday})
		case strings.HasPrefix(item, "L-"):
			rules = append(rules, cron.DomConstraint{Type: cron.DomLastOffset, N: p.value(lastOffsets, item[2:])})
		case strings.HasSuffix(item, "W"):
			day := p.value(days, strings.TrimSuffix(item, "W"))
			rules = append(rules, cron.DomConstraint{Type: cron.DomNearestWeekday, N: day})
		default:
			bits |= p.bits(days, item)
		}
	}
	return bits, rules
}

// weekdays numbers the days as the library does, from 0 for Sunday.
func (p *fieldParser) weekdays(list string) (bits uint64, rules []cron.DowConstraint) {
	if list == "?" && p.dialect != Unix {
		return allWeekdays, nil
	}
	f := unixWeekdays
	if p.dialect.isQuartzLike() {
		f = quartzWeekdays
		if strings.Contains(list, ",") && strings.ContainsAny(list, "L#") {
			p.failf("a weekday with L or # cannot be in a list")
		}
		if list == "L" { // the last day of the week
			list = "SAT"
		}
	}
	for item := range strings.SplitSeq(list, ",") {
		day, nth, hasNth := strings.Cut(item, "#")
		rule := cron.DowConstraint{N: lastOccurrence}
		switch {
		case nth == "L" && p.dialect == Unix:
		case hasNth:
			rule.N = p.value(occurrences, nth)
		case len(item) > 1 && strings.HasSuffix(item, "L"):
			day = item[:len(item)-1]
		default:
			bits |= p.bits(f, item) >> f.first
			continue
		}
		rule.Weekday = (p.value(f, day) - f.first) % 7
		rules = append(rules, rule)
	}
	return cron.NormalizeDOW(bits), rules
}
