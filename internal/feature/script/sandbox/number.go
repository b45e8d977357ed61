package sandbox

import (
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// maxExact is the integer beyond which a Lua number has gaps.
const maxExact = 1 << 53

// integerValue is a string for an integer that Lua could round, since two values of a counter would then be one.
func integerValue(n int64) lua.LValue {
	if n > maxExact || n < -maxExact {
		return lua.LString(strconv.FormatInt(n, 10))
	}
	return lua.LNumber(n)
}

// formatArgument writes a number that a script passes to a command.
func formatArgument(value float64) string {
	if value == math.Trunc(value) && value >= -(1<<63) && value < 1<<63 {
		return strconv.FormatInt(int64(value), 10)
	}
	return formatDouble(value)
}

// formatDouble writes a number as Redis does, which takes to an exponent later than Go.
func formatDouble(value float64) string {
	switch {
	case math.IsNaN(value):
		return "nan"
	case math.IsInf(value, 1):
		return "inf"
	case math.IsInf(value, -1):
		return "-inf"
	case value == math.Trunc(value) && math.Abs(value) <= 1<<62:
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	mantissa, power, _ := strings.Cut(strconv.FormatFloat(value, 'e', -1, 64), "e")
	exponent, _ := strconv.Atoi(power)
	_, fraction, _ := strings.Cut(mantissa, ".")
	lastDigit := exponent - len(fraction) // its power of ten
	if -7 < lastDigit && lastDigit <= 7 || -4 < exponent && exponent < 4 {
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return mantissa + "e" + power[:1] + strings.TrimLeft(power[1:], "0")
}
