package linkcsv

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/encoding"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// The header is looked for in so many bytes.
	preview = 64 << 10
	// longestRow keeps a quote that is never closed from taking a whole file into memory.
	longestRow = 1 << 20
)

var errLongRow = fmt.Errorf("the row is longer than %d bytes; is a quote not closed?", longestRow)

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
	text := bufio.NewReaderSize(transform.NewReader(file, textunicode.BOMOverride(encoding.Nop.NewDecoder())), preview)
	top, err := text.Peek(preview)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.IndexByte(top, 0) >= 0 {
		return nil, errors.New("it is not text; save it as CSV in UTF-8")
	}
	source := &rowSource{text: text, endsLinesInCR: !bytes.Contains(top, []byte("\n"))}
	l, err := findLayout(source.withNewlines(slices.Clone(top)))
	if err != nil {
		return nil, err
	}
	return func(visit func(Row) bool) {
		for rows := newReader(source, l.comma); ; source.taken = 0 {
			cells, err := rows.Read()
			row := Row{Err: err}
			syntax, isSyntax := errors.AsType[*csv.ParseError](err)
			switch {
			case errors.Is(err, io.EOF):
				return
			case isSyntax:
				row.Line, row.Err = syntax.StartLine, fmt.Errorf(`a quote is out of place, so all up to line %d is left out; put such a cell in quotes, and write each " in it as ""`, syntax.Line)
			case err != nil:
				visit(Row{Line: source.lines + 1, Err: err})
				return
			default:
				row.Line, _ = rows.FieldPos(0)
				row.Link, row.Err = l.read(cells, order)
			}
			if row.Line <= l.headerLine || !isSyntax && isBlank(cells) {
				continue
			}
			for _, each := range l.withCustomKeys(row, cells) {
				if !visit(each) {
					return
				}
			}
		}
	}, nil
}

// A rowSource bounds what one row may read, and mends the line ends of old Macs.
type rowSource struct {
	text          io.Reader
	endsLinesInCR bool
	taken, lines  int
}

func (s *rowSource) Read(buffer []byte) (int, error) {
	if s.taken > longestRow {
		return 0, errLongRow
	}
	n, err := s.text.Read(buffer)
	s.taken, s.lines = s.taken+n, s.lines+bytes.Count(s.withNewlines(buffer[:n]), []byte("\n"))
	return n, err
}

func (s *rowSource) withNewlines(text []byte) []byte {
	if s.endsLinesInCR {
		copy(text, bytes.ReplaceAll(text, []byte("\r"), []byte("\n")))
	}
	return text
}

func newReader(text io.Reader, comma rune) *csv.Reader {
	rows := csv.NewReader(text)
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = comma, -1, comma != '\t'
	return rows
}

func findLayout(top []byte) (layout, error) {
	var best layout
	bestCount := 0
	for _, comma := range ",;\t|" {
		l, count := headerIn(newReader(bytes.NewReader(top), comma))
		if count > bestCount {
			best, bestCount = l, count
		}
	}
	if bestCount == 0 {
		return best, errors.New("it has no header with a url column; add a first line such as key,url")
	}
	if best.places[keyColumn] < 0 && best.named > bestCount {
		return best, errors.New("it has no key column, but others that are unknown; name one key, or to get new keys, remove them")
	}
	return best, nil
}

// headerIn returns the first row that names the url column, and how many columns that names.
func headerIn(rows *csv.Reader) (l layout, count int) {
	for {
		cells, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return l, 0
		}
		l, count = layout{comma: rows.Comma, width: len(cells), customKeys: customKeys.placeIn(cells)}, 0
		for _, c := range readColumns {
			if l.places = append(l.places, c.placeIn(cells)); l.places[len(l.places)-1] >= 0 {
				count++
			}
		}
		if err == nil && l.places[urlColumn] >= 0 {
			l.headerLine, _ = rows.FieldPos(0)
			l.named = len(slices.DeleteFunc(cells, func(cell string) bool { return squeeze(cell) == "" }))
			return l, count
		}
	}
}

func (c column) placeIn(header []string) int {
	for _, name := range c.names {
		if at := slices.IndexFunc(header, func(cell string) bool { return squeeze(cell) == squeeze(name) }); at >= 0 {
			return at
		}
	}
	return -1
}

func squeeze(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func isBlank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

func (l layout) read(cells []string, order DateOrder) (link Link, err error) {
	// Otherwise a URL would be cut short in silence.
	if len(cells) > l.width && !isBlank(cells[l.width:]) {
		return link, fmt.Errorf("it has %d cells, and the header has %d; put a URL that has a %q in quotes", len(cells), l.width, l.comma)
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

// withCustomKeys adds a link for each of a row's other short URLs. The visits stay with the first, so none counts twice.
func (l layout) withCustomKeys(row Row, cells []string) []Row {
	rows := []Row{row}
	if row.Err != nil || l.customKeys < 0 || l.customKeys >= len(cells) || noValue.MatchString(strings.TrimSpace(cells[l.customKeys])) {
		return rows
	}
	for cell := range strings.FieldsFuncSeq(cells[l.customKeys], func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;|", r) }) {
		other := row
		other.Visits, other.LastVisitMs = 0, 0
		if err := readKey(&other.Key, cell); err != nil {
			other.Err = fmt.Errorf("its custom link %w", err)
		}
		if other.Key != row.Key {
			rows = append(rows, other)
		}
	}
	return rows
}
