package sandbox

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// A jsonEncoder charges for each piece before it writes it, since a table may hold another many times over.
type jsonEncoder struct {
	vm  *machine
	out strings.Builder
}

func (e *jsonEncoder) write(text string) {
	e.vm.charge(2 * len(text)) // The buffer has room to grow.
	e.out.WriteString(text)
}

func (e *jsonEncoder) refuse(value lua.LValue, reason string) {
	e.vm.raise("Cannot serialise %v: %s", value.Type(), reason)
}

func (e *jsonEncoder) value(value lua.LValue, depth int) {
	switch value := value.(type) {
	case lua.LString:
		e.quote(string(value))
	case lua.LNumber:
		e.write(e.number(value))
	case lua.LBool:
		e.write(value.String())
	case *lua.LTable:
		e.table(value, depth+1)
	case *lua.LNilType, *lua.LUserData: // cjson.null is the only userdata.
		e.write("null")
	default:
		e.refuse(value, "type not supported")
	}
}

func (e *jsonEncoder) number(number lua.LNumber) string {
	if math.IsNaN(float64(number)) || math.IsInf(float64(number), 0) {
		e.refuse(number, "must not be NaN or Inf")
	}
	return strconv.FormatFloat(float64(number), 'g', e.vm.json.precision, 64)
}

// jsonEscapes is empty for the bytes that stand for themselves.
var jsonEscapes = func() (escapes [256]string) {
	for c := range byte(' ') {
		escapes[c] = fmt.Sprintf(`\u%04x`, c)
	}
	escapes[0x7f] = `\u007f`
	for i := range len(escapedBytes) {
		escapes[escapedBytes[i]] = `\` + escapeLetters[i:i+1]
	}
	return escapes
}()

// Each of the escapeLetters, after a backslash, stands for the byte in the same place.
const escapeLetters, escapedBytes = `"\/bfnrt`, "\"\\/\b\f\n\r\t"

func (e *jsonEncoder) quote(text string) {
	e.write(`"`)
	copied := 0
	for i := range len(text) {
		if escape := jsonEscapes[text[i]]; escape != "" {
			e.write(text[copied:i])
			e.write(escape)
			copied = i + 1
		}
	}
	e.write(text[copied:])
	e.write(`"`)
}

func (e *jsonEncoder) table(table *lua.LTable, depth int) {
	if depth > maxJSONDepth {
		e.vm.raise("Cannot serialise, excessive nesting (%d)", depth)
	}
	if meta, hasMeta := table.Metatable.(*lua.LTable); hasMeta && lua.LVAsBool(meta.RawGetString(arrayMark)) {
		e.array(table, table.Len(), depth)
		return
	}
	keys := e.vm.keysOf(table)
	if length := e.arrayLength(table, keys); length > 0 {
		e.array(table, length, depth)
	} else {
		e.object(table, keys, depth)
	}
}

// arrayLength is 0 for a table that is to be an object, as an empty one is.
func (e *jsonEncoder) arrayLength(table *lua.LTable, keys []lua.LValue) (length int) {
	for _, key := range keys {
		index, _ := key.(lua.LNumber)
		if index < 1 || float64(index) != math.Trunc(float64(index)) {
			return 0
		}
		length = max(length, int(min(index, math.MaxInt32)))
	}
	settings := e.vm.json
	if settings.sparseRatio == 0 || length <= max(settings.safeLength, settings.sparseRatio*len(keys)) {
		return length
	}
	if !settings.convertsSparse {
		e.refuse(table, "excessively sparse array")
	}
	return 0
}

func (e *jsonEncoder) array(table *lua.LTable, length, depth int) {
	e.write("[")
	for i := range length {
		if i > 0 {
			e.write(",")
		}
		e.value(table.RawGet(lua.LNumber(i+1)), depth)
	}
	e.write("]")
}

func (e *jsonEncoder) object(table *lua.LTable, keys []lua.LValue, depth int) {
	e.write("{")
	for i, key := range keys {
		if i > 0 {
			e.write(",")
		}
		switch key := key.(type) {
		case lua.LString:
			e.quote(string(key))
		case lua.LNumber:
			e.quote(e.number(key))
		default:
			e.refuse(key, "table key must be a number or string")
		}
		e.write(":")
		e.value(table.RawGet(key), depth)
	}
	e.write("}")
}
