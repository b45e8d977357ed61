package sandbox

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"sort"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// The libraries are lists of what is allowed. gopher-lua's own function is kept
// unless it could run or allocate without bound, or differs from Lua's.

func (vm *machine) baseLibrary() map[string]lua.LGFunction {
	library := vm.builtIn("_G", "assert", "error", "getmetatable", "next", "rawequal", "rawget", "select", "type")
	own := vm.builtIn("_G", "unpack", "rawset", "setmetatable", "tostring", "tonumber")
	maps.Copy(library, map[string]lua.LGFunction{
		"pcall":  vm.pcall,
		"xpcall": vm.xpcall,
		"unpack": vm.numeric(2, own["unpack"]),
		"rawset": func(state *lua.LState) int {
			vm.chargeIndex(vm.writable(), state.CheckAny(2))
			own["rawset"](state)
			return push(state, state.Get(1))
		},
		"setmetatable": func(state *lua.LState) int {
			vm.writable()
			return own["setmetatable"](state)
		},
		"tostring": func(state *lua.LState) int {
			if text, isText := textOf(state.CheckAny(1)); isText {
				return push(state, lua.LString(text))
			}
			return own["tostring"](state)
		},
		"tonumber": func(state *lua.LState) int {
			vm.charge(len(lua.LVAsString(state.CheckAny(1))))
			if state.OptInt(2, 10) != 10 {
				return own["tonumber"](state)
			}
			if number, isNumber := vm.number(state.Get(1)).(lua.LNumber); isNumber {
				return push(state, number)
			}
			return push(state, lua.LNil)
		},
	})
	return library
}

// number converts a string that is one, as Lua does, and leaves anything else.
func (vm *machine) number(value lua.LValue) lua.LValue {
	given, isString := value.(lua.LString)
	if !isString {
		return value
	}
	vm.charge(len(given))
	text := strings.ToLower(strings.TrimSpace(string(given)))
	if strings.Contains(text, "0x") && !strings.Contains(text, "p") {
		text += "p0"
	}
	number, err := strconv.ParseFloat(text, 64)
	isNumber := err == nil || errors.Is(err, strconv.ErrRange) // One that is too large is infinite.
	if isNumber && !strings.Contains(text, "_") {
		return lua.LNumber(number)
	}
	return value
}

// numeric converts a function's arguments from one on, since those from ARGV are strings.
func (vm *machine) numeric(from int, function lua.LGFunction) lua.LGFunction {
	return func(state *lua.LState) int {
		for i := from; i <= state.GetTop(); i++ {
			state.Replace(i, vm.number(state.Get(i)))
		}
		return function(state)
	}
}

// writable returns the first argument, for a function that would change it whatever its metatable.
func (vm *machine) writable() *lua.LTable {
	table := vm.state.CheckTable(1)
	if vm.frozen[table] {
		refuseChange(vm.state)
	}
	return table
}

func (vm *machine) tableLibrary() *lua.LTable {
	library, insert := vm.builtIn("table", "getn", "maxn"), vm.builtIn("table", "insert")["insert"]
	library["concat"], library["sort"] = vm.numeric(3, vm.join), vm.sort
	library["insert"] = func(state *lua.LState) int {
		table := vm.writable()
		if state.GetTop() > 2 {
			state.Replace(2, vm.number(state.Get(2)))
			vm.chargeIndex(table, state.CheckNumber(2))
		}
		vm.charge(elementSize)
		return insert(state)
	}
	library["remove"] = vm.numeric(2, func(state *lua.LState) int {
		table := state.CheckTable(1)
		if at := state.OptInt(2, table.Len()); at >= 1 && at <= table.Len() {
			return push(state, table.Remove(at))
		}
		return 0
	})
	return vm.state.SetFuncs(vm.state.NewTable(), library)
}

func (vm *machine) sort(state *lua.LState) int {
	table, isLess := state.CheckTable(1), state.Get(2)
	vm.charge(valueSize * table.Len())
	values := make([]lua.LValue, table.Len())
	for i := range values {
		values[i] = table.RawGetInt(i + 1)
	}
	sort.Slice(values, func(i, j int) bool {
		vm.charge(1)
		if isLess == lua.LNil {
			return state.LessThan(values[i], values[j])
		}
		state.Call(push(state, isLess, values[i], values[j])-1, 1)
		defer state.Pop(1)
		return lua.LVAsBool(state.Get(-1))
	})
	for i, value := range values {
		table.RawSetInt(i+1, value)
	}
	return 0
}

func (vm *machine) join(state *lua.LState) int {
	table, separator := state.CheckTable(1), ""
	if state.Get(2) != lua.LNil {
		separator = checkText(state, 2)
	}
	var joined strings.Builder
	for i, last := state.OptInt(3, 1), state.OptInt(4, table.Len()); i <= last; i++ {
		text, isText := textOf(table.RawGetInt(i))
		if !isText {
			state.RaiseError("invalid value (%v) at index %d in table for 'concat'", table.RawGetInt(i).Type(), i)
		}
		vm.charge(len(text) + len(separator))
		joined.WriteString(text)
		if i < last {
			joined.WriteString(separator)
		}
	}
	return push(state, lua.LString(joined.String()))
}

func (vm *machine) mathLibrary() *lua.LTable {
	functions := vm.builtIn("math",
		"abs", "acos", "asin", "atan", "atan2", "ceil", "cos", "cosh", "deg", "exp", "floor", "fmod", "frexp",
		"ldexp", "log", "log10", "max", "min", "modf", "pow", "rad", "sin", "sinh", "sqrt", "tan", "tanh")
	functions["randomseed"] = vm.numeric(1, func(state *lua.LState) int {
		vm.random = rand.New(rand.NewPCG(uint64(state.CheckInt64(1)), 0))
		return 0
	})
	functions["random"] = vm.numeric(1, vm.randomNumber)
	library := vm.state.SetFuncs(vm.state.NewTable(), functions)
	library.RawSetString("pi", lua.LNumber(math.Pi))
	library.RawSetString("huge", lua.LNumber(math.Inf(1)))
	return library
}

func (vm *machine) randomNumber(state *lua.LState) int {
	if vm.random == nil {
		vm.random = rand.New(rand.NewPCG(vm.seed, 0))
	}
	if state.GetTop() == 0 {
		return push(state, lua.LNumber(vm.random.Float64()))
	}
	least, most := int64(1), state.CheckInt64(state.GetTop())
	if state.GetTop() > 1 {
		least = state.CheckInt64(1)
	}
	if most < least || most-least+1 <= 0 {
		state.ArgError(state.GetTop(), "interval is empty")
	}
	return push(state, lua.LNumber(least+vm.random.Int64N(most-least+1)))
}

// textOf converts a string or a number as Lua does.
func textOf(value lua.LValue) (text string, ok bool) {
	switch value := value.(type) {
	case lua.LString:
		return string(value), true
	case lua.LNumber:
		return strings.TrimPrefix(strings.ToLower(strconv.FormatFloat(float64(value), 'g', 14, 64)), "+"), true
	}
	return "", false
}

func checkText(state *lua.LState, argument int) string {
	text, isText := textOf(state.Get(argument))
	if !isText {
		state.TypeError(argument, lua.LTString)
	}
	return text
}
