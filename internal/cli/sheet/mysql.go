package sheet

import (
	"bytes"
	"io"
	"iter"
	"strings"
)

// MySQLRows is Rows for what SELECT INTO OUTFILE, mysqldump --tab and mysql --batch write. There a backslash
// escapes the next byte, and a quote is text unless it encloses a cell. Between tabs, it never does.
// The whole file is taken into memory.
func (f *File) MySQLRows(comma rune) iter.Seq[Row] {
	return func(visit func(Row) bool) {
		text, err := io.ReadAll(f.source.text)
		if err != nil {
			visit(Row{Line: 1, Err: err})
			return
		}
		text = f.source.withNewlines(text)
		for line := 1; len(text) > 0; {
			row, rest := Row{Line: line}, text
			for hasMore := true; hasMore; {
				var cell string
				cell, rest, hasMore = cutMySQLCell(rest, byte(comma))
				row.Cells = append(row.Cells, cell)
			}
			if !IsBlank(row.Cells) && !visit(row) {
				return
			}
			line, text = line+bytes.Count(text[:len(text)-len(rest)], []byte("\n")), rest
		}
	}
}

// escaped has what follows a backslash, and unescaped what that means.
const escaped, unescaped = "0bnrtZ", "\x00\b\n\r\t\x1a"

func cutMySQLCell(text []byte, comma byte) (cell string, rest []byte, hasMore bool) {
	var value []byte
	isEnclosed := comma != '\t' && bytes.HasPrefix(text, []byte(`"`))
	if isEnclosed {
		text = text[1:]
	}
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\' && i+1 < len(text) && text[i+1] != 'N': // \N stays, since it stands for NULL.
			i++
			if at := strings.IndexByte(escaped, text[i]); at >= 0 {
				value = append(value, unescaped[at])
			} else {
				value = append(value, text[i])
			}
		case isEnclosed && b == '"':
			isEnclosed = false
		case !isEnclosed && (b == comma || b == '\n'):
			return string(value), text[i+1:], b == comma
		default:
			value = append(value, b)
		}
	}
	return string(value), nil, false
}
