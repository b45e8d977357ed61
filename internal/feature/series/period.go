package series

import "time"

// A unit is how often a series' counts start again.
type unit uint8

// Each unit's field needs those of the units before it.
const (
	never unit = iota
	year
	month
	day
	hour
)

// A period is the date that a number shows, as the digits YYYYMMDDHH. What the template leaves out is as at the
// period's start. So an hour that a zone has twice is one period. A series with no date has only the period 0.
type period int64

// firstPeriod is the earliest that {YY} can tell from all later ones.
const firstPeriod period = 2000_01_01_00

// at is the period of a time, in that time's zone.
func (u unit) at(t time.Time) period {
	if u == never {
		return 0
	}
	y, m, d := t.Date()
	p := period(y)
	for i, value := range [...]int{int(m), d, t.Hour()} {
		if each := month + unit(i); each > u {
			value = firstPeriod.part(each)
		}
		p = 100*p + period(value)
	}
	return p
}

func (p period) part(u unit) int {
	switch u {
	case year:
		return int(p / 1e6)
	case month:
		return int(p / 1e4 % 100)
	case day:
		return int(p / 100 % 100)
	case hour, never:
	}
	return int(p % 100)
}

// after is the period that is so many later. With 0 it changes only a period that is no date.
func (u unit) after(p period, periods int) period {
	var parts [hour + 1]int
	for each := year; each <= hour; each++ {
		parts[each] = p.part(each)
	}
	parts[u] += periods
	return u.at(time.Date(parts[year], time.Month(parts[month]), parts[day], parts[hour], 0, 0, 0, time.UTC))
}
