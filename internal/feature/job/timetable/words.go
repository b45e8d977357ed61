package timetable

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// words says what a table means, apart from daylight saving. Two readings of an expression agree if their words do.
func (t Table) words() string {
	f := t.fields
	if f == nil {
		return fmt.Sprint("every ", time.Duration(t.everyMs)*time.Millisecond)
	}
	text := timeWords(f) + " " + dayWords(f)
	if f.Month&allMonths != allMonths {
		text += " in " + listWords(members(f.Month&allMonths), func(m int) string { return time.Month(m).String() })
	}
	if f.Year != nil {
		text += " in " + listWords(slices.Sorted(maps.Keys(f.Year)), strconv.Itoa)
	}
	return text
}

func timeWords(f *cron.SpecSchedule) string {
	s, m, h := members(f.Second&allSixty), members(f.Minute&allSixty), members(f.Hour&allHours)
	if len(s) == 1 && len(m) == 1 && len(h) == 1 {
		return fmt.Sprintf("at %02d:%02d:%02d", h[0], m[0], s[0])
	}
	part := func(f field, values []int) string {
		if len(values) > f.last {
			return "every " + f.name
		}
		return f.name + " " + listWords(values, strconv.Itoa)
	}
	return "at " + part(seconds, s) + " of " + part(minutes, m) + " of " + part(hours, h)
}

func dayWords(f *cron.SpecSchedule) string {
	isEither := f.DowOrDom && (f.Dom|f.Dow)&starBit == 0
	anyDay, anyWeekday := f.Dom&allDays == allDays, f.Dow&allWeekdays == allWeekdays
	switch {
	case anyDay && anyWeekday, isEither && (anyDay || anyWeekday):
		return "every day"
	case anyDay:
		return "on " + weekdayWords(f)
	case anyWeekday:
		return "on " + dateWords(f)
	case isEither:
		return "on " + dateWords(f) + " and also on " + weekdayWords(f)
	}
	return "on " + dateWords(f) + " if that is " + weekdayWords(f)
}

func dateWords(f *cron.SpecSchedule) string {
	var parts []string
	if f.Dom&allDays != 0 {
		parts = append(parts, "day "+listWords(members(f.Dom&allDays), strconv.Itoa))
	}
	for _, rule := range f.DomConstraints {
		switch rule.Type {
		case cron.DomLast:
			parts = append(parts, "the last day")
		case cron.DomLastOffset:
			parts = append(parts, fmt.Sprintf("the last day but %d", rule.N))
		case cron.DomLastWeekday:
			parts = append(parts, "the last working day")
		case cron.DomNearestWeekday:
			parts = append(parts, fmt.Sprintf("the working day nearest day %d", rule.N))
		}
	}
	return strings.Join(parts, ", ") + " of the month"
}

var ordinals = map[int]string{1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", lastOccurrence: "last"}

func weekdayWords(f *cron.SpecSchedule) string {
	var parts []string
	if f.Dow&allWeekdays != 0 {
		name := func(day int) string { return time.Weekday(day).String() }
		parts = append(parts, listWords(members(f.Dow&allWeekdays), name))
	}
	for _, rule := range f.DowConstraints {
		parts = append(parts, fmt.Sprintf("the %s %v", ordinals[rule.N], time.Weekday(rule.Weekday)))
	}
	return strings.Join(parts, ", ")
}

func members(bits uint64) (values []int) {
	for v := range 64 {
		if bits&(1<<v) != 0 {
			values = append(values, v)
		}
	}
	return values
}

// listWords names rising values, with "to" for three or more in a row.
func listWords(values []int, name func(int) string) string {
	var parts []string
	for len(values) > 0 {
		run := 1
		for run < len(values) && values[run] == values[0]+run {
			run++
		}
		if run >= 3 {
			parts, values = append(parts, name(values[0])+" to "+name(values[run-1])), values[run:]
		} else {
			parts, values = append(parts, name(values[0])), values[1:]
		}
	}
	return strings.Join(parts, ", ")
}
