package sandbox

import (
	"fmt"
	"math"
	"math/bits"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// bitLibrary is LuaBitOp, which works on 32 bits and gives signed results.
func (vm *machine) bitLibrary() *lua.LTable {
	functions := map[string]lua.LGFunction{"tohex": vm.toHex}
	for name, change := range map[string]func(uint32) uint32{
		"tobit": func(x uint32) uint32 { return x },
		"bnot":  func(x uint32) uint32 { return ^x },
		"bswap": bits.ReverseBytes32,
	} {
		functions[name] = func(state *lua.LState) int { return pushBits(state, change(vm.checkBits(name, 1))) }
	}
	for name, combine := range map[string]func(x, y uint32) uint32{
		"band": func(x, y uint32) uint32 { return x & y },
		"bor":  func(x, y uint32) uint32 { return x | y },
		"bxor": func(x, y uint32) uint32 { return x ^ y },
	} {
		functions[name] = func(state *lua.LState) int {
			result := vm.checkBits(name, 1)
			for i := state.GetTop(); i > 1; i-- {
				result = combine(result, vm.checkBits(name, i))
			}
			return pushBits(state, result)
		}
	}
	for name, move := range map[string]func(x uint32, by int) uint32{
		"lshift":  func(x uint32, by int) uint32 { return x << by },
		"rshift":  func(x uint32, by int) uint32 { return x >> by },
		"arshift": func(x uint32, by int) uint32 { return uint32(int32(x) >> by) },
		"rol":     bits.RotateLeft32,
		"ror":     func(x uint32, by int) uint32 { return bits.RotateLeft32(x, -by) },
	} {
		functions[name] = func(state *lua.LState) int {
			return pushBits(state, move(vm.checkBits(name, 1), int(vm.checkBits(name, 2)%32)))
		}
	}
	return vm.state.SetFuncs(vm.state.NewTable(), functions)
}

func pushBits(state *lua.LState, x uint32) int { return push(state, lua.LNumber(int32(x))) }

// checkBits rounds an argument to an integer, and takes that modulo 2^32.
func (vm *machine) checkBits(function string, argument int) uint32 {
	vm.charge(stepSize)
	number, isNumber := vm.number(vm.state.Get(argument)).(lua.LNumber)
	if !isNumber {
		vm.refuseType(function, argument, lua.LTNumber)
	}
	const shifter = 1<<52 + 1<<51 // Adding it leaves the integer in the lowest bits, as it does in Redis.
	return uint32(math.Float64bits(float64(number) + shifter))
}

// toHex gives so many of the last digits, in upper case if the count is negative.
func (vm *machine) toHex(state *lua.LState) int {
	digits, count := fmt.Sprintf("%08x", vm.checkBits("tohex", 1)), int64(8)
	if state.GetTop() > 1 {
		count = int64(int32(vm.checkBits("tohex", 2)))
	}
	if count < 0 {
		digits, count = strings.ToUpper(digits), -count
	}
	vm.charge(len(digits))
	return push(state, lua.LString(digits[8-min(count, 8):]))
}
