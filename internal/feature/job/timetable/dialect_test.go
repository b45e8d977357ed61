package timetable

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/zones"
)

// read takes text as a command does: with no dialect, it is inferred.
func read(dialect Dialect, text string) (Table, error) {
	if dialect == Native {
		return parse(Tidy(text), time.UTC, 0)
	}
	return Expression{Tidy(text), dialect}.Table(time.UTC, 0)
}

func TestDialectTicks(t *testing.T) {
	const layout, berlin = "2006-01-02 15:04:05-07", "Europe/Berlin"
	for _, test := range []struct {
		dialect           Dialect
		text, zone, ticks string // The first time is where it starts. 2027 begins on a Friday.
	}{
		{AWS, "0 12 * * ? *", "UTC", "2027-01-01 00:00:00+00, 2027-01-01 12:00:00+00, 2027-01-02 12:00:00+00"},
		{AWS, " cron( 15 10 ? * 6l 2027-2028 ) ", "UTC", "2028-12-01 00:00:00+00, 2028-12-29 10:15:00+00, never"},
		{AWS, "0 9 ? * 3#2 *", "UTC", "2027-01-01 00:00:00+00, 2027-01-12 09:00:00+00"},
		{AWS, "0 0 1 1 ? 2199", berlin, "2027-01-01 00:00:00+01, 2199-01-01 00:00:00+01, never"},
		{AWS, "rate(5 minutes)", "UTC", "1970-01-01 00:00:00+00, 1970-01-01 00:05:00+00"},
		{Quartz, "0/10 * * * * ? *", "UTC", "2027-01-01 00:00:00+00, 2027-01-01 00:00:10+00, 2027-01-01 00:00:20+00"},
		{Quartz, "0 0 9 ? * 2-6", "UTC", "2027-01-01 00:00:00+00, 2027-01-01 09:00:00+00, 2027-01-04 09:00:00+00"},
		{Quartz, "0 0 9 1W * ?", "UTC", "2027-04-02 00:00:00+00, 2027-05-03 09:00:00+00"},
		{Quartz, "0 0 9 LW * ?", "UTC", "2027-01-01 00:00:00+00, 2027-01-29 09:00:00+00"},
		{Quartz, "0 0 9 L-3 * ?", "UTC", "2027-01-01 00:00:00+00, 2027-01-28 09:00:00+00, 2027-02-25 09:00:00+00"},
		{Spring, "0 0 9 ? * 2-6", "UTC", "2027-01-01 09:00:00+00, 2027-01-02 09:00:00+00, 2027-01-05 09:00:00+00"},
		{Spring, "0 0 9 1-7 * MON", "UTC", "2027-01-01 00:00:00+00, 2027-01-04 09:00:00+00, 2027-02-01 09:00:00+00"},
		{Spring, "0 0 0 29 2 MON", berlin, "2072-03-01 00:00:00+01, 2112-02-29 00:00:00+01"},
		{Unix, "0 9 * * 5L", "UTC", "2027-01-01 00:00:00+00, 2027-01-29 09:00:00+00, 2027-02-26 09:00:00+00"},
		{Unix, "0 0 */2 * 1", "UTC", "2027-01-01 00:00:00+00, 2027-01-11 00:00:00+00, " +
			"2027-01-25 00:00:00+00, 2027-02-01 00:00:00+00"},

		{Unix, "30 2 * * *", berlin, "2027-03-27 02:30:00+01, 2027-03-28 03:00:00+02"},
		{Unix, "30 2 * * *", berlin, "2027-10-31 02:30:00+02, 2027-11-01 02:30:00+01"},
		{Unix, "0 */2 * * *", berlin, "2027-03-28 00:00:00+01, 2027-03-28 04:00:00+02"},
		{Unix, "*/30 2 31 10 *", berlin, "2027-10-31 02:30:00+02, 2027-10-31 02:00:00+01"},
		{Spring, "0 30 2 * * *", berlin, "2027-03-27 02:30:00+01, 2027-03-28 03:00:00+02"},
		{Quartz, "0 30 2 * * ?", berlin, "2027-03-27 02:30:00+01, 2027-03-29 02:30:00+02"},
		{Quartz, "0 30 2 ? 3 1L", berlin, "2027-01-01 00:00:00+01, never"},
		{AWS, "30 2 * * ? *", berlin, "2027-03-27 02:30:00+01, 2027-03-29 02:30:00+02"},
		{AWS, "30 2 * * ? *", berlin, "2027-10-30 02:30:00+02, 2027-10-31 02:30:00+02, 2027-11-01 02:30:00+01"},
	} {
		zone, err := zones.Find(test.zone)
		testkit.Must(t, err)
		table, err := FromStored(Expression{Tidy(test.text), test.dialect}.Stored(zone)).Table(zone, 0)
		testkit.Must(t, err)
		ticks := strings.Split(test.ticks, ", ")
		for i, want := range ticks[1:] {
			from, err := time.Parse(layout, ticks[i])
			testkit.Must(t, err)
			got, tick := "never", table.After(from.UnixMilli())
			if tick != Never {
				got = time.UnixMilli(tick).In(zone).Format(layout)
			}
			if got != want {
				t.Errorf("%s %s after %s: got %s; want %s", test.dialect, test.text, ticks[i], got, want)
			}
		}
	}
}

