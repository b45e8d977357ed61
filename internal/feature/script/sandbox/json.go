package sandbox

import (
	"fmt"
	"math"

	lua "github.com/yuin/gopher-lua"
)

// This is Redis's cjson. encoding/json would not do: it changes bytes that are not
// UTF-8, accepts other numbers, has other errors, and could not be metered.

const (
	maxJSONDepth = 1000
	// arrayMark is the field of a metatable that makes an empty table an array.
	arrayMark = "__is_cjson_array"
)

// jsonSettings last for one run, where Redis's would change every later script.
type jsonSettings struct {
	precision int
	// An array is sparse if it is longer than safeLength, and than sparseRatio times its count of values.
	sparseRatio, safeLength int
	convertsSparse          bool
	marksArrays             bool
}

var defaultJSON = jsonSettings{precision: 14, sparseRatio: 2, safeLength: 10}

func (vm *machine) jsonLibrary() *lua.LTable {
	null, settings := vm.state.NewUserData(), &vm.json
	library := vm.state.SetFuncs(vm.state.NewTable(), map[string]lua.LGFunction{
		"encode": func(state *lua.LState) int {
			e := jsonEncoder{vm: vm}
			e.value(vm.soleArgument("encode"), 0)
			return push(state, lua.LString(e.out.String()))
		},
		"decode": func(state *lua.LState) int {
			text, isText := textOf(vm.soleArgument("decode"))
			if !isText {
				vm.refuseType("decode", 1, lua.LTString)
			}
			d := jsonDecoder{vm: vm, null: null, text: text}
			return push(state, d.document())
		},
		"encode_number_precision": func(state *lua.LState) int {
			const name = "encode_number_precision"
			return push(state, vm.setNumber(name, 1, &settings.precision, 1, defaultJSON.precision))
		},
		"encode_sparse_array": func(state *lua.LState) int {
			const name = "encode_sparse_array"
			return push(state, vm.setSwitch(name, &settings.convertsSparse),
				vm.setNumber(name, 2, &settings.sparseRatio, 0, math.MaxInt32),
				vm.setNumber(name, 3, &settings.safeLength, 0, math.MaxInt32))
		},
		"decode_array_with_array_mt": func(state *lua.LState) int {
			return push(state, vm.setSwitch("decode_array_with_array_mt", &settings.marksArrays))
		},
	})
	library.RawSetString("null", null)
	return library
}

func (vm *machine) soleArgument(function string) lua.LValue {
	if vm.state.GetTop() != 1 {
		vm.refuseArgument(function, 1, "expected 1 argument")
	}
	return vm.state.Get(1)
}

// setNumber changes a setting if the argument is given, and returns the setting.
func (vm *machine) setNumber(function string, argument int, setting *int, least, most int) lua.LValue {
	given := vm.number(vm.state.Get(argument))
	number, isNumber := given.(lua.LNumber)
	switch {
	case given == lua.LNil:
	case !isNumber:
		vm.refuseType(function, argument, lua.LTNumber)
	case int(number) < least || int(number) > most:
		vm.refuseArgument(function, argument, fmt.Sprintf("expected integer between %d and %d", least, most))
	default:
		*setting = int(number)
	}
	return lua.LNumber(*setting)
}

// setSwitch is setNumber for a first argument that is on or off.
func (vm *machine) setSwitch(function string, setting *bool) lua.LValue {
	switch vm.state.Get(1) {
	case lua.LNil:
	case lua.LTrue, lua.LString("on"):
		*setting = true
	case lua.LFalse, lua.LString("off"):
		*setting = false
	default:
		vm.refuseArgument(function, 1, "true or false expected")
	}
	return lua.LBool(*setting)
}
