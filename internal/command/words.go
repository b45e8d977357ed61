package command

import (
	"bytes"
	"math"
	"strconv"
	"strings"
)

// IsWord reports whether word is the upper-case ASCII keyword, in any letter case.
func IsWord(word []byte, keyword string) bool {
	if len(word) != len(keyword) {
		return false
	}
	if string(word) == keyword {
		return true
	}
	for i, b := range word {
		if toUpper(b) != keyword[i] {
			return false
		}
	}
	return true
}

func toUpper(b byte) byte {
	if 'a' <= b && b <= 'z' {
		return b - 'a' + 'A'
	}
	return b
}

// ParseInt reads an integer as Redis does: no plus sign, spaces or leading zeros.
func ParseInt(word []byte) (int64, bool) {
	digits, limit := word, uint64(math.MaxInt64)
	if len(word) > 0 && word[0] == '-' {
		digits, limit = word[1:], limit+1
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(word) > 1 {
		return 0, false
	}
	var n uint64
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		n = n*10 + uint64(digit-'0')
	}
	if n > limit {
		return 0, false
	}
	if word[0] == '-' {
		n = -n
	}
	return int64(n), true
}

// parseFloat reads a number as Redis does, which refuses NaN and what a float64 cannot hold.
func parseFloat(word []byte) (float64, bool) {
	value, err := strconv.ParseFloat(string(word), 64)
	mantissa := word
	if exponent := bytes.IndexAny(word, "eEpP"); exponent >= 0 {
		mantissa = word[:exponent]
	}
	underflows := value == 0 && bytes.ContainsAny(mantissa, "123456789")
	return value, err == nil && !math.IsNaN(value) && !underflows && !bytes.ContainsRune(word, '_')
}

// Excerpt makes a client's bytes fit to quote in an error: short, and printable.
func Excerpt(word []byte) string {
	const longest = 64
	if len(word) > longest {
		return Printable(string(word[:longest])) + "..."
	}
	return Printable(string(word))
}

// Printable replaces control characters and invalid UTF-8, so that text stays one line of text.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || 0x7f <= r && r < 0xa0 {
			return ' '
		}
		return r
	}, text)
}
