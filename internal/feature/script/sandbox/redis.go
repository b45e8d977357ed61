package sandbox

import (
	"strings"

	"github.com/tidwall/redcon"
	lua "github.com/yuin/gopher-lua"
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
			words[i] = []byte(formatArgument(float64(value)))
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
		return integerValue(reply.Int())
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
