// Package seqcsv reads Leaf's table leaf_alloc, or Tinyid's tiny_id_info, as MySQL's tools and spreadsheets save it.
package seqcsv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/nextid-project/nextid/internal/cli/sheet"
)

const (
	largestFile = 16 << 20
	// A spreadsheet keeps so many digits of a number, and puts zeros in the place of the rest.
	spreadsheetDigits = 15
	largestCache      = 1_000_000_000
)

// A Sequence is how to go on from a row of the table.
type Sequence struct {
	Key string
	// First is the lowest value that the old server has not given. Cache is 0 if the row has no step.
	First, Step, Cache int64
	// WasRoundedUp says that First is higher still, since max_id may have lost digits.
	WasRoundedUp bool
}

// A Row is a sequence, or why its line has none.
type Row struct {
	Sequence
	Line int
	Err  error
}

// A table is that of one of the two servers.
type table struct {
	name, key string
	// columns are in the order of its CREATE TABLE, for a file with no header.
	columns []string
	// hasDelta also means that max_id has itself been given.
	hasDelta bool
}

var tables = []table{
	{"leaf", "biz_tag", []string{"biz_tag", "max_id", "step", "description", "update_time"}, false},
	{"tinyid", "biz_type", []string{
		"id", "biz_type", "begin_id", "max_id", "step", "delta", "remainder", "create_time", "update_time", "version",
	}, true},
}

// IsTable reports whether Read knows a table by this name.
func IsTable(name string) bool {
	return slices.ContainsFunc(tables, func(t table) bool { return t.name == name })
}

var errNoHeader = errors.New("it has no header with max_id, and biz_tag or biz_type; " +
	"if it has all the table's columns in their order, give --table leaf or --table tinyid")

// splitters are the ways in which a file may quote its cells.
var splitters = []func(*sheet.File, rune) iter.Seq[sheet.Row]{(*sheet.File).Rows, (*sheet.File).MySQLRows}

