package kv

import (
	"bytes"
	"math/big"
	"regexp"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
)

// Redis adds in C's long double, which on x86-64 has these bounds. In a float64, 0.1 + 0.2 would not be 0.3.
const (
	floatBits       = 64
	largestExponent = 16384
	leastExponent   = -16445
	floatDecimals   = 17
	longestFloat    = 5<<10 - 1
)

var (
	errNotFloat = command.Errorf("value is not a valid float")
	errInfinite = command.Errorf("increment would produce NaN or Infinity")

	// floatSyntax is C's, less NaN. big.ParseFloat takes more, such as 0b1 and 1_000.
	floatSyntax = regexp.MustCompile(`^(?i)[-+]?(0x([0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)(p[-+]?\d+)?|` +
		`(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$`)
)

// parseFloat refuses a number that is too large, or so small that it would become 0.
func parseFloat(word []byte) (number *big.Float, ok bool) {
	if len(word) > longestFloat || !floatSyntax.Match(word) {
		return nil, false
	}
	text, isInfinite := strings.TrimSuffix(strings.ToLower(string(word)), "inity"), bytes.ContainsAny(word, "nN")
	number, _, err := big.ParseFloat(text, 0, floatBits, big.ToNearestEven)
	if err != nil || number.IsInf() != isInfinite {
		return nil, false
	}
	exponent := number.MantExp(nil)
	return number, leastExponent <= exponent && exponent <= largestExponent
}

// addFloats writes the sum as Redis does: with no exponent, and no zeros at the end of its fraction.
func addFloats(a, b *big.Float) ([]byte, error) {
	if a.IsInf() || b.IsInf() {
		return nil, errInfinite
	}
	sum := new(big.Float).SetPrec(floatBits).Add(a, b)
	switch exponent := sum.MantExp(nil); {
	case exponent > largestExponent:
		return nil, errInfinite
	case exponent < -floatBits: // It rounds to 0, and its exact digits are slow to work out.
		sum.SetInt64(0)
	}
	text := bytes.TrimSuffix(bytes.TrimRight(sum.Append(nil, 'f', floatDecimals), "0"), []byte("."))
	if string(text) == "-0" {
		return text[1:], nil
	}
	return text, nil
}
