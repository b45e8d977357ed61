// Package linkcsv reads and writes short links as CSV, including what spreadsheets and other shorteners save.
package linkcsv

import (
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/nextid-project/nextid/internal/cli/sheet"
)

// A Link is one row. Its zero values are empty cells.
type Link struct {
	Key, URL, Kind         string
	Permanent, PassesQuery bool
	// Tags and VisitsByDay are as LINK.RESTORE takes them.
	Tags, VisitsByDay                 string
	Visits, MaxVisits                 int64
	CreatedMs, ExpiresMs, LastVisitMs int64
}

// A column has our name for it first, and then those of Bitly, Shlink, YOURLS and Kutt, as sheet.Squeeze leaves them.
type column struct {
	names []string
	empty *regexp.Regexp
	write func(Link) string
	read  func(link *Link, cell string, order DateOrder) error
}

var columns = []column{
	{
		[]string{
			"key", "alias", "shortcode", "keyword", "address", "slug", "code",
			"shorturl", "shortlink", "bitlink", "link",
		},
		noKey,
		func(l Link) string { return asText(l.Key) },
		func(l *Link, cell string, _ DateOrder) error { return readKey(&l.Key, cell) },
	},
	textColumn(func(l *Link) *string { return &l.URL },
		"url", "longurl", "target", "originalurl", "destination", "destinationurl"),
	{
		[]string{"kind"},
		noValue,
		func(l Link) string { return l.Kind },
		func(l *Link, cell string, _ DateOrder) error { return readKind(&l.Kind, cell) },
	},
	yesNoColumn(func(l *Link) *bool { return &l.Permanent }, "permanent"),
	countColumn(func(l *Link) *int64 { return &l.Visits }, "visits", "clicks", "visitcount", "totalclicks"),
	countColumn(func(l *Link) *int64 { return &l.MaxVisits }, "max_visits"),
	timeColumn(func(l *Link) *int64 { return &l.CreatedMs }, "created", "createdat", "datecreated", "timestamp"),
	timeColumn(func(l *Link) *int64 { return &l.ExpiresMs }, "expires", "expiresat", "validuntil", "expirein"),
	timeColumn(func(l *Link) *int64 { return &l.LastVisitMs }, "last_visit"),
	yesNoColumn(func(l *Link) *bool { return &l.PassesQuery }, "pass_query", "forwardquery"),
	{
		[]string{"tags"},
		noKey,
		func(l Link) string { return asText(l.Tags) },
		func(l *Link, cell string, _ DateOrder) error { return readTags(&l.Tags, cell) },
	},
	textColumn(func(l *Link) *string { return &l.VisitsByDay }, "visits_by_day"),
}

// readColumns adds the columns that are read but never written.
var readColumns = append(slices.Clip(columns),
	column{names: []string{"password"}, empty: noPassword, read: refuseRestricted},
	column{names: []string{"banned"}, empty: noValue, read: refuseRestricted},
)

// customKeys is Bitly's column for a link's other short URLs.
var customKeys = column{names: []string{"custombitlink", "custombitlinks", "customlink", "customlinks"}}

const keyColumn, urlColumn = 0, 1

func textColumn(field func(*Link) *string, names ...string) column {
	write := func(l Link) string { return *field(&l) }
	read := func(l *Link, cell string, _ DateOrder) error {
		*field(l) = cell
		return nil
	}
	return column{names, noValue, write, read}
}

func yesNoColumn(field func(*Link) *bool, names ...string) column {
	write := func(l Link) string { return map[bool]string{true: "yes", false: "no"}[*field(&l)] }
	read := func(l *Link, cell string, _ DateOrder) error { return readYesNo(field(l), cell) }
	return column{names, noValue, write, read}
}

func countColumn(field func(*Link) *int64, names ...string) column {
	parse := func(cell string, _ DateOrder) (int64, error) { return sheet.ParseWhole(cell, 53) }
	return numberColumn(field, names, parse, func(n int64) string { return strconv.FormatInt(n, 10) })
}

func timeColumn(field func(*Link) *int64, names ...string) column {
	format := func(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z") }
	return numberColumn(field, names, parseTime, format)
}

func numberColumn(
	field func(*Link) *int64, names []string, parse func(string, DateOrder) (int64, error), format func(int64) string,
) column {
	write := func(l Link) string {
		if *field(&l) == 0 {
			return ""
		}
		return format(*field(&l))
	}
	return column{names, noValue, write, func(l *Link, cell string, order DateOrder) (err error) {
		*field(l), err = parse(cell, order)
		return err
	}}
}

// notText is the keys that a spreadsheet might take for a formula, a number, a date or a truth value.
// Of those that start with a CJK letter, only a date is at risk, such as 令和8年1月2日 or 三月.
var notText = regexp.MustCompile(`(?i)^([^a-z\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]|` +
	`\p{Han}*[\pN一二三四五六七八九十元][年月]|(true|false|wahr|falsch|vrai|faux)$|` +
	`(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./]?\d)`)

func asText(key string) string {
	if notText.MatchString(key) {
		return "'" + key
	}
	return key
}

// A Writer starts with the header.
type Writer struct{ rows *csv.Writer }

// NewWriter leaves errors to Flush.
func NewWriter(to io.Writer) Writer {
	w := Writer{csv.NewWriter(to)}
	w.write(func(c column) string { return c.names[0] })
	return w
}

// Write adds a row.
func (w Writer) Write(link Link) { w.write(func(c column) string { return c.write(link) }) }

func (w Writer) write(cell func(column) string) {
	cells := make([]string, len(columns))
	for i, c := range columns {
		cells[i] = cell(c)
	}
	_ = w.rows.Write(cells)
}

// Flush reports any error so far.
func (w Writer) Flush() error {
	w.rows.Flush()
	return w.rows.Error()
}
