package linkcsv

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"unicode"

	"github.com/nextid-project/nextid/internal/cli/sheet"
)

// A Row is a link, or why its line has none.
type Row struct {
	Link
	Line int
	Err  error
}

// A layout is what the top of a file says of the rest.
type layout struct {
	comma      rune
	headerLine int
	places     []int // of each column, or -1
	customKeys int   // the place of that column, or -1
	width      int
	named      int // the header's cells that are not blank
}

// Read finds the header, and returns the rows below it. A row's error is also the last if the file cannot be read on.
func Read(file io.Reader, order DateOrder) (iter.Seq[Row], error) {
	text, err := sheet.Open(file)
	if err != nil {
		return nil, err
	}
	l, err := findLayout(text)
	if err != nil {
		return nil, err
	}
	return func(visit func(Row) bool) {
		for line := range text.Rows(l.comma) {
			if line.Line <= l.headerLine {
				continue
			}
			row := Row{Line: line.Line, Err: line.Err}
			if row.Err == nil {
				row.Link, row.Err = l.read(line.Cells, order)
			}
			for _, each := range l.withCustomKeys(row, line.Cells) {
				if !visit(each) {
					return
				}
			}
		}
	}, nil
}

func findLayout(text *sheet.File) (layout, error) {
	var best layout
	bestCount := 0
	for _, comma := range sheet.Separators {
		l, count := headerIn(text, comma)
		if count > bestCount {
			best, bestCount = l, count
		}
	}
	if bestCount == 0 {
		return best, errors.New("it has no header with a url column; add a first line such as key,url")
	}
	if best.places[keyColumn] < 0 && best.named > bestCount {
		return best, errors.New("it has no key column, but others that are unknown; " +
			"name one key, or to get new keys, remove them")
	}
	return best, nil
}

// headerIn returns the first row that names the url column, and how many columns that names.
func headerIn(text *sheet.File, comma rune) (l layout, count int) {
	for row := range text.TopRows(comma) {
		cells := row.Cells
		l, count = layout{comma: comma, headerLine: row.Line, width: len(cells)}, 0
		l.customKeys = sheet.PlaceIn(cells, customKeys.names...)
		for _, c := range readColumns {
			place := sheet.PlaceIn(cells, c.names...)
			l.places = append(l.places, place)
			if place >= 0 {
				count++
			}
		}
		if l.places[urlColumn] >= 0 {
			l.named = len(slices.DeleteFunc(cells, func(cell string) bool { return sheet.Squeeze(cell) == "" }))
			return l, count
		}
	}
	return l, 0
}

func (l layout) read(cells []string, order DateOrder) (link Link, err error) {
	// Otherwise a URL would be cut short in silence.
	if len(cells) > l.width && !sheet.IsBlank(cells[l.width:]) {
		return link, fmt.Errorf("it has %d cells, and the header has %d; put a URL that has a %q in quotes",
			len(cells), l.width, l.comma)
	}
	for i, c := range readColumns {
		if at := l.places[i]; at >= 0 && at < len(cells) {
			if cell := strings.TrimSpace(cells[at]); !c.empty.MatchString(cell) {
				if err := c.read(&link, cell, order); err != nil {
					return link, fmt.Errorf("its %s %w", c.names[0], err)
				}
			}
		}
	}
	switch {
	case link.URL == "":
		return link, errors.New("it has no url")
	case link.Key == "" && link != Link{URL: link.URL}:
		return link, errors.New("it has no key, which only a row with nothing but a url may lack")
	}
	return link, nil
}

// withCustomKeys adds a link for each of a row's other short URLs.
// The visits stay with the first, so none counts twice.
func (l layout) withCustomKeys(row Row, cells []string) []Row {
	rows := []Row{row}
	if row.Err != nil || l.customKeys < 0 || l.customKeys >= len(cells) {
		return rows
	}
	shortURLs := cells[l.customKeys]
	if noValue.MatchString(strings.TrimSpace(shortURLs)) {
		return rows
	}
	isSeparator := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;|", r) }
	for cell := range strings.FieldsFuncSeq(shortURLs, isSeparator) {
		other := row
		other.Visits, other.LastVisitMs, other.VisitsByDay = 0, 0, ""
		if err := readKey(&other.Key, cell); err != nil {
			other.Err = fmt.Errorf("its custom link %w", err)
		}
		if other.Key != row.Key {
			rows = append(rows, other)
		}
	}
	return rows
}
