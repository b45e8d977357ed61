package sandbox

import (
	"errors"

	lua "github.com/yuin/gopher-lua"
)

// maxProtected bounds the nesting of pcall, since each level has a thread.
const maxProtected = 20

// protect calls a function, and returns its results or its error. The call has a
// thread of its own: at an error, gopher-lua cuts every closure on the thread off from its variables.
func (vm *machine) protect(function lua.LValue, args []lua.LValue) (results []lua.LValue, failure lua.LValue) {
	outer, pending := vm.state, len(vm.assigned)
	if vm.protected == maxProtected {
		outer.RaiseError("stack overflow: pcall is nested more than %d deep", maxProtected)
	}
	if vm.protected == len(vm.threads) {
		thread, _ := outer.NewThread()
		thread.SetContext(&vm.meter)
		vm.threads = append(vm.threads, thread)
	}
	thread := vm.threads[vm.protected]
	vm.state, vm.protected = thread, vm.protected+1
	thread.Push(function)
	err := thread.PCall(push(thread, args...), lua.MultRet, nil)
	results = arguments(thread, 1)
	thread.SetTop(0)
	vm.state, vm.protected, vm.assigned = outer, vm.protected-1, vm.assigned[:min(pending, len(vm.assigned))]
	if raised, failed := errors.AsType[*lua.ApiError](err); failed {
		vm.charge(tableSize + len(lua.LVAsString(raised.Object)))
		return nil, raised.Object
	}
	return results, nil
}

func arguments(state *lua.LState, from int) (values []lua.LValue) {
	for i := from; i <= state.GetTop(); i++ {
		values = append(values, state.Get(i))
	}
	return values
}

// pcall gives a command's error as text, as Redis does.
func (vm *machine) pcall(state *lua.LState) int {
	results, failure := vm.protect(state.CheckAny(1), arguments(state, 2))
	if failure == nil {
		return push(state, lua.LTrue) + push(state, results...)
	}
	if table, isTable := failure.(*lua.LTable); isTable && table.RawGetString("err").Type() == lua.LTString {
		failure = table.RawGetString("err")
	}
	return push(state, lua.LFalse, failure)
}

func (vm *machine) xpcall(state *lua.LState) int {
	results, failure := vm.protect(state.CheckAny(1), nil)
	if failure == nil {
		return push(state, lua.LTrue) + push(state, results...)
	}
	results, failure = vm.protect(state.CheckAny(2), []lua.LValue{failure})
	if failure == nil {
		failure = append(results, lua.LNil)[0]
	}
	return push(state, lua.LFalse, failure)
}