func TestMeanings(t *testing.T) {
	for _, test := range []struct {
		dialect    Dialect
		text, want string
	}{
		{Unix, "0 9 1-7 * mon", "at 09:00:00 on day 1 to 7 of the month and also on Monday"},
		{Unix, "0 9 1-31 * MON", "at 09:00:00 every day"},
		{Unix, "0 9 1 * */3", "at 09:00:00 on day 1 of the month if that is Sunday, Wednesday, Saturday"},
		{Unix, "0 9 * * FRI-SUN", "at 09:00:00 on Sunday, Friday, Saturday"},
		{Unix, "*/60 9 * jan-mar 7#L", "at 09:00:00 on the last Sunday in January to March"},
		{Spring, "0 0 9 * * */2", "at 09:00:00 on Sunday, Monday, Wednesday, Friday"},
		{Spring, "0 0 9 * * SUN-TUE", "at 09:00:00 on Sunday to Tuesday"},
		{Spring, "0 0 9 ? * THUL,0#2", "at 09:00:00 on the last Thursday, the second Sunday"},
		{Quartz, "0 0 9 ? * */2", "at 09:00:00 on Sunday, Tuesday, Thursday, Saturday"},
		{Quartz, "0 0 9 ? * 6-2/2", "at 09:00:00 on Sunday, Friday"},
		{Quartz, "0 0 9 ? NOV-FEB L", "at 09:00:00 on Saturday in January, February, November, December"},
		{Quartz, "/20 0 9 * * ? 2190/4", "at second 0, 20, 40 of minute 0 of hour 9 every day in 2190, 2194, 2198"},
		{Quartz, "@Daily", "at 00:00:00 every day"},
		{AWS, "0/30 20-2 ? * MON-FRI *", "at second 0 of minute 0, 30 of hour 0 to 2, 20 to 23 on Monday to Friday"},
		{AWS, "@every 90s", "every 1m30s"},

		{Native, "0 12 * * ? *", "at 12:00:00 every day"},
		{Native, "0 18 ? * 2-6 *", "at 18:00:00 on Monday to Friday"},
		{Native, "cron(0 12 1 * ? 2030)", "at 12:00:00 on day 1 of the month in 2030"},
		{Native, "rate(1 day)", "every 24h0m0s"},
		{Native, "0/10 * * * * ? *", "at second 0, 10, 20, 30, 40, 50 of every minute of every hour every day"},
		{Native, "0 0 9 ? * 2-6 *", "at 09:00:00 on Monday to Friday"},
		{Native, "0 0 9 ? * MON-FRI", "at 09:00:00 on Monday to Friday"},
		{Native, "0 0 9 ? * FRIL", "at 09:00:00 on the last Friday"},
		{Native, "0 0 9 ? * 0", "at 09:00:00 on Sunday"},
		{Native, "0 9 * * 5L", "at 09:00:00 on the last Friday"},
		{Native, "0 0 9 * * 5L", "at 09:00:00 on the last Friday"},
		{Native, "0 9 ? * 1", "at 09:00:00 on Monday"},
		{Native, "0 0 9 1-7 * MON", "at 09:00:00 on day 1 to 7 of the month and also on Monday"},
		{Native, "0 9 */10 * 1", "at 09:00:00 on day 1, 11, 21, 31 of the month and also on Monday"},
	} {
		table, err := read(test.dialect, test.text)
		if err != nil || table.words() != test.want {
			t.Errorf("%s %s: got %q, %v; want %q", test.dialect, test.text, table.words(), err, test.want)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, test := range []struct {
		dialect    Dialect
		text, want string
	}{
		{Native, "0 0 9 ? * 2-6", "in SPRING it means at 09:00:00 on Tuesday to Saturday; " +
			"in QUARTZ it means at 09:00:00 on Monday to Friday"},
		{Native, "0 0 9 ? * 6L", "the last Saturday; in QUARTZ it means at 09:00:00 on the last Friday"},
		{Native, "0 0 9 ? * 6#3", "ambiguous"},
		{Native, "0 0 9 ? * */2", "ambiguous"},
		{Native, "0 0 9 25 * 5L", "ambiguous"},
		{Native, "0 12 ? * ? *", "in AWS: one of the day and the weekday"},
		{Native, "0 12 * * * 2030", "in AWS: one of the day and the weekday"},
		{Native, "0 0 12 * * * 2030", "in QUARTZ: one of the day and the weekday"},
		{Native, "*/60 * * * *", "add DIALECT"},
		{Native, "DIALECT UNIX 0 9 * * *", "not valid"},
		{Unix, "0 0 9 * * *", "6 fields, not 5"},
		{Unix, "0 9 ? * 1", "not '?'"},
		{Unix, "0 22-2 * * *", "backwards"},
		{Unix, "*/90 * * * *", "step of the minute must be from 1 to 60"},
		{Unix, "0,,5 * * * *", "not ''"},
		{Spring, "0 0 9 * * SAT-MON", "backwards"},
		{Spring, "0 0 9 * * L", "not 'L'"},
		{Spring, "0 0 9 1-7 * MON#2", "never fire"},
		{Quartz, "0 0 9 * * *", "must be ?"},
		{Quartz, "0 0 9 ? * 0", "from 1 to 7"},
		{Quartz, "0 0 9 ? * 2#6", "from 1 to 5"},
		{Quartz, "0 0 9 1 JAN/3 ?", "after a name"},
		{Quartz, "0 0 9 * * ? 2031-2030", "backwards"},
		{Quartz, "0 0 9 29 2 ? 2027", "never fire"},
		{AWS, "0 9 ? * 3#1,6#3 *", "list"},
		{AWS, "0 9 ? * 2/2 *", "no step"},
		{AWS, "0 9 * * ? 2200", "from 1970 to 2199"},
		{AWS, "rate(0 minutes)", "from 1 to"},
		{AWS, "rate(999999 days)", "from 1 to 106751 days"},
		{AWS, "rate(5 seconds)", "minutes, hours or days"},
	} {
		_, err := read(test.dialect, test.text)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s %s: got %v; want %q", test.dialect, test.text, err, test.want)
		}
	}
}

func TestOtherMeanings(t *testing.T) {
	for text, want := range map[string]string{
		"0 0 9 1-7 * MON": "in SPRING it means at 09:00:00 on day 1 to 7 of the month if that is Monday",
		"0 9 */10 * 1":    "in UNIX it means at 09:00:00 on day 1, 11, 21, 31 of the month if that is Monday",
		"0 12 * * ? *":    "in AWS it means at 12:00:00 every day",
		"0 0 9 ? * 2-6":   "in QUARTZ it means at 09:00:00 on Monday to Friday",
		"0 0 13 * FRI":    "", "30 0 12 * * *": "", "0 0 12 * * ?": "", "@daily": "", "@every 1h": "",
	} {
		if _, got := OtherMeanings(text); got != want {
			t.Errorf("%s: got %q; want %q", text, got, want)
		}
	}
}

// parseNative is all that an older server has.
func TestOlderServerReadsAStoredExpressionRightlyOrRefusesIt(t *testing.T) {
	zone, err := zones.Find("Europe/Berlin")
	testkit.Must(t, err)
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices string) string { return rapid.SampledFrom(strings.Fields(choices)).Draw(t, "field") }
		dialect := rapid.SampledFrom(dialects).Draw(t, "dialect")
		text := fmt.Sprint(pick("0 30 */30"), " ", pick("2 * */2 0-23 22-2"), " ",
			pick("* ? */2 1-31 25-31 L 15W"), " ",
			pick("* 3,10"), " ", pick("* ? 1 */2 SUN 1-7 1L 6#3"))
		shapes := map[Dialect]string{Unix: "%s", Spring: "0 %s", Quartz: "0 %s", AWS: "%s *"}
		text = fmt.Sprintf(shapes[dialect], text)
		e := Expression{text, dialect}
		want, err := e.Table(zone, 0)
		if err != nil {
			return
		}
		stored := e.Stored(zone)
		older, err := parseNative(stored)
		if err != nil {
			if FromStored(stored) != e || errors.Is(err, ErrNever) {
				t.Fatalf("%v is stored as %q: %v", e, stored, err)
			}
			return
		}
		older.zone = zone
		for _, month := range []time.Month{time.March, time.October} {
			tick := time.Date(2027, month, 27, 0, 0, 0, 0, zone).UnixMilli()
			for i := 0; i < 300 && tick != Never; i++ {
				got := older.After(tick)
				tick = want.After(tick)
				if got != tick {
					t.Fatalf("%v: an older server fires at %d, not %d", e, got, tick)
				}
			}
		}
	})
}
