package timetable

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/zones"
)

// parse reads an expression as CRON.SET does with no dialect.
func parse(text string, zone *time.Location, originMs int64) (Table, error) {
	expression, err := Infer(text)
	if err != nil {
		return Table{}, err
	}
	return expression.Table(zone, originMs)
}

func tableOf(t testing.TB, expression, zoneName string) Table {
	t.Helper()
	zone, err := zones.Find(zoneName)
	testkit.Must(t, err)
	table, err := parse(Tidy(expression), zone, 0)
	testkit.Must(t, err)
	return table
}

func TestTicks(t *testing.T) {
	const layout = "2006-01-02 15:04:05-07"
	for _, test := range []struct{ expression, zone, ticks string }{ // The first time is where it starts.
		{"30 2 * * *", "Europe/Berlin", "2027-03-27 02:30:00+01, 2027-03-28 03:00:00+02, 2027-03-29 02:30:00+02"},
		{"30 2 * * *", "europe/berlin", "2027-10-30 02:30:00+02, 2027-10-31 02:30:00+02, 2027-11-01 02:30:00+01"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-31 02:10:00+01, 2027-11-01 02:30:00+01"},
		{"0 2,3 * * *", "Europe/Berlin", "2027-03-28 01:59:59+01, 2027-03-28 03:00:00+02, 2027-03-29 02:00:00+02"},
		{"30 * * * *", "America/New_York", "2027-11-07 00:30:00-04, 2027-11-07 01:30:00-04, " +
			"2027-11-07 01:30:00-05, 2027-11-07 02:30:00-05"},
		{"30 * * * *", "America/New_York", "2027-03-14 01:30:00-05, 2027-03-14 03:30:00-04"},
		{" @Daily", "America/Santiago", "2027-09-04 00:00:00-04, 2027-09-05 01:00:00-03, 2027-09-06 00:00:00-03"},
		{"@daily", "Europe/Berlin", "2040-12-30 00:00:00+01, 2040-12-31 00:00:00+01, 2041-01-01 00:00:00+01"},
		{"0 0 13 * fri", "utc", "2027-01-07 00:00:00+00, 2027-01-08 00:00:00+00, 2027-01-13 00:00:00+00"},
		{"15  0 12 * * 7", "UTC", "2027-01-01 00:00:00+00, 2027-01-03 12:00:15+00"},
		{"0 0 L feb *", "UTC", "2027-03-01 00:00:00+00, 2028-02-29 00:00:00+00"},
		{"0 9 * * FRI#3", "UTC", "2027-01-01 00:00:00+00, 2027-01-15 09:00:00+00"},
		{"0 0 29 2 *", "UTC", "2096-03-01 00:00:00+00, 2104-02-29 00:00:00+00"},
		{"@every 90s", "UTC", "1970-01-01 00:01:29+00, 1970-01-01 00:01:30+00, 1970-01-01 00:03:00+00"},
	} {
		table, ticks := tableOf(t, test.expression, test.zone), strings.Split(test.ticks, ", ")
		for i, want := range ticks[1:] {
			from, err := time.Parse(layout, ticks[i])
			testkit.Must(t, err)
			zone, _ := zones.Find(test.zone)
			if got := time.UnixMilli(table.After(from.UnixMilli())).In(zone).Format(layout); got != want {
				t.Errorf("%s after %s: got %s; want %s", test.expression, ticks[i], got, want)
			}
		}
	}
}

// These zones change at midnight, by half an hour, by two hours, and backwards in winter.
func TestDailyJobRunsOnceOnEveryDay(t *testing.T) {
	for _, zone := range []string{
		"Europe/Berlin", "America/Havana", "Australia/Lord_Howe", "Antarctica/Troll", "Europe/Dublin",
		"Africa/Casablanca",
	} {
		for minutes := 0; minutes < 4*60; minutes += 15 {
			table := tableOf(t, fmt.Sprint(minutes%60, " ", minutes/60, " * * *"), zone)
			tick := time.Date(2026, 12, 31, 12, 0, 0, 0, table.zone).UnixMilli()
			for day := 1; day <= 365; day++ {
				tick = table.After(tick)
				got := time.UnixMilli(tick).In(table.zone)
				start, _ := got.ZoneBounds()
				if got.YearDay() != day || got.Hour()*60+got.Minute() != minutes && !got.Equal(start) {
					t.Fatalf("%s, minute %d: day %d has %v", zone, minutes, day, got)
				}
			}
		}
	}
}

func TestFirstOfLatest(t *testing.T) {
	for _, expression := range []string{"@every 250ms", "* * * * * *", "*/7 0 3 * * *"} {
		table := tableOf(t, expression, "UTC")
		ticks := []int64{table.After(0)}
		for range 300 {
			ticks = append(ticks, table.After(slices.Max(ticks)))
		}
		for _, last := range []int{0, 1, 99, 100, 299} {
			for _, through := range []int64{ticks[last], ticks[last+1] - 1} {
				got, want := table.FirstOfLatest(100, ticks[0], through), ticks[max(0, last-99)]
				if got != want {
					t.Errorf("%s through %d: got %d; want %d", expression, through, got, want)
				}
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, expression := range []string{
		"", "* * * *", "* * * * * * *", "60 * * * *", "*/0 * * * *", "0 0 30 2 *",
		"@reboot", "@manual", "@every 9ms", "@every 1d", "@every -1s", "TZ=UTC @daily",
	} {
		if _, err := parse(Tidy(expression), time.UTC, 0); err == nil {
			t.Errorf("%q was taken", expression)
		}
	}
	for _, name := range []string{"Local", "localtime", "../etc/passwd", "Mars/Olympus", "+01:00"} {
		if _, err := zones.Find(name); err == nil {
			t.Errorf("the zone %q was taken", name)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, expression := range []string{
		"*/15 9-17 * * MON-FRI", "1,2 0 22-2 L-3 NOV-FEB *", "0 0 15W * 5#L", "@every 1h30m", "@weekly",
		", * * * * *", "cron(0/5 22-2 ? * 6L 2030)", "0 0 9 LW * ? */2",
	} {
		f.Add(expression, uint32(1798211169))
	}
	zone, err := zones.Find("Australia/Lord_Howe")
	testkit.Must(f, err)
	f.Fuzz(func(t *testing.T, expression string, seconds uint32) {
		from := 1000 * int64(seconds)
		table, err := parse(Tidy(expression), zone, from)
		if err != nil {
			return
		}
		if tick := table.After(from); tick <= from || tick != Never && table.After(tick-1) != tick {
			t.Errorf("%q: %d comes after %d, and %d after a moment before it",
				expression, tick, from, table.After(tick-1))
		}
	})
}

func TestFieldThatMatchesNothingIsRefused(t *testing.T) {
	for _, expression := range []string{
		", * * * * *", ", * * * *", "* , * * *", "* * , * *", "* * * , *", "* * * * ,",
	} {
		_, err := parse(expression, time.UTC, 1798211261000)
		if err == nil || !strings.Contains(err.Error(), "never fire") {
			t.Errorf("%q: got %v", expression, err)
		}
	}
}
