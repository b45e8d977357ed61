package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// What things take in gopher-lua, roughly, in bytes.
const (
	valueSize   = 16
	elementSize = 2 * valueSize // an array has room to grow
	fieldSize   = 160
	tableSize   = 1024
	closureSize = 256
	stepSize    = 1 // so that a loop counts as work
)

const (
	// A script that has done less work than this is not timed, so a pause of the whole server cannot fail it.
	untimedBytes = 32 << 10
	stepsPerLook = 64
	// A script that has used this much may have a string on which one instruction is slow.
	watchedBytes = 256 << 10
)

// The budget of a short run. Work is counted as memory is, and time only covers what that misses.
const (
	shortWork = 16 << 10
	shortTime = 500 * time.Microsecond
)

// ErrNotShort means that a script has overrun the budget of [Script.RunShort], and may yet succeed in [Script.Run].
var ErrNotShort = errors.New("the script is not short")

var (
	errTooSlow  = fmt.Errorf("it ran for more than %v", maxTime)
	errTooLarge = fmt.Errorf("it used more than %d MiB of memory", maxMemory>>20)
	errTooDeep  = fmt.Errorf("its reply is nested more than %d deep", maxDepth)
)

// A meter holds a run to its limits. It is the run's context, whose Done the interpreter calls before each instruction.
type meter struct {
	context.Context
	isShort bool
	began   time.Time // in a short run, at the first look, so that the shortest never read the clock
	steps   int
	bytes   int
	broken  error // once it is set every instruction fails, so pcall cannot go on
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (m *meter) Done() <-chan struct{} {
	m.step()
	if m.broken != nil {
		return closed
	}
	return nil
}

func (m *meter) Err() error { return m.broken }

func (m *meter) step() {
	m.steps++
	if m.steps%stepsPerLook == 0 {
		m.spend(stepsPerLook * stepSize)
		m.look()
	} else if m.bytes > watchedBytes {
		m.look()
	}
}

// look checks the time. Reading the clock is too slow to do at every step.
func (m *meter) look() {
	switch {
	case m.broken != nil:
	case m.isShort && m.began.IsZero():
		m.began = time.Now()
	case m.isShort && time.Since(m.began) > shortTime:
		m.broken = ErrNotShort
	case m.bytes > untimedBytes && time.Since(m.began) > maxTime:
		m.broken = errTooSlow
	}
}

func (m *meter) spend(bytes int) {
	m.bytes += min(bytes, maxMemory+1)
	switch {
	case m.broken != nil:
	case m.isShort && m.bytes > shortWork:
		m.broken = ErrNotShort
	case m.bytes > maxMemory:
		m.broken = errTooLarge
	}
}

// charge comes before an allocation by Go code that a script has called.
func (vm *machine) charge(bytes int) {
	vm.spend(bytes)
	vm.tick()
}

// tick is for each turn of a loop in such code.
func (vm *machine) tick() {
	vm.step()
	if vm.broken != nil {
		vm.state.RaiseError("%v", vm.broken)
	}
}

// chargeIndex comes before a value is stored in a table, which may be nil for a new one.
func (vm *machine) chargeIndex(table *lua.LTable, key lua.LValue) {
	if table != nil && table.RawGet(key) != lua.LNil {
		return
	}
	index, isNumber := key.(lua.LNumber)
	if !isNumber || index < 1 || index >= lua.LNumber(lua.MaxArrayIndex) {
		vm.charge(fieldSize)
		return
	}
	length := 0
	if table != nil {
		length = table.Len()
	}
	vm.charge(elementSize * max(1, int(index)-length))
}

func (vm *machine) hooks() map[string]lua.LGFunction {
	return map[string]lua.LGFunction{
		concatHook: vm.concat,
		numberHook: vm.numeric(1, func(*lua.LState) int { return 1 }),
		newTableHook: func(state *lua.LState) int {
			vm.charge(tableSize + elementSize*state.CheckTable(1).Len() + fieldSize*state.CheckInt(2))
			state.SetTop(1)
			return 1
		},
		closureHook: func(state *lua.LState) int {
			vm.charge(closureSize * state.CheckInt(1))
			return 0
		},
		intoHook: func(state *lua.LState) int {
			table, _ := state.Get(1).(*lua.LTable)
			vm.assigned = append(vm.assigned, table)
			return 1
		},
		indexHook: func(state *lua.LState) int {
			var table *lua.LTable
			if last := len(vm.assigned) - 1; state.GetTop() == 1 && last >= 0 { // A constructor has no table yet.
				table, vm.assigned = vm.assigned[last], vm.assigned[:last]
			}
			// A metatable's __newindex may pass the value on to any other table.
			if table != nil && table.Metatable != lua.LNil && !vm.frozen[table] {
				table = nil
			}
			vm.chargeIndex(table, state.Get(1))
			state.SetTop(1)
			return 1
		},
	}
}

func (vm *machine) concat(state *lua.LState) int {
	left, right := state.Get(1), state.Get(2)
	a, isText := textOf(left)
	b, isAlsoText := textOf(right)
	if isText && isAlsoText {
		vm.charge(len(a) + len(b))
		return push(state, lua.LString(a+b))
	}
	for _, operand := range []lua.LValue{left, right} {
		if method := state.GetMetaField(operand, "__concat"); method != lua.LNil {
			state.Insert(method, 1)
			state.Call(2, 1)
			return 1
		}
	}
	if isText {
		left = right
	}
	state.RaiseError("attempt to concatenate a %v value", left.Type())
	return 0
}