// Read returns the rows of a file. A table's name is needed only if the file has no header.
func Read(file io.Reader, tableName string) ([]Row, error) {
	data, err := io.ReadAll(io.LimitReader(file, largestFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > largestFile {
		return nil, fmt.Errorf("it is larger than %d MiB; import it in parts", largestFile>>20)
	}
	// Nothing in a file says how it is separated and quoted, so the reading that makes most sense of it wins.
	best := reading{err: errNoHeader}
	for _, comma := range sheet.Separators {
		for _, split := range splitters {
			text, err := sheet.Open(bytes.NewReader(data))
			if err != nil {
				return nil, err
			}
			if r := read(slices.Collect(split(text, comma)), tableName); r.isBetterThan(best) {
				best = r
			}
		}
	}
	return best.rows, best.err
}

// A reading is what one way of splitting a file makes of it.
type reading struct {
	rows      []Row
	good      int
	hasHeader bool
	err       error
}

func (r reading) isBetterThan(other reading) bool {
	if r.hasHeader != other.hasHeader {
		return r.hasHeader
	}
	if (r.err == nil) != (other.err == nil) {
		return r.err == nil
	}
	return cmp.Or(r.good-other.good, len(other.rows)-len(r.rows)) > 0
}

// decoration is what the mysql client prints around a table.
var decoration = regexp.MustCompile(`^\s*(\+[-+]+\+|\d+ rows? in set.*|mysql>.*)\s*$`)

func read(rows []sheet.Row, tableName string) (r reading) {
	l, rows := findLayout(rows, tableName)
	r.hasHeader, r.err = l.hasHeader, l.check(tableName)
	if r.err != nil {
		return r
	}
	for _, row := range rows {
		if row.Err == nil && decoration.MatchString(strings.Join(row.Cells, "")) {
			continue
		}
		result := Row{Line: row.Line, Err: row.Err}
		if row.Err == nil {
			result.Sequence, result.Err = l.read(row.Cells)
		}
		r.rows = append(r.rows, result)
		if result.Err == nil {
			r.good++
		}
	}
	return r
}

// A layout is a table, and the columns that a file has of it.
type layout struct {
	table
	header    []string
	hasHeader bool
	places    map[string]int
}

func newLayout(t table, header []string, hasHeader bool) layout {
	l := layout{t, header, hasHeader, map[string]int{}}
	for _, column := range t.columns {
		l.places[column] = sheet.PlaceIn(header, column)
	}
	return l
}

// findLayout also returns the rows below the header.
func findLayout(rows []sheet.Row, tableName string) (layout, []sheet.Row) {
	const longestTitle = 100
	for i, row := range rows[:min(len(rows), longestTitle)] {
		for _, t := range tables {
			if sheet.PlaceIn(row.Cells, t.key) >= 0 && sheet.PlaceIn(row.Cells, "max_id") >= 0 {
				return newLayout(t, row.Cells, true), rows[i+1:]
			}
		}
	}
	for _, t := range tables {
		if t.name == tableName {
			return newLayout(t, t.columns, false), rows
		}
	}
	return layout{}, nil
}

func (l layout) check(tableName string) error {
	switch {
	case l.name == "":
		return errNoHeader
	case tableName != "" && tableName != l.name:
		return fmt.Errorf("its header has %s, so it is not the table of %s", l.key, tableName)
	case l.hasDelta && (l.places["delta"] < 0 || l.places["remainder"] < 0):
		return errors.New("it lacks the column delta or remainder, without which values could meet another site's")
	}
	return nil
}

// A record is a row's cells, and the first error in reading them.
type record struct {
	layout
	cells []string
	err   error
}

func (r *record) text(column string) string {
	if at := r.places[column]; at >= 0 && at < len(r.cells) {
		return strings.TrimSpace(r.cells[at])
	}
	return ""
}

func (r *record) number(column string) int64 {
	n, err := sheet.ParseWhole(r.text(column), 63)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("its %s %w", column, err)
	}
	return n
}

func (l layout) read(cells []string) (s Sequence, err error) {
	width := len(l.header)
	if len(cells) > width && !sheet.IsBlank(cells[width:]) || len(cells) < width && !l.hasHeader {
		return s, fmt.Errorf("it has %d cells, and the table has %d columns", len(cells), width)
	}
	r := record{layout: l, cells: cells}
	s = Sequence{Key: r.text(l.key), Step: 1}
	if s.Key == "" || s.Key == `\N` || !utf8.ValidString(s.Key) {
		return s, fmt.Errorf("its %s is empty, or is not in UTF-8", l.key)
	}
	if at := l.places["max_id"]; at == len(cells)-1 && at < width-1 {
		return s, errors.New("it ends at its max_id, which may be cut short")
	}
	maxID, remainder := r.number("max_id"), int64(0)
	if !sheet.NoValue.MatchString(r.text("step")) {
		s.Cache = r.number("step")
	}
	if l.hasDelta {
		s.Step, remainder = r.number("delta"), r.number("remainder")
	}
	switch {
	case r.err != nil:
		return s, r.err
	case s.Step < 1 || s.Step > math.MaxInt32 || remainder >= s.Step:
		return s, fmt.Errorf("its delta, %d, must be above its remainder, %d, and below 2^31", s.Step, remainder)
	}
	lost := mayHaveLost(maxID)
	first := uint64(maxID) + lost
	if l.hasDelta {
		first++
	}
	step := uint64(s.Step)
	first += (uint64(remainder) + step - first%step) % step
	if first > math.MaxInt64 {
		return s, errors.New("it has no values left below 2^63")
	}
	s.First, s.WasRoundedUp = int64(first), lost > 0
	// The old step counts every number of a range, and a CACHE only those that are this site's.
	s.Cache = min((min(s.Cache, math.MaxInt32)+s.Step-1)/s.Step, largestCache)
	return s, nil
}

// mayHaveLost is the most that a spreadsheet could have taken from a number.
func mayHaveLost(n int64) uint64 {
	unit := int64(math.Pow10(max(0, len(strconv.FormatInt(n, 10))-spreadsheetDigits)))
	if n%unit != 0 {
		return 0
	}
	return uint64(unit - 1)
}
