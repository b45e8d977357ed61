package linkcsv

import (
	"strings"
	"testing"
	"time"
)

func expectTime(t *testing.T, cell string, order DateOrder, want string) {
	t.Helper()
	ms, err := parseTime(cell, order)
	if got := time.UnixMilli(ms).UTC().Format(time.RFC3339Nano); err != nil || got != want {
		t.Errorf("%q in the order %q: got %s, %v; want %s", cell, order, got, err, want)
	}
}

func TestTimesAsProgramsWriteThem(t *testing.T) {
	for want, cells := range map[string][]string{
		"2027-12-31T00:00:00Z": {
			"2027-12-31", "2027/12/31", "20271231", "31/12/2027", "12/31/2027", "31.12.2027", "31-12-2027",
			"12/31/27", "31-Dec-27", "31DEC2027",
			"Dec 31, 2027", "Friday, December 31st, 2027", "31 December 2027",
			"2027年12月31日", "2027. 12. 31.", "12/31/2027 12:00 AM", "1830211200",
		},
		"2027-12-31T23:59:00Z": {
			"2027-12-31t23:59z", "2027-12-31 23:59:00 UTC", "2027-12-31 23:59:00 +0000 UTC",
			"2028-01-01 05:29:00.0000000 +05:30", "2027-12-31 18:59:00-05",
			"12/31/2027 11:59\u202fPM", "31/12/2027, 23:59", "Fri, 31 Dec 2027 23:59:00 GMT",
			"December 31, 2027 at 11:59:00 pm",
		},
		"2027-12-31T00:00:00.25Z": {"2027-12-31 00:00:00.250000", "1830211200.25", "1830211200250"},
		"2027-08-01T09:05:00Z":    {"1 August 2027 9:05", "2027-8-1 9:05"},
		"2027-03-03T00:00:00Z":    {"3/3/2027"},
		"2099-12-31T00:00:00Z":    {"12/31/99"},
		"1970-01-01T00:00:00Z":    {"0", "never", "infinity", "0000-00-00 00:00:00", "0001-01-01T00:00:00Z"}, // none
	} {
		for _, cell := range cells {
			expectTime(t, cell, "", want)
		}
	}
}

func TestDateOrder(t *testing.T) {
	for order, want := range map[DateOrder]string{
		"dmy": "2003-02-01T00:00:00Z", "mdy": "2003-01-02T00:00:00Z", "ymd": "2001-02-03T00:00:00Z",
	} {
		expectTime(t, "01/02/03", order, want)
		expectTime(t, "2027-01-02", order, "2027-01-02T00:00:00Z")
	}
}

func TestRefusedTimes(t *testing.T) {
	for cause, cells := range map[string][]string{
		"could be 1 February 2027 or 2 January 2027; say which with --date-order": {"01/02/2027", "1.2.2027 10:00"},
		"could be 31 December 2027 or 27 December 2031":                           {"31/12/27"},
		"count of days": {"46752", "46752.5"},
		"is not a time": {
			"31/02/2027", "12/2027", "2027", "soon", "'", "1969-12-31",
			"2027-12-31 25:00", "2027-12-31 10:00 CST", "1.83E+12", "########",
		},
	} {
		for _, cell := range cells {
			if ms, err := parseTime(cell, ""); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %d, %v; want %q", cell, ms, err, cause)
			}
		}
	}
	ms, err := parseTime("12/31/2027", "dmy")
	if err == nil || !strings.Contains(err.Error(), "does not fit --date-order dmy") {
		t.Errorf("a date against the order gave %d, %v", ms, err)
	}
}
