package sandbox

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (vm *machine) stringLibrary() *lua.LTable {
	library, own := vm.builtIn("string", "len"), vm.builtIn("string", "byte", "char", "sub")
	maps.Copy(library, map[string]lua.LGFunction{
		"sub": vm.numeric(2, own["sub"]),
		"byte": vm.numeric(2, func(state *lua.LState) int {
			first := state.OptInt(2, 1)
			last := state.OptInt(3, first)
			state.SetTop(1)
			push(state, lua.LNumber(first), lua.LNumber(last))
			return own["byte"](state)
		}),
		"char": vm.numeric(1, func(state *lua.LState) int {
			vm.charge(state.GetTop())
			return own["char"](state)
		}),
		"lower":   vm.inPlace(func(text []byte) { shift(text, 'A', 'a') }),
		"upper":   vm.inPlace(func(text []byte) { shift(text, 'a', 'A') }),
		"reverse": vm.inPlace(slices.Reverse[[]byte]),
		"rep": vm.numeric(2, func(state *lua.LState) int {
			text, count := checkText(state, 1), max(0, min(state.CheckInt(2), maxMemory+1))
			vm.charge(len(text) * count)
			return push(state, lua.LString(strings.Repeat(text, count)))
		}),
		"format": vm.format,
		"find":   vm.numeric(3, func(state *lua.LState) int { return vm.find(state, true) }),
		"match":  vm.numeric(3, func(state *lua.LState) int { return vm.find(state, false) }),
		"gmatch": vm.gmatch,
		"gsub":   vm.numeric(4, vm.gsub),
	})
	return vm.state.SetFuncs(vm.state.NewTable(), library)
}

func (vm *machine) inPlace(change func([]byte)) lua.LGFunction {
	return func(state *lua.LState) int {
		text := checkText(state, 1)
		vm.charge(len(text))
		changed := []byte(text)
		change(changed)
		return push(state, lua.LString(changed))
	}
}

// shift changes the case of ASCII letters only, since a string is bytes.
func shift(text []byte, from, to byte) {
	for i, c := range text {
		if c-from < 26 {
			text[i] = c - from + to
		}
	}
}

var (
	directive = regexp.MustCompile(`^%([-+ #0]{0,5}\d{0,2})(\.\d{0,2})?([%cdiouxXeEfgGqs])`)
	quoting   = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)
	// asUnsigned rewrites a directive for package fmt, which has no %u, and would give any number a sign.
	asUnsigned = strings.NewReplacer("u", "d", "+", "", " ", "")
)

func (vm *machine) format(state *lua.LState) int {
	var out strings.Builder
	for rest, argument := checkText(state, 1), 1; rest != ""; {
		literal, _, _ := strings.Cut(rest, "%")
		piece, used := literal, len(literal)
		if literal == "" {
			parts := directive.FindStringSubmatch(rest)
			if parts == nil {
				state.RaiseError("invalid option to 'format'")
			}
			piece, used = "%", len(parts[0])
			if parts[3] != "%" {
				argument++
				if parts[3] != "s" && parts[3] != "q" && argument <= state.GetTop() {
					state.Replace(argument, vm.number(state.Get(argument)))
				}
				piece = formatOne(state, argument, parts[1], parts[2], parts[3][0])
			}
		}
		vm.charge(len(piece))
		out.WriteString(piece)
		rest = rest[used:]
	}
	return push(state, lua.LString(out.String()))
}

func formatOne(state *lua.LState, argument int, width, precision string, verb byte) string {
	spec := "%" + width + precision
	switch verb {
	case 's':
		return pad(cut(checkText(state, argument), precision), width)
	case 'q':
		return `"` + quoting.Replace(checkText(state, argument)) + `"`
	case 'c':
		return pad(string([]byte{byte(int64(state.CheckNumber(argument)))}), width)
	case 'd', 'i':
		return fmt.Sprintf(spec+"d", int64(state.CheckNumber(argument)))
	case 'u', 'o', 'x', 'X':
		return fmt.Sprintf(asUnsigned.Replace(spec+string(verb)), unsigned(state.CheckNumber(argument)))
	}
	number := float64(state.CheckNumber(argument))
	if math.IsInf(number, 0) || math.IsNaN(number) {
		return pad(nonFinite(number, width, verb), width)
	}
	if precision == "" {
		spec += ".6"
	}
	return fmt.Sprintf(spec+string(verb), number)
}

// unsigned converts a number as C does, where a negative one wraps around.
func unsigned(number lua.LNumber) uint64 {
	if number < 0 {
		return uint64(int64(number))
	}
	return uint64(number)
}

