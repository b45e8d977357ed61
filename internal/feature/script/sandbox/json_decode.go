package sandbox

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	lua "github.com/yuin/gopher-lua"
)

// The kinds of token, under the names that cjson's errors give them. A malformed token's kind is what is wrong with it.
const (
	objectStart = "T_OBJ_BEGIN"
	objectEnd   = "T_OBJ_END"
	arrayStart  = "T_ARR_BEGIN"
	arrayEnd    = "T_ARR_END"
	colon       = "T_COLON"
	comma       = "T_COMMA"
	endOfText   = "T_END"
	jsonString  = "T_STRING"
	jsonNumber  = "T_NUMBER"
	jsonBoolean = "T_BOOLEAN"
	jsonNull    = "T_NULL"
)

var punctuation = [256]string{'{': objectStart, '}': objectEnd, '[': arrayStart, ']': arrayEnd, ':': colon, ',': comma}

type jsonToken struct {
	kind  string
	at    int
	value lua.LValue // of a scalar
}

type jsonDecoder struct {
	vm   *machine
	null lua.LValue
	text string
	at   int
}

func (d *jsonDecoder) document() lua.LValue {
	d.vm.charge(len(d.text)) // This covers the reading, and the bytes of all the strings.
	if len(d.text) >= 2 && strings.Contains(d.text[:2], "\x00") {
		d.vm.raise("JSON parser does not support UTF-16 or UTF-32")
	}
	d.text = beforeNUL(lua.LString(d.text))
	value := d.value(d.next(), 0)
	d.expect(d.next(), endOfText, "the end")
	return value
}

func (d *jsonDecoder) expect(token jsonToken, kind, what string) {
	if token.kind != kind {
		d.refuse(token, what)
	}
}

func (d *jsonDecoder) refuse(token jsonToken, expected string) {
	d.vm.raise("Expected %s but found %s at character %d", expected, token.kind, token.at+1)
}

func (d *jsonDecoder) value(first jsonToken, depth int) lua.LValue {
	switch {
	case first.kind == objectStart:
		return d.object(depth + 1)
	case first.kind == arrayStart:
		return d.array(depth + 1)
	case first.value == nil:
		d.refuse(first, "value")
	}
	return first.value
}

func (d *jsonDecoder) newTable(depth int) *lua.LTable {
	if depth > maxJSONDepth {
		d.vm.raise("Found too many nested data structures (%d) at character %d", depth, d.at)
	}
	d.vm.charge(tableSize)
	return d.vm.state.CreateTable(0, 0)
}

// members reads a list with commas, up to its end. read is given the first token of each member.
func (d *jsonDecoder) members(end, expected string, read func(first jsonToken)) {
	token := d.next()
	if token.kind == end {
		return
	}
	read(token)
	for token = d.next(); token.kind != end; token = d.next() {
		d.expect(token, comma, expected)
		read(d.next())
	}
}

func (d *jsonDecoder) object(depth int) lua.LValue {
	table := d.newTable(depth)
	d.members(objectEnd, "comma or object end", func(name jsonToken) {
		d.expect(name, jsonString, "object key string")
		d.expect(d.next(), colon, "colon")
		d.vm.charge(fieldSize)
		table.RawSet(name.value, d.value(d.next(), depth))
	})
	return table
}

func (d *jsonDecoder) array(depth int) lua.LValue {
	table := d.newTable(depth)
	if d.vm.json.marksArrays {
		d.vm.charge(tableSize)
		meta := d.vm.state.CreateTable(0, 1)
		meta.RawSetString(arrayMark, lua.LTrue)
		table.Metatable = meta
	}
	d.members(arrayEnd, "comma or array end", func(first jsonToken) {
		d.vm.charge(elementSize)
		table.Append(d.value(first, depth))
	})
	return table
}

func (d *jsonDecoder) next() jsonToken {
	d.vm.charge(valueSize)
	rest := strings.TrimLeft(d.text[d.at:], " \t\r\n")
	d.at = len(d.text) - len(rest)
	switch {
	case rest == "":
		return d.take(0, endOfText, nil)
	case punctuation[rest[0]] != "":
		return d.take(1, punctuation[rest[0]], nil)
	case rest[0] == '"':
		return d.quoted()
	case strings.HasPrefix(rest, "true"):
		return d.take(len("true"), jsonBoolean, lua.LTrue)
	case strings.HasPrefix(rest, "false"):
		return d.take(len("false"), jsonBoolean, lua.LFalse)
	case strings.HasPrefix(rest, "null"):
		return d.take(len("null"), jsonNull, d.null)
	}
	return d.number(rest)
}

func (d *jsonDecoder) take(size int, kind string, value lua.LValue) jsonToken {
	d.at += size
	return jsonToken{kind, d.at - size, value}
}

// cNumber is what C's strtod reads, as cjson accepts all of that.
var cNumber = regexp.MustCompile(`^[-+]?(?:0x(?:[0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)(?:p[-+]?\d+)?|` +
	`(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)`)

func (d *jsonDecoder) number(rest string) jsonToken {
	word := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789+-.abcdefinptxyABCDEFINPTXY"))]
	d.vm.charge(elementSize * len(word)) // A regular expression is slow.
	text := cNumber.FindString(strings.ToLower(word))
	switch {
	case text == "" && (rest[0] == '-' || rest[0] == '+'):
		return d.take(0, "invalid number", nil)
	case text == "" || rest[0] == '.':
		return d.take(0, "invalid token", nil)
	}
	size, digits := len(text), strings.TrimLeft(text, "+-")
	if strings.HasPrefix(digits, "0x") && !strings.Contains(digits, "p") {
		digits += "p0"
	}
	number, _ := strconv.ParseFloat(digits, 64) // One that is too large is infinite.
	if text[0] == '-' {
		number = -number
	}
	return d.take(size, jsonNumber, lua.LNumber(number))
}

func (d *jsonDecoder) quoted() jsonToken {
	var out strings.Builder
	start := d.at
	for d.at++; ; d.vm.tick() {
		rest := d.text[d.at:]
		plain := strings.IndexAny(rest, `"\`)
		if plain < 0 {
			return jsonToken{kind: "unexpected end of string", at: len(d.text)}
		}
		out.WriteString(rest[:plain])
		d.at += plain
		if rest[plain] == '"' {
			d.at++
			return jsonToken{jsonString, start, lua.LString(out.String())}
		}
		char, size, fault := unescape(rest[plain:])
		if fault != "" {
			return d.take(0, fault, nil)
		}
		out.WriteRune(char)
		d.at += size
	}
}

// unescape reads the escape with which a text starts.
func unescape(text string) (char rune, size int, fault string) {
	const unitSize = len(`\u0000`)
	letter := cmp.Or(text[1:min(2, len(text))], "?")
	if at := strings.Index(escapeLetters, letter); at >= 0 {
		return rune(escapedBytes[at]), 2, ""
	}
	if letter != "u" {
		return 0, 0, "invalid escape code"
	}
	unit := func(text string) rune {
		digits, isUnit := strings.CutPrefix(text[:min(unitSize, len(text))], `\u`)
		code, err := strconv.ParseUint(digits, 16, 16)
		if !isUnit || len(digits) < 4 || err != nil {
			return -1
		}
		return rune(code)
	}
	char = unit(text)
	if char >= 0 && !utf16.IsSurrogate(char) {
		return char, unitSize, ""
	}
	char = utf16.DecodeRune(char, unit(text[min(unitSize, len(text)):]))
	if char == unicode.ReplacementChar {
		return 0, 0, "invalid unicode escape code"
	}
	return char, 2 * unitSize, ""
}
