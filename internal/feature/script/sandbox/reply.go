package sandbox

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/nextid-project/nextid/internal/command"
)

// write converts a script's result. A table may hold another many times over, so the reply is metered too.
func (vm *machine) write(reply *command.Reply, value lua.LValue, depth int) {
	vm.spend(valueSize)
	if depth > maxDepth {
		vm.broken = errTooDeep
	}
	if text, isText := value.(lua.LString); isText {
		vm.spend(len(text))
	}
	vm.step()
	if vm.broken != nil {
		return
	}
	switch value := value.(type) {
	case lua.LString:
		reply.Text(string(value))
	case lua.LNumber:
		if value >= -(1<<63) && value < 1<<63 {
			reply.Int(int64(value))
		} else {
			reply.Int(math.MinInt64) // as C gives it
		}
	case *lua.LTable:
		vm.writeTable(reply, value, depth)
	default:
		if value == lua.LTrue {
			reply.Int(1)
		} else {
			reply.Null()
		}
	}
}

// writeTable tries the tags in Redis's order. A tag whose value has the wrong type does not count.
func (vm *machine) writeTable(reply *command.Reply, table *lua.LTable, depth int) {
	start := reply.Len()
	writeTaggedScalar(reply, table)
	if reply.Len() > start {
		vm.spend(reply.Len() - start)
	} else if pairs, isMap := table.RawGetString("map").(*lua.LTable); isMap {
		keys := vm.keysOf(pairs)
		reply.Map(len(keys))
		for _, key := range keys {
			vm.write(reply, key, depth+1)
			vm.write(reply, pairs.RawGet(key), depth+1)
		}
	} else if members, isSet := table.RawGetString("set").(*lua.LTable); isSet {
		keys := vm.keysOf(members)
		reply.Set(len(keys))
		for _, key := range keys {
			vm.write(reply, key, depth+1)
		}
	} else {
		vm.writeArray(reply, table, depth)
	}
}

// writeTaggedScalar writes nothing if the table stands for no scalar.
func writeTaggedScalar(reply *command.Reply, table *lua.LTable) {
	if text, isError := table.RawGetString("err").(lua.LString); isError {
		reply.Error(errorOf(shortened(beforeNUL(text))))
	} else if text, isStatus := table.RawGetString("ok").(lua.LString); isStatus {
		reply.Status(shortened(beforeNUL(text)))
	} else if number, isDouble := table.RawGetString("double").(lua.LNumber); isDouble {
		reply.FloatText(formatDouble(float64(number)))
	} else if digits, isBig := table.RawGetString("big_number").(lua.LString); isBig {
		reply.BigNumber(string(digits))
	} else if verbatim, isVerbatim := table.RawGetString("verbatim_string").(*lua.LTable); isVerbatim {
		format, hasFormat := verbatim.RawGetString("format").(lua.LString)
		text, hasText := verbatim.RawGetString("string").(lua.LString)
		if hasFormat && hasText {
			reply.VerbatimAs(beforeNUL(format[:min(len(format), 3)]), string(text))
		}
	}
}

// beforeNUL is what Redis, being C, sees of a string.
func beforeNUL(text lua.LString) string {
	before, _, _ := strings.Cut(string(text), "\x00")
	return before
}

// keysOf lists a table's keys in the order of pairs.
func (vm *machine) keysOf(table *lua.LTable) (keys []lua.LValue) {
	for key, _ := table.Next(lua.LNil); key != lua.LNil && vm.broken == nil; key, _ = table.Next(key) {
		vm.spend(elementSize)
		keys = append(keys, key)
	}
	return keys
}

func (vm *machine) writeArray(reply *command.Reply, table *lua.LTable, depth int) {
	count := 0
	for table.RawGetInt(count+1) != lua.LNil {
		count++
	}
	reply.Array(count)
	for i := 1; i <= count && vm.broken == nil; i++ {
		vm.write(reply, table.RawGetInt(i), depth+1)
	}
}
