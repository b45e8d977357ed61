package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/nextid-project/nextid/internal/command"
)

// A Host runs a command for a script, and returns its reply in RESP2, which is valid until the next.
type Host func(words [][]byte) []byte

// A machine is an interpreter. A new one costs a hundred short scripts, so they
// are reused; all that a script can reach from the globals is read-only.
type machine struct {
	meter
	state   *lua.LState
	globals *lua.LTable          // the real ones
	frozen  map[*lua.LTable]bool // the empty tables that scripts see in place of real ones

	threads   []*lua.LState // for each depth of pcall; state is the one that is running
	protected int

	host     Host
	assigned []*lua.LTable
	seed     uint64
	random   *rand.Rand
	json     jsonSettings
}

var machines = sync.Pool{New: func() any { return newMachine() }}

func newMachine() *machine {
	state := lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxDepth,
		RegistrySize: 256, RegistryMaxSize: maxStack, RegistryGrowStep: 256,
	})
	vm := &machine{state: state, frozen: map[*lua.LTable]bool{}}
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenString, lua.OpenTable, lua.OpenMath} {
		state.Push(state.NewFunction(open))
		state.Call(0, 0)
	}
	globals := vm.baseLibrary()
	maps.Copy(globals, vm.hooks())
	vm.globals = state.SetFuncs(state.NewTable(), globals)
	for _, name := range []string{"ipairs", "pairs", "_VERSION"} {
		vm.globals.RawSetString(name, state.GetGlobal(name))
	}
	for name, library := range map[string]*lua.LTable{
		"string": vm.stringLibrary(), "table": vm.tableLibrary(), "math": vm.mathLibrary(), "redis": vm.redisLibrary(),
		"cjson": vm.jsonLibrary(), "bit": vm.bitLibrary(),
	} {
		vm.globals.RawSetString(name, vm.readOnly(library))
	}
	state.SetMetatable(lua.LString(""), vm.metatable(vm.globals.RawGetString("string")))
	state.SetMetatable(vm.globals, vm.metatable(state.NewFunction(refuseUnknownGlobal)))
	state.Env = vm.readOnly(vm.globals)
	vm.globals.RawSetString("_G", state.Env)
	state.SetContext(&vm.meter)
	return vm
}

// builtIn returns some of gopher-lua's own functions, from a library or with "_G" from the globals.
func (vm *machine) builtIn(library string, names ...string) map[string]lua.LGFunction {
	functions := map[string]lua.LGFunction{}
	for _, name := range names {
		functions[name] = vm.state.GetGlobal(library).(*lua.LTable).RawGetString(name).(*lua.LFunction).GFunction
		if library == "math" {
			functions[name] = vm.numeric(1, functions[name])
		}
	}
	return functions
}

func (vm *machine) readOnly(hidden *lua.LTable) *lua.LTable {
	proxy := vm.state.NewTable()
	proxy.Metatable, vm.frozen[proxy] = vm.metatable(hidden), true
	return proxy
}

// metatable cannot be read or replaced.
func (vm *machine) metatable(index lua.LValue) *lua.LTable {
	table := vm.state.NewTable()
	table.RawSetString("__index", index)
	table.RawSetString("__newindex", vm.state.NewFunction(refuseChange))
	table.RawSetString("__metatable", lua.LFalse)
	return table
}

func refuseChange(state *lua.LState) int {
	state.RaiseError("Attempt to modify a readonly table")
	return 0
}

func refuseUnknownGlobal(state *lua.LState) int {
	name := command.Excerpt([]byte(state.Get(2).String()))
	state.RaiseError("Script attempted to access nonexistent global variable '%s'", name)
	return 0
}

// A Request is what one run of a script works on.
type Request struct {
	Host       Host
	Keys, Args [][]byte
	Reply      *command.Reply
	// Seed is that of math.random.
	Seed uint64
}

// Run writes the script's reply. After an error, what its commands did must be undone.
// Its time counts from began. It reports whether RunShort would have done.
func (s *Script) Run(request Request, began time.Time) (wasShort bool, err error) {
	started := time.Now()
	work, err := s.run(request, meter{began: began})
	return work <= shortWork && time.Since(started) <= shortTime, err
}

// RunShort is Run on a budget that an event loop can afford. Beyond that it fails with [ErrNotShort].
func (s *Script) RunShort(request Request) error {
	_, err := s.run(request, meter{isShort: true})
	return err
}

func (s *Script) run(request Request, budget meter) (work int, err error) {
	vm := machines.Get().(*machine)
	budget.Context = context.Background()
	vm.meter, vm.host, vm.seed, vm.json = budget, request.Host, request.Seed, defaultJSON
	state := vm.state
	vm.globals.RawSetString("KEYS", vm.arrayOf(request.Keys))
	vm.globals.RawSetString("ARGV", vm.arrayOf(request.Args))
	state.Push(&lua.LFunction{Proto: s.proto, Env: state.Env})
	err = state.PCall(0, 1, nil)
	if err == nil {
		vm.write(request.Reply, state.Get(-1), 0)
	}
	if !vm.isShort { // A short run that has ended would gain nothing by being made again.
		vm.look()
	}
	work = vm.bytes
	switch { // A machine that has failed is not used again.
	case errors.Is(vm.broken, ErrNotShort):
		return work, ErrNotShort
	case vm.broken != nil:
		return work, command.Errorf("the script was stopped, and changed nothing: %v", vm.broken)
	case err != nil:
		return work, s.describe(err)
	}
	state.SetTop(0)
	vm.globals.RawSetString("KEYS", lua.LFalse)
	vm.globals.RawSetString("ARGV", lua.LFalse)
	vm.host, vm.assigned, vm.random = nil, nil, nil
	if work <= untimedBytes { // Its stack may still refer to what the script made.
		machines.Put(vm)
	}
	return work, nil
}

func (vm *machine) arrayOf(words [][]byte) *lua.LTable {
	for _, word := range words {
		vm.spend(len(word) + elementSize)
	}
	if vm.broken != nil {
		words = nil
	}
	table := vm.state.CreateTable(len(words), 0)
	for _, word := range words {
		table.Append(lua.LString(word))
	}
	return table
}

var failedLine = regexp.MustCompile(chunkName + `:(\d+)`)

// describe words an error as Redis does.
func (s *Script) describe(err error) error {
	text, line := "ERR unknown error", "?"
	if failure, ok := errors.AsType[*lua.ApiError](err); ok {
		if table, isTable := failure.Object.(*lua.LTable); !isTable {
			text = "ERR " + failure.Object.String()
		} else if given, isText := table.RawGetString("err").(lua.LString); isText {
			text = string(given)
		}
		if found := failedLine.FindStringSubmatch(failure.StackTrace); found != nil {
			line = found[1]
		}
	}
	return errorOf(fmt.Sprintf("%s script: %s, on @%s:%s.", shortened(text), s.SHA, chunkName, line))
}

// errorOf keeps a script's own first word out of the metrics' labels.
func errorOf(text string) error { return command.Bare.Errorf("%s", strings.TrimPrefix(text, "-")) }

func shortened(text string) string { return text[:min(len(text), 4096)] }

func push(state *lua.LState, values ...lua.LValue) int {
	for _, value := range values {
		state.Push(value)
	}
	return len(values)
}
