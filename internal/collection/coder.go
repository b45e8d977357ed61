package collection

import (
	"bytes"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
)

// A Coder writes or reads the JSON of a record that nearly every command rewrites, where reflection would cost
// more than the rest of the command. One function lists the record's fields in order, and serves both ways.
//
// It writes the same bytes as encoding/json, and reads only those.
// A record that has not Matched is left to encoding/json.
type Coder struct {
	data      []byte
	isReading bool
	failed    bool
	isFirst   bool // nothing is due a comma yet
}

// Encoder returns a Coder that writes, with room for so many bytes.
func Encoder(size int) Coder { return Coder{data: make([]byte, 0, size), isFirst: true} }

// Decoder returns a Coder that reads.
func Decoder(value []byte) Coder { return Coder{data: value, isReading: true, isFirst: true} }

// Bytes is what an Encoder has written.
func (c *Coder) Bytes() []byte { return c.data }

// Matched reports whether a Decoder has read, or an Encoder has written, the whole record.
func (c *Coder) Matched() bool { return !c.failed && (!c.isReading || len(c.data) == 0) }

// Begin opens an object or an array.
func (c *Coder) Begin(bracket byte) {
	if !c.isFirst {
		c.char(',')
	}
	c.char(bracket)
	c.isFirst = true
}

// End closes an object or an array.
func (c *Coder) End(bracket byte) {
	c.char(bracket)
	c.isFirst = false
}

func (c *Coder) char(char byte) {
	switch {
	case !c.isReading:
		c.data = append(c.data, char)
	case len(c.data) > 0 && c.data[0] == char:
		c.data = c.data[1:]
	default:
		c.failed = true
	}
}

func (c *Coder) word(text string) {
	switch {
	case !c.isReading:
		c.data = append(c.data, text...)
	case len(c.data) >= len(text) && string(c.data[:len(text)]) == text:
		c.data = c.data[len(text):]
	default:
		c.failed = true
	}
}

// Field starts a field that may be left out, and reports whether its value follows. Only an Encoder heeds isWanted.
func (c *Coder) Field(name string, isWanted bool) bool {
	if c.failed || !c.isReading && !isWanted {
		return false
	}
	before := c.data
	if !c.isFirst {
		c.char(',')
	}
	c.char('"')
	c.word(name)
	c.word(`":`)
	if c.failed {
		c.data, c.failed = before, false
		return false
	}
	c.isFirst = true
	return true
}

// Int is a field that is always written.
func (c *Coder) Int(name string, number *int64) {
	if c.Field(name, true) {
		c.number(number)
	}
}

// IntUnlessZero is a field that is tagged omitempty.
func (c *Coder) IntUnlessZero(name string, number *int64) {
	if c.Field(name, *number != 0) {
		c.number(number)
	}
}

// Flag is a bool that is tagged omitempty.
func (c *Coder) Flag(name string, flag *bool) {
	if c.Field(name, *flag) {
		c.word("true")
		*flag, c.isFirst = true, false
	}
}

// Text is a field that is left out if it is empty. Only text that needs no escapes can match.
func (c *Coder) Text(name string, text *string) {
	if !c.Field(name, *text != "") {
		return
	}
	c.char('"')
	if c.isReading {
		*text = string(c.data[:max(0, bytes.IndexByte(c.data, '"'))])
	}
	for _, char := range []byte(*text) {
		c.failed = c.failed || needsEscape(char)
	}
	c.word(*text)
	c.End('"')
}

// needsEscape reports whether encoding/json might write a byte of text in another way.
func needsEscape(char byte) bool {
	return char < ' ' || char > '~' || char == '"' || char == '\\' || char == '<' || char == '>' || char == '&'
}

// Unlisted keeps an Encoder from matching, if the record has a field that the list leaves out.
func (c *Coder) Unlisted(isPresent bool) { c.failed = c.failed || isPresent }

// HasItem reports whether an array has another object. Only an Encoder heeds isWanted.
func (c *Coder) HasItem(isWanted bool) bool {
	if c.isReading {
		return !c.failed && len(c.data) > 0 && c.data[0] != ']'
	}
	return isWanted
}

func (c *Coder) number(number *int64) {
	c.isFirst = false
	if !c.isReading {
		c.data = strconv.AppendInt(c.data, *number, 10)
		return
	}
	end := 0
	for end < len(c.data) && c.data[end] != ',' && c.data[end] != '}' {
		end++
	}
	parsed, ok := command.ParseInt(c.data[:end])
	*number, c.data, c.failed = parsed, c.data[end:], !ok
}
