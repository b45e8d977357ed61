// Package respjson translates between JSON and the words and replies of commands.
//
// Nothing is changed in silence. An integer that a JavaScript number would round is a string,
// and bytes that are not UTF-8 are {"$base64": "..."}, in both directions.
package respjson

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nextid-project/nextid/internal/command"
)

// binaryTag names the one field of an object that stands for bytes. With a colon, it starts a key that does.
const binaryTag = "$base64"

var (
	errMalformed = command.Uncertain.Errorf("the command ran, but its reply is malformed")
	errKey       = command.Uncertain.Errorf("the command ran, but its reply has a map " +
		"whose key is not a plain value, which JSON cannot hold")
)

// AppendReply appends a RESP3 reply as JSON. If the whole reply is an error, it returns that.
func AppendReply(json, reply []byte) ([]byte, error) { return AppendExcerpt(json, reply, math.MaxInt) }

// AppendExcerpt is AppendReply that cuts each bulk string to so many bytes.
func AppendExcerpt(json, reply []byte, longest int) ([]byte, error) {
	t := translation{rest: reply, json: json, longest: longest}
	if len(reply) > 0 && reply[0] == '-' {
		_, text, _ := t.next()
		return json, parseError(text)
	}
	t.value()
	if t.err != nil {
		return json, t.err
	}
	return t.json, nil
}

type translation struct {
	rest, json []byte
	longest    int
	err        error
}

// next reads a plain value's text, or the count of an aggregate.
func (t *translation) next() (kind byte, text []byte, count int) {
	line, rest, found := bytes.Cut(t.rest, []byte("\r\n"))
	if !found || len(line) == 0 {
		t.err = errMalformed
		return 0, nil, 0
	}
	kind, text, t.rest = line[0], line[1:], rest
	if strings.IndexByte("$=*~%", kind) < 0 {
		return kind, text, 0
	}
	size, ok := command.ParseInt(text)
	isString := kind == '$' || kind == '='
	if !ok || size < 0 || size > int64(len(rest)) || isString && int(size)+len("\r\n") > len(rest) {
		t.err = errMalformed
		return 0, nil, 0
	}
	if isString {
		text, t.rest = rest[:size], rest[int(size)+len("\r\n"):]
	}
	return kind, text, int(size)
}

func (t *translation) value() {
	switch kind, text, count := t.next(); kind {
	case '$':
		t.json = appendBytes(t.json, cut(text, t.longest))
	case '=':
		t.json = appendBytes(t.json, text[min(len(text), len("txt:")):])
	case '+', '(':
		t.json = appendBytes(t.json, text)
	case ':':
		t.integer(text)
	case ',':
		t.fraction(text)
	case '#':
		t.json = strconv.AppendBool(t.json, string(text) == "t")
	case '_':
		t.json = append(t.json, "null"...)
	case '-':
		t.json = AppendError(t.json, parseError(text))
	case '*', '~', '%':
		t.aggregate(count, kind == '%')
	default:
		t.err = errMalformed
	}
}

func (t *translation) integer(text []byte) {
	if n, ok := command.ParseInt(text); ok && -command.MaxExact <= n && n <= command.MaxExact {
		t.json = strconv.AppendInt(t.json, n, 10)
	} else {
		t.json = appendBytes(t.json, text)
	}
}

// fraction writes infinities and NaN as strings, since JSON has no such numbers.
func (t *translation) fraction(text []byte) {
	if x, err := strconv.ParseFloat(string(text), 64); err == nil && !math.IsInf(x, 0) && !math.IsNaN(x) {
		t.json = strconv.AppendFloat(t.json, x, 'g', -1, 64)
	} else {
		t.json = appendBytes(t.json, text)
	}
}

func (t *translation) aggregate(count int, isMap bool) {
	brackets := "[]"
	if isMap {
		brackets = "{}"
	}
	t.json = append(t.json, brackets[0])
	for i := 0; i < count && t.err == nil; i++ {
		if i > 0 {
			t.json = append(t.json, ',')
		}
		if isMap {
			t.key()
		}
		t.value()
	}
	t.json = append(t.json, brackets[1])
}

func (t *translation) key() {
	kind, text, _ := t.next()
	switch {
	case t.err != nil:
	case strings.IndexByte("*~%", kind) >= 0:
		t.err = errKey
	case utf8.Valid(text) && !bytes.HasPrefix(text, []byte(binaryTag)):
		t.json = append(appendString(t.json, text), ':')
	default:
		t.json = append(t.json, `"`+binaryTag+`:`...)
		t.json = append(base64.StdEncoding.AppendEncode(t.json, text), `":`...)
	}
}

// cut does not split a character.
func cut(text []byte, longest int) []byte {
	if len(text) <= longest {
		return text
	}
	end := longest
	for end > max(0, longest-utf8.UTFMax) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// parseError takes the code from the start of an error's line, if it has one.
func parseError(line []byte) error {
	code, message, _ := strings.Cut(string(line), " ")
	if code == "" || strings.ContainsFunc(code, func(r rune) bool { return !unicode.IsUpper(r) }) {
		return errors.New(string(line))
	}
	return command.Code(code).Errorf("%s", message)
}

// WithCode gives an error the code that a Redis client would see. That of a script has it only in its text.
func WithCode(err error) error {
	if command.CodeOf(err) == command.Bare {
		return parseError([]byte(err.Error()))
	}
	return err
}

// AppendError appends {"error": {"code": ..., "message": ...}}.
func AppendError(json []byte, err error) []byte {
	json = AppendMessage(append(json, `{"error":{"code":`...), string(command.CodeOf(err)))
	json = AppendMessage(append(json, `,"message":`...), err.Error())
	return append(json, "}}"...)
}

// AppendMessage appends text for people as a string. What is not UTF-8 in it becomes U+FFFD.
func AppendMessage(json []byte, text string) []byte {
	return appendString(json, []byte(strings.ToValidUTF8(text, "\uFFFD")))
}

func appendBytes(json, data []byte) []byte {
	if utf8.Valid(data) {
		return appendString(json, data)
	}
	json = append(json, `{"`+binaryTag+`":"`...)
	return append(base64.StdEncoding.AppendEncode(json, data), `"}`...)
}

// appendString takes valid UTF-8. Unlike encoding/json, it allocates nothing.
func appendString(json, text []byte) []byte {
	const hex = "0123456789abcdef"
	json = append(json, '"')
	for _, b := range text {
		switch {
		case b == '"' || b == '\\':
			json = append(json, '\\', b)
		case b == '\n':
			json = append(json, `\n`...)
		case b == '\r':
			json = append(json, `\r`...)
		case b < ' ':
			json = append(json, '\\', 'u', '0', '0', hex[b>>4], hex[b&0xf])
		default:
			json = append(json, b)
		}
	}
	return append(json, '"')
}
