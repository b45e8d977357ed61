package linkcsv

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
)

// A DateOrder says how to read a date such as 01/02/2027. With none, a date must have only one reading.
type DateOrder string

// shortDates has each order's layout. Years of two digits are given their century first.
var shortDates = map[DateOrder]string{"dmy": "2 1 2006", "mdy": "1 2 2006", "ymd": "2006 1 2"}

// ParseDateOrder takes dmy, mdy, ymd or nothing.
func ParseDateOrder(text string) (DateOrder, error) {
	order := DateOrder(strings.ToLower(text))
	if order != "" && shortDates[order] == "" {
		return "", fmt.Errorf("must be dmy, mdy or ymd, not %.40q", text)
	}
	return order, nil
}

var (
	// never is what programs store where they cannot leave a time out.
	never = regexp.MustCompile(`^(0|NEVER|INFINITY|` +
		`0000-00-00([ T]00:00:00(\.0+)?)?|0001-01-01([ T]00:00:00(\.0+)?Z?)?)$`)

	unixTime  = regexp.MustCompile(`^(\d{10}(\.\d+)?|\d{13})$`)
	dayNumber = regexp.MustCompile(`^\d{5}([.,]\d+)?$`)

	dateAndClock = regexp.MustCompile(`^(.+?)(?:(?:T|,? (?:AT )?)(\d\d?:.*))?$`)
	weekday      = regexp.MustCompile(`^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? `)
	dateParts    = regexp.MustCompile(`\d+(?:ST|ND|RD|TH)?|[^-/., 年月日년월일\d]+`)
	// Other zones' names are not taken, since many stand for several.
	utcName = regexp.MustCompile(`(UTC|GMT)$`)
)

// parseTime takes UTC if no zone is given, and gives 0 for a time that stands for none.
func parseTime(cell string, order DateOrder) (unixMs int64, err error) {
	text := strings.Join(strings.Fields(strings.ToUpper(strings.TrimPrefix(cell, "'"))), " ")
	switch {
	case never.MatchString(text):
		return 0, nil
	case unixTime.MatchString(text):
		return parseUnixTime(text)
	case dayNumber.MatchString(text):
		return 0, fmt.Errorf("%.40q looks like a spreadsheet's count of days; "+
			"format that column as dates, and save it again", cell)
	}
	errNoTime := fmt.Errorf("%.40q is not a time from 1970 to 9999 "+
		"written like 2026-12-31 or 2026-12-31T23:59:00Z", cell)
	parts := dateAndClock.FindStringSubmatch(weekday.ReplaceAllString(text, ""))
	if parts == nil {
		return 0, errNoTime
	}
	days := readings(parts[1], order)
	sinceMidnight, err := parseClock(parts[2])
	switch {
	case len(days) == 0 && len(readings(parts[1], "")) > 0:
		return 0, fmt.Errorf("%.40q does not fit --date-order %s", cell, order)
	case len(days) == 0 || err != nil:
		return 0, errNoTime
	case len(days) > 1:
		const inWords = "2 January 2006"
		return 0, fmt.Errorf("%.40q could be %s or %s; say which with --date-order dmy, mdy or ymd",
			cell, days[0].Format(inWords), days[1].Format(inWords))
	}
	unixMs = days[0].Add(sinceMidnight).UnixMilli()
	if unixMs <= 0 || unixMs > clock.LastUnixMs {
		return 0, errNoTime
	}
	return unixMs, nil
}

// parseUnixTime takes seconds, which have ten digits, or milliseconds.
func parseUnixTime(text string) (unixMs int64, err error) {
	whole, fraction, _ := strings.Cut(text, ".")
	return strconv.ParseInt((whole + fraction + "000")[:13], 10, 64)
}

// readings are the days that a date could be.
func readings(date string, order DateOrder) (days []time.Time) {
	parts := dateParts.FindAllString(date, -1)
	for i, part := range parts {
		if part[0] <= '9' {
			parts[i] = strings.TrimRight(part, "STNDRH")
		}
	}
	for _, layout := range layoutsFor(parts, order) {
		day, err := time.Parse(layout, strings.Join(withCentury(parts, layout), " "))
		if err == nil && !slices.ContainsFunc(days, day.Equal) {
			days = append(days, day)
		}
	}
	return days
}

func layoutsFor(parts []string, order DateOrder) []string {
	switch {
	case len(parts) == 1:
		return []string{"20060102"}
	case len(parts) != 3:
		return nil
	case parts[0][0] > '9':
		return []string{"Jan 2 2006", "January 2 2006"}
	case parts[1][0] > '9' && (len(parts[0]) == 4 || order == "ymd" && len(parts[2]) < 4):
		return []string{"2006 Jan 2", "2006 January 2"}
	case parts[1][0] > '9':
		return []string{"2 Jan 2006", "2 January 2006"}
	case len(parts[0]) == 4:
		return []string{shortDates["ymd"]}
	case order != "":
		return []string{shortDates[order]}
	}
	return []string{shortDates["dmy"], shortDates["mdy"], shortDates["ymd"]}
}

// withCentury takes a year of two digits to be from 2000 on, since no short link is older.
func withCentury(parts []string, layout string) []string {
	parts = slices.Clone(parts)
	if at := slices.Index(strings.Fields(layout), "2006"); at >= 0 && len(parts[at]) == 2 {
		parts[at] = "20" + parts[at]
	}
	return parts
}

// parseClock gives a time of day as an offset from that day's midnight in UTC.
func parseClock(text string) (time.Duration, error) {
	text = utcName.ReplaceAllString(strings.ReplaceAll(cmp.Or(text, "0:00"), " ", ""), "")
	for _, ofDay := range []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse(ofDay+zone, text); err == nil {
				return t.Sub(time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)), nil
			}
		}
	}
	return 0, errors.New("not a time of day")
}
