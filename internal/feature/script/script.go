// Package script is EVAL and its kin, for the Redis libraries that take locks with scripts.
package script

import (
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
	"github.com/nextid-project/nextid/internal/transact"
)

// Options set up Scripts.
type Options struct {
	Runner *transact.Runner
	Store  Store
	// Callable has the commands that scripts may call, apart from those marked NoScript.
	Callable []command.Family
}

// Scripts runs scripts on a keyspace.
type Scripts struct {
	runner   *transact.Runner
	store    Store
	callable *command.Registry
	cache    cache
	slowTurn chan struct{}
}

// New returns the commands.
func New(options Options) *Scripts {
	callable := slices.Concat(options.Callable, []command.Family{ownCommands(options.Runner)})
	return &Scripts{
		runner: options.Runner, store: options.Store,
		callable: command.NewRegistry(callable...), slowTurn: make(chan struct{}, 1),
	}
}

var (
	sourceArg   = &command.Arg{Name: "script"}
	shaArg      = &command.Arg{Name: "sha1"}
	shasArg     = &command.Arg{Name: "sha1", Multiple: true}
	keyCountArg = &command.Arg{Name: "numkeys", Kind: command.Integer}
	wordsArg    = &command.Arg{Name: "key-then-arg", Multiple: true, Optional: true}
)

// Family describes the commands.
func (s *Scripts) Family() command.Family {
	const flags = command.Writes | command.LikeRedis | command.CountsKeys
	scripting := command.In(category.Slow | category.Scripting)
	return command.Family{
		Group: "scripting",
		Title: "Scripts",
		Intro: "Lua 5.1, on strings, hashes and sequences. See [Scripts](scripts.md).",
		Scope: transact.KeyScope,
		Specs: []command.Spec{{
			Name:    "EVAL",
			Summary: "Runs a script, as one commit.",
			Args:    []*command.Arg{sourceArg, keyCountArg, wordsArg},
			Flags:   flags,
			Access:  scripting.Updates(wordsArg).ChecksAtRunTime(),
			Run:     func(call *command.Call) error { return s.eval(call, s.bySource) },
		}, {
			Name:    "EVALSHA",
			Summary: "Is EVAL by a script's SHA-1, or an error that starts `NOSCRIPT`.",
			Args:    []*command.Arg{shaArg, keyCountArg, wordsArg},
			Flags:   flags,
			Access:  scripting.Updates(wordsArg).ChecksAtRunTime(),
			Run:     func(call *command.Call) error { return s.eval(call, s.bySHA) },
		}, {
			Name:    "EVAL_RO",
			Summary: "Is EVAL for a script that may not write.",
			Args:    []*command.Arg{sourceArg, keyCountArg, wordsArg},
			Flags:   flags &^ command.Writes,
			Access:  scripting.Reads(wordsArg).ChecksAtRunTime(),
			Run:     func(call *command.Call) error { return s.eval(call, s.bySource) },
		}, {
			Name:    "EVALSHA_RO",
			Summary: "Is EVALSHA for a script that may not write.",
			Args:    []*command.Arg{shaArg, keyCountArg, wordsArg},
			Flags:   flags &^ command.Writes,
			Access:  scripting.Reads(wordsArg).ChecksAtRunTime(),
			Run:     func(call *command.Call) error { return s.eval(call, s.bySHA) },
		}, {
			Name:    "SCRIPT",
			Summary: "Manages the scripts that the server remembers.",
			Subcommands: []command.Spec{{
				Name:    "LOAD",
				Summary: "Compiles a script, and gives its SHA-1.",
				Args:    []*command.Arg{sourceArg},
				Access:  scripting.TouchesNothing(),
				Run:     s.load,
			}, {
				Name:    "EXISTS",
				Summary: "Gives an array with 1 for each script that is remembered, and otherwise 0.",
				Args:    []*command.Arg{shasArg},
				Access:  scripting.TouchesNothing(),
				Run:     s.runner.Viewing(s.exists),
			}, {
				Name:    "FLUSH",
				Summary: "Forgets the scripts, and gives OK.",
				Args:    []*command.Arg{command.NewOneOf("mode", command.NewFlag("ASYNC"), command.NewFlag("SYNC"))},
				Access:  scripting.TouchesNothing(),
				Run:     s.flush,
			}},
		}},
	}
}
