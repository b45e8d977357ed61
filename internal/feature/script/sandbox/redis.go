package sandbox

import (
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"
	lua "github.com/yuin/gopher-lua"

	"github.com/nextid-project/nextid/internal/command"
)

// commandCost counts a command's own work against the script's memory.
const commandCost = 256

func (vm *machine) redisLibrary() *lua.LTable {
	library := vm.state.SetFuncs(vm.state.NewTable(), map[string]lua.LGFunction{
		"pcall": func(state *lua.LState) int { return push(state, vm.runCommand()) },
		"call": func(state *lua.LState) int {
			result := vm.runCommand()
			if table, ok := result.(*lua.LTable); ok && table.RawGetString("err") != lua.LNil {
				state.Error(table, 0)
			}
			return push(state, result)
		},
		"status_reply": func(state *lua.LState) int { return push(state, vm.tagged("ok", state.CheckString(1))) },
		"error_reply": func(state *lua.LState) int {
			text := strings.TrimPrefix(state.CheckString(1), "-")
			if !strings.Contains(text, " ") {
				text = "ERR " + text
			}
			return push(state, vm.tagged("err", text))
		},
		"sha1hex": func(state *lua.LState) int {
			text := checkText(state, 1)
			vm.charge(len(text))
			return push(state, lua.LString(SHA([]byte(text))))
		},
		// Scripts call these out of habit. Their text is not for the server's log.
		"log":                func(*lua.LState) int { return 0 },
		"replicate_commands": func(state *lua.LState) int { return push(state, lua.LTrue) },
	})
	for level, name := range []string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"} {
		library.RawSetString(name, lua.LNumber(level))
	}
	return library
}

func (vm *machine) tagged(tag, text string) *lua.LTable {
	vm.charge(2*fieldSize + len(text))
	table := vm.state.CreateTable(0, 1)
	table.RawSetString(tag, lua.LString(text))
	return table
}

func (vm *machine) runCommand() lua.LValue {
	words := make([][]byte, vm.state.GetTop())
	if len(words) == 0 {
		return vm.tagged("err", "ERR Please specify at least one argument for this redis lib call")
	}
	for i := range words {
		switch value := vm.state.Get(i + 1).(type) {
		case lua.LString:
			vm.charge(len(value) + valueSize)
			words[i] = []byte(value)
		case lua.LNumber:
			words[i] = strconv.AppendFloat(nil, float64(value), 'g', -1, 64)
			if whole := int64(value); lua.LNumber(whole) == value {
				words[i] = strconv.AppendInt(nil, whole, 10)
			}
		default:
			return vm.tagged("err", "ERR Lua redis lib command arguments must be strings or integers")
		}
	}
	encoded := vm.host(words)
	vm.charge(commandCost + len(encoded))
	_, reply := redcon.ReadNextRESP(encoded)
	return vm.valueOf(reply)
}

func (vm *machine) valueOf(reply redcon.RESP) lua.LValue {
	switch reply.Type {
	case redcon.Integer:
		return lua.LNumber(reply.Int())
	case redcon.String:
		return vm.tagged("ok", reply.String())
	case redcon.Error:
		return vm.tagged("err", reply.String())
	case redcon.Array:
		vm.charge(elementSize * reply.Count)
		table := vm.state.CreateTable(reply.Count, 0)
		reply.ForEach(func(element redcon.RESP) bool {
			table.Append(vm.valueOf(element))
			return true
		})
		return table
	}
	if reply.Data == nil {
		return lua.LFalse
	}
	return lua.LString(reply.Data)
}

// write converts a script's result. A table may hold another many times over, so the reply is metered too.
func (vm *machine) write(reply *command.Reply, value lua.LValue, depth int) {
	if vm.spend(valueSize); depth > maxDepth {
		vm.broken = errTooDeep
	}
	if text, isText := value.(lua.LString); isText {
		vm.spend(len(text))
	}
	if vm.step(); vm.broken != nil {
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

func (vm *machine) writeTable(reply *command.Reply, table *lua.LTable, depth int) {
	start := reply.Len()
	if text, isError := table.RawGetString("err").(lua.LString); isError {
		reply.Error(errorOf(shortened(string(text))))
	} else if text, isStatus := table.RawGetString("ok").(lua.LString); isStatus {
		reply.Status(shortened(string(text)))
	} else if number, isDouble := table.RawGetString("double").(lua.LNumber); isDouble {
		reply.Float(float64(number))
	}
	if reply.Len() > start {
		vm.spend(reply.Len() - start)
		return
	}
	count := 0
	for table.RawGetInt(count+1) != lua.LNil {
		count++
	}
	reply.Array(count)
	for i := 1; i <= count && vm.broken == nil; i++ {
		vm.write(reply, table.RawGetInt(i), depth+1)
	}
}
