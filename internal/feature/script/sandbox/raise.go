package sandbox

import (
	"fmt"

	lua "github.com/yuin/gopher-lua"
)

// raise fails a library function. If pcall has called that directly, there is no line to name,
// and gopher-lua would leave a space.
func (vm *machine) raise(format string, args ...any) {
	if vm.state.Where(1) == "" {
		vm.state.Error(lua.LString(fmt.Sprintf(format, args...)), 0)
	}
	vm.state.RaiseError(format, args...)
}

// refuseArgument has Lua's words, from which gopher-lua's differ.
func (vm *machine) refuseArgument(function string, argument int, reason string) {
	vm.raise("bad argument #%d to '%s' (%s)", argument, function, reason)
}

func (vm *machine) refuseType(function string, argument int, want lua.LValueType) {
	got := vm.state.Get(argument).Type().String()
	if argument > vm.state.GetTop() {
		got = "no value"
	}
	vm.refuseArgument(function, argument, want.String()+" expected, got "+got)
}
