package command

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"
)

// A Reply encodes replies in RESP2 or RESP3. An aggregate is its header,
// followed by one call for each element.
type Reply struct {
	// Buffer holds what is encoded so far.
	Buffer []byte
	RESP3  bool
}

// Len is the number of bytes encoded.
func (r *Reply) Len() int { return len(r.Buffer) }

// Truncate takes back all that was written since Len returned length.
func (r *Reply) Truncate(length int) { r.Buffer = r.Buffer[:length] }

// BulkSize is the most that a bulk string of the given length takes, for [Client.Reserve].
func BulkSize(length int) int { return length + len("$123456789\r\n\r\n") }

// OK writes the status OK.
func (r *Reply) OK() { r.Buffer = redcon.AppendOK(r.Buffer) }

// Status writes a simple string.
func (r *Reply) Status(text string) { r.Buffer = redcon.AppendString(r.Buffer, text) }

// Error writes an error, with its Code.
func (r *Reply) Error(err error) { r.Buffer = redcon.AppendError(r.Buffer, errorLine(err)) }

// Int writes an integer.
func (r *Reply) Int(n int64) { r.Buffer = redcon.AppendInt(r.Buffer, n) }

// Bytes writes a bulk string.
func (r *Reply) Bytes(data []byte) { r.Buffer = redcon.AppendBulk(r.Buffer, data) }

// BulkSpace writes a bulk string, and returns its bytes for the caller to fill at once.
func (r *Reply) BulkSpace(size int) []byte {
	r.header('$', size)
	start := r.Len()
	r.Buffer = slices.Grow(r.Buffer, size+2)[:start+size]
	r.Buffer = append(r.Buffer, '\r', '\n')
	return r.Buffer[start : start+size]
}

// Text writes a bulk string.
func (r *Reply) Text(text string) { r.Buffer = redcon.AppendBulkString(r.Buffer, text) }

// Verbatim writes text that redis-cli should show as it is, line breaks and all.
func (r *Reply) Verbatim(text string) { r.VerbatimAs("txt", text) }

// VerbatimAs is Verbatim in a format whose name has up to three bytes.
func (r *Reply) VerbatimAs(format, text string) {
	if !r.RESP3 {
		r.Text(text)
		return
	}
	start := r.Len()
	r.Text((format + "   ")[:3] + ":" + text)
	r.Buffer[start] = '='
}

// Null writes the absence of a value.
func (r *Reply) Null() { r.either("$-1\r\n", "_\r\n") }

// NullArray is Null where Redis's RESP2 has an absent array.
func (r *Reply) NullArray() { r.either("*-1\r\n", "_\r\n") }

// Bool writes a boolean, which in RESP2 is 1 or 0.
func (r *Reply) Bool(value bool) {
	if value {
		r.either(":1\r\n", "#t\r\n")
	} else {
		r.either(":0\r\n", "#f\r\n")
	}
}

// Float writes a number that may have a fraction, which in RESP2 is a bulk string.
func (r *Reply) Float(value float64) { r.FloatText(strconv.FormatFloat(value, 'g', -1, 64)) }

// FloatText is Float for a number that is already formatted.
func (r *Reply) FloatText(text string) { r.number(",", text) }

// BigNumber writes an integer of any size, which in RESP2 is a bulk string. Line breaks become spaces.
func (r *Reply) BigNumber(digits string) { r.number("(", lineBreaks.Replace(digits)) }

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

func (r *Reply) number(kind, text string) {
	if r.RESP3 {
		r.Buffer = append(r.Buffer, kind+text+"\r\n"...)
	} else {
		r.Text(text)
	}
}

// Flag writes 1 or 0 in either protocol, as Redis's older commands do.
func (r *Reply) Flag(value bool) {
	if value {
		r.Int(1)
	} else {
		r.Int(0)
	}
}

// Array starts an array of count elements.
func (r *Reply) Array(count int) { r.Buffer = redcon.AppendArray(r.Buffer, count) }

// Recount corrects the count of the array that was started when Len returned start.
func (r *Reply) Recount(start, count int) {
	end := start + bytes.IndexByte(r.Buffer[start:], '\n') + 1
	r.Buffer = slices.Replace(r.Buffer, start, end, redcon.AppendArray(nil, count)...)
}

// Map starts a map of count pairs, which in RESP2 is a flat array.
func (r *Reply) Map(count int) { r.aggregate('%', count, 2*count) }

// Set starts a set of count elements, which in RESP2 is an array.
func (r *Reply) Set(count int) { r.aggregate('~', count, count) }

// Push starts a message of count elements that answers no request, which in RESP2 is an array.
func (r *Reply) Push(count int) { r.aggregate('>', count, count) }

// TextField writes a pair of a map.
func (r *Reply) TextField(name, value string) {
	r.Text(name)
	r.Text(value)
}

// IntField writes a pair of a map.
func (r *Reply) IntField(name string, value int64) {
	r.Text(name)
	r.Int(value)
}

// FlagField writes a map's field whose value is 1 or 0.
func (r *Reply) FlagField(name string, value bool) {
	r.Text(name)
	r.Flag(value)
}

// TextOrNull writes Null for the empty string.
func (r *Reply) TextOrNull(text string) {
	if text == "" {
		r.Null()
	} else {
		r.Text(text)
	}
}

// TextOrNullField writes a pair of a map.
func (r *Reply) TextOrNullField(name, value string) {
	r.Text(name)
	r.TextOrNull(value)
}

// IDField writes a pair of a map, with Null for 0.
func (r *Reply) IDField(name string, id int64) {
	r.Text(name)
	if id == 0 {
		r.Null()
	} else {
		r.Decimal(uint64(id))
	}
}

// IntOrNullField is IntField with Null for 0.
func (r *Reply) IntOrNullField(name string, value int64) {
	r.Text(name)
	if value == 0 {
		r.Null()
	} else {
		r.Int(value)
	}
}

func (r *Reply) aggregate(kind byte, count, resp2Count int) {
	if !r.RESP3 {
		r.Array(resp2Count)
		return
	}
	r.header(kind, count)
}

func (r *Reply) header(kind byte, count int) {
	r.Buffer = append(strconv.AppendInt(append(r.Buffer, kind), int64(count), 10), '\r', '\n')
}

func (r *Reply) either(resp2, resp3 string) {
	if r.RESP3 {
		r.Buffer = append(r.Buffer, resp3...)
	} else {
		r.Buffer = append(r.Buffer, resp2...)
	}
}
