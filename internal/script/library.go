package script

import (
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// The libraries are lists of what is allowed. gopher-lua's own function is kept
// unless it could run or allocate without bound, or differs from Lua's.

func (vm *machine) baseLibrary() map[string]lua.LGFunction {
	library := vm.builtIn("_G", "assert", "error", "getmetatable", "next", "rawequal", "rawget", "select", "type", "unpack")
	own := vm.builtIn("_G", "pcall", "xpcall", "rawset", "setmetatable", "tostring", "tonumber")
	maps.Copy(library, map[string]lua.LGFunction{
		"pcall":  vm.protected(own["pcall"]),
		"xpcall": vm.protected(own["xpcall"]),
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
			text, isString := state.CheckAny(1).(lua.LString)
			vm.charge(len(text))
			if number, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64); isString && err == nil && state.OptInt(2, 10) == 10 {
				return push(state, lua.LNumber(number))
			}
			return own["tonumber"](state)
		},
	})
	return library
}

// protected meters a caught error, and gives a command's as text, as Redis does.
func (vm *machine) protected(call lua.LGFunction) lua.LGFunction {
	return func(state *lua.LState) int {
		pending := len(vm.assigned)
		results := call(state)
		vm.assigned = vm.assigned[:min(pending, len(vm.assigned))]
		if results != 2 || state.Get(-2) != lua.LFalse {
			return results
		}
		if table, isTable := state.Get(-1).(*lua.LTable); isTable && table.RawGetString("err").Type() == lua.LTString {
			state.Replace(-1, table.RawGetString("err"))
		}
		vm.charge(tableSize + len(lua.LVAsString(state.Get(-1))))
		return results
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
	library, own := vm.builtIn("table", "getn", "maxn", "remove"), vm.builtIn("table", "insert", "sort")
	library["concat"] = vm.join
	library["insert"] = func(state *lua.LState) int {
		if table := vm.writable(); state.GetTop() > 2 {
			vm.chargeIndex(table, state.CheckNumber(2))
		}
		vm.charge(elementSize)
		return own["insert"](state)
	}
	library["sort"] = func(state *lua.LState) int {
		if state.Get(2) == lua.LNil { // With a function to call, the sort can be stopped.
			state.SetTop(1)
			state.Push(state.NewFunction(func(state *lua.LState) int {
				vm.charge(1)
				return push(state, lua.LBool(state.LessThan(state.Get(1), state.Get(2))))
			}))
		}
		return own["sort"](state)
	}
	return vm.state.SetFuncs(vm.state.NewTable(), library)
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
		if joined.WriteString(text); i < last {
			joined.WriteString(separator)
		}
	}
	return push(state, lua.LString(joined.String()))
}

func (vm *machine) mathLibrary() *lua.LTable {
	functions := vm.builtIn("math", "abs", "acos", "asin", "atan", "atan2", "ceil", "cos", "cosh", "deg", "exp", "floor", "fmod", "frexp",
		"ldexp", "log", "log10", "max", "min", "modf", "pow", "rad", "sin", "sinh", "sqrt", "tan", "tanh")
	functions["randomseed"] = func(state *lua.LState) int {
		vm.random = rand.New(rand.NewPCG(uint64(state.CheckInt64(1)), 0))
		return 0
	}
	functions["random"] = vm.randomNumber
	library := vm.state.SetFuncs(vm.state.NewTable(), functions)
	library.RawSetString("pi", lua.LNumber(math.Pi))
	library.RawSetString("huge", lua.LNumber(math.Inf(1)))
	return library
}

func (vm *machine) randomNumber(state *lua.LState) int {
	if vm.random == nil {
		vm.random = rand.New(rand.NewPCG(rand.Uint64(), 0))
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
