// Package sheet reads tables as spreadsheets and database tools save them.
package sheet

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
	// Separators are those that a file may have between its cells.
	Separators = ",;\t|"
	// A header is looked for in so many bytes.
	preview = 64 << 10
	// longestRow keeps a quote that is never closed from taking a whole file into memory.
	longestRow = 1 << 20
)

var errLongRow = fmt.Errorf("the row is longer than %d bytes; is a quote not closed?", longestRow)

// A Row is the cells that start on a line, or why it has none.
type Row struct {
	Cells []string
	Line  int
	Err   error
}

// A File is text, whose rows can be read once.
type File struct {
	top    []byte
	source *rowSource
}

// Open reads the start of a file, in UTF-8 or with a byte order mark.
func Open(file io.Reader) (*File, error) {
	text := bufio.NewReaderSize(transform.NewReader(file, textunicode.BOMOverride(encoding.Nop.NewDecoder())), preview)
	top, err := text.Peek(preview)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.IndexByte(top, 0) >= 0 {
		return nil, errors.New("it is not text; save it as CSV in UTF-8")
	}
	source := &rowSource{text: text, endsLinesInCR: !bytes.Contains(top, []byte("\n"))}
	return &File{source.withNewlines(slices.Clone(top)), source}, nil
}

// TopRows are those of the file's start, which may be read again and again. The last may be cut short.
func (f *File) TopRows(comma rune) iter.Seq[Row] {
	return (&rowSource{text: bytes.NewReader(f.top)}).rows(comma)
}

// Rows reads the file as CSV, and leaves out blank rows. A row's error is also the last if the file cannot be read on.
func (f *File) Rows(comma rune) iter.Seq[Row] { return f.source.rows(comma) }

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

func (s *rowSource) rows(comma rune) iter.Seq[Row] {
	return func(visit func(Row) bool) {
		rows := csv.NewReader(s)
		rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = comma, -1, comma != '\t'
		for ; ; s.taken = 0 {
			cells, err := rows.Read()
			var row Row
			switch syntax, isSyntax := errors.AsType[*csv.ParseError](err); {
			case errors.Is(err, io.EOF):
				return
			case isSyntax:
				row.Line = syntax.StartLine
				row.Err = fmt.Errorf("a quote is out of place, so all up to line %d is left out; "+
					`put such a cell in quotes, and write each " in it as ""`, syntax.Line)
			case err != nil:
				visit(Row{Line: s.lines + 1, Err: err})
				return
			case IsBlank(cells):
				continue
			default:
				row.Cells = cells
				row.Line, _ = rows.FieldPos(0)
			}
			if !visit(row) {
				return
			}
		}
	}
}

// PlaceIn finds the first of the names that a header has, whatever its case, spaces and marks. It returns -1 for none.
func PlaceIn(header []string, names ...string) int {
	for _, name := range names {
		if at := slices.IndexFunc(header, func(cell string) bool { return Squeeze(cell) == Squeeze(name) }); at >= 0 {
			return at
		}
	}
	return -1
}

// Squeeze keeps a name's letters and digits, in lower case.
func Squeeze(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// IsBlank reports whether the cells hold nothing but spaces.
func IsBlank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }
