package id

import (
	"math/bits"
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
)

// A format is a way of writing an ID.
type format int64

const (
	decimal format = iota
	integer
	hexadecimal
	base62
	// DECODEID takes these too, for a text that would pass for another kind.
	ulidText
	typeID
)

var formatNames = [...]string{
	decimal: "DEC", integer: "INT", hexadecimal: "HEX", base62: "BASE62", ulidText: "ULID", typeID: "TYPEID",
}

const (
	// The digits are in ASCII order, so padded text sorts like the numbers.
	hexDigits    = "0123456789abcdef"
	base62Digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	hexLength    = 16
	base62Length = 11

	longestIDReply = len("$19\r\n9223372036854775807\r\n")
)

func formatOf(call *command.Call) format { return format(call.Int(formatArg)) }

func (f format) write(reply *command.Reply, id int64) {
	var text [hexLength]byte
	switch f {
	case decimal:
		reply.Decimal(uint64(id))
	case integer:
		reply.Int(id)
	case hexadecimal:
		reply.Bytes(spell(text[:hexLength], uint64(id), hexDigits))
	case base62:
		reply.Bytes(spell(text[:base62Length], uint64(id), base62Digits))
	case ulidText, typeID:
	}
}

// spell fills text with n's digits. Inlining makes the base a constant, and the division cheap.
func spell(text []byte, n uint64, digits string) []byte {
	for i := range text {
		text[len(text)-1-i] = digits[n%uint64(len(digits))]
		n /= uint64(len(digits))
	}
	return text
}

// parse reads any 64 bits, since other systems' IDs may use the sign bit.
func (f format) parse(text string) (id uint64, ok bool) {
	var err error
	switch f {
	case decimal, integer:
		id, err = strconv.ParseUint(text, 10, 64)
	case hexadecimal:
		id, err = strconv.ParseUint(strings.TrimPrefix(strings.ToLower(text), "0x"), 16, 64)
	case base62:
		return parseBase62(text)
	case ulidText, typeID:
		return 0, false
	}
	return id, err == nil
}

func parseBase62(text string) (id uint64, ok bool) {
	for i := range len(text) {
		digit := strings.IndexByte(base62Digits, text[i])
		overflow, shifted := bits.Mul64(id, 62)
		id = shifted + uint64(digit)
		if digit < 0 || overflow != 0 || id < shifted {
			return 0, false
		}
	}
	return id, text != ""
}