// nonFinite spells an infinity or a NaN as C does.
func nonFinite(number float64, flags string, verb byte) string {
	text := formatDouble(math.Abs(number))
	if verb == 'E' || verb == 'G' {
		text = strings.ToUpper(text)
	}
	switch {
	case math.Signbit(number):
		return "-" + text
	case strings.Contains(flags, "+"):
		return "+" + text
	case strings.Contains(flags, " "):
		return " " + text
	}
	return text
}

// cut applies a directive's precision, such as ".2", to a string. C counts bytes, where package fmt counts runes.
func cut(text, precision string) string {
	if precision == "" {
		return text
	}
	longest, _ := strconv.Atoi(precision[1:]) // A dot alone means 0.
	return text[:min(len(text), longest)]
}

// pad applies a directive's flags and width, such as "-5", to a string. It too counts bytes.
func pad(text, width string) string {
	shortest, _ := strconv.Atoi(strings.TrimLeft(width, "-+ #0"))
	spaces := strings.Repeat(" ", max(0, shortest-len(text)))
	if strings.Contains(width, "-") {
		return text + spaces
	}
	return spaces + text
}

func (vm *machine) find(state *lua.LState, givesPlace bool) int {
	m := vm.newMatcher()
	start := state.OptInt(3, 1)
	if start < 0 {
		start += len(m.subject) + 1
	}
	start = min(max(start-1, 0), len(m.subject))
	if givesPlace && lua.LVAsBool(state.Get(4)) {
		vm.charge((len(m.subject) - start) / 64)
		if at := strings.Index(m.subject[start:], m.pattern); at >= 0 {
			return push(state, lua.LNumber(start+at+1), lua.LNumber(start+at+len(m.pattern)))
		}
		return push(state, lua.LNil)
	}
	m.takeAnchor()
	start, end := m.search(start)
	switch {
	case end < 0:
		return push(state, lua.LNil)
	case !givesPlace:
		return push(state, m.values(start, end)...)
	case len(m.captures) == 0:
		return push(state, lua.LNumber(start+1), lua.LNumber(end))
	default:
		return push(state, lua.LNumber(start+1), lua.LNumber(end)) + push(state, m.values(start, end)...)
	}
}

func (vm *machine) gmatch(state *lua.LState) int {
	m, from := vm.newMatcher(), 0
	vm.charge(fieldSize)
	return push(state, state.NewFunction(func(state *lua.LState) int {
		start, end := m.search(from)
		if end < 0 {
			return 0
		}
		from = max(end, start+1)
		return push(state, m.values(start, end)...)
	}))
}

func (vm *machine) gsub(state *lua.LState) int {
	m := vm.newMatcher()
	state.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	var out strings.Builder
	add := func(text string) {
		vm.charge(len(text))
		out.WriteString(text)
	}
	copied, count, most := 0, 0, state.OptInt(4, len(m.subject)+1)
	m.takeAnchor()
	if m.isAnchored {
		most = min(most, 1)
	}
	for from := 0; count < most; count++ {
		start, end := m.search(from)
		if end < 0 {
			break
		}
		add(m.subject[copied:start])
		m.replace(state, start, end, add)
		copied, from = end, max(end, start+1)
	}
	add(m.subject[copied:])
	return push(state, lua.LString(out.String()), lua.LNumber(count))
}

// replace adds what gsub's third argument makes of a match.
func (m *matcher) replace(state *lua.LState, start, end int, add func(string)) {
	whole, values := m.subject[start:end], m.values(start, end)
	var result lua.LValue
	switch with := state.Get(3).(type) {
	case *lua.LTable:
		result = state.GetTable(with, values[0])
	case *lua.LFunction:
		push(state, with)
		state.Call(push(state, values...), 1)
		result = state.Get(-1)
		state.Pop(1)
	default:
		expand(state, checkText(state, 3), append([]lua.LValue{lua.LString(whole)}, values...), add)
		return
	}
	text, isText := textOf(result)
	if !lua.LVAsBool(result) {
		text = whole
	} else if !isText {
		state.RaiseError("invalid replacement value (a %v)", result.Type())
	}
	add(text)
}

func expand(state *lua.LState, template string, values []lua.LValue, add func(string)) {
	for template != "" {
		literal, rest, _ := strings.Cut(template, "%")
		add(literal)
		if rest == "" {
			return
		}
		piece := rest[:1]
		if index := int(rest[0] - '0'); index < len(values) && index <= 9 {
			piece, _ = textOf(values[index])
		} else if index <= 9 {
			state.RaiseError("invalid capture index")
		}
		add(piece)
		template = rest[1:]
	}
}
