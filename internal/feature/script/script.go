// Package script is EVAL and its kin, for the Redis libraries that take locks with scripts.
package script

import (
	"strings"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/script/sandbox"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/store"
)

// Scripts runs scripts on a keyspace.
type Scripts struct {
	space    *keyspace.Keyspace
	callable *command.Registry
	cache    cache
	slowTurn chan struct{}
}

// New lets scripts call those commands of some families that name keys. In a
// cluster, shared is where the servers find each other's loaded scripts; otherwise it is nil.
func New(space *keyspace.Keyspace, shared store.Store, callable ...command.Family) *Scripts {
	return &Scripts{space: space, callable: command.NewRegistry(callable...), cache: cache{shared: shared}, slowTurn: make(chan struct{}, 1)}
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
	return command.Family{
		Group: "scripting",
		Title: "Scripts",
		Intro: "Lua 5.1, on strings and sequences. See [Scripts](locks.md#scripts).",
		Specs: []command.Spec{{
			Name:    "EVAL",
			Summary: "Runs a script on the keys that it declares, as one commit.",
			Args:    []*command.Arg{sourceArg, keyCountArg, wordsArg},
			Flags:   flags,
			Run:     func(call *command.Call) error { return s.eval(call, s.compile) },
		}, {
			Name:    "EVALSHA",
			Summary: "Is EVAL by a script's SHA-1, or an error that starts `NOSCRIPT`.",
			Args:    []*command.Arg{shaArg, keyCountArg, wordsArg},
			Flags:   flags,
			Run:     func(call *command.Call) error { return s.eval(call, s.lookUp) },
		}, {
			Name:    "SCRIPT",
			Summary: "Manages the scripts that the server remembers.",
			Subcommands: []command.Spec{{
				Name:    "LOAD",
				Summary: "Compiles a script, and gives its SHA-1.",
				Args:    []*command.Arg{sourceArg},
				Run:     s.load,
			}, {
				Name:    "EXISTS",
				Summary: "Gives an array with 1 for each script that is remembered, and otherwise 0.",
				Args:    []*command.Arg{shasArg},
				Run:     s.exists,
			}, {
				Name:    "FLUSH",
				Summary: "Forgets the scripts, and gives OK.",
				Args:    []*command.Arg{command.NewOneOf("mode", command.NewFlag("ASYNC"), command.NewFlag("SYNC"))},
				Run:     s.flush,
			}},
		}},
	}
}

// quickSource is the longest script that other changes may wait to have compiled.
const quickSource = 2 << 10

func (s *Scripts) compile(call *command.Call) (*entry, error) {
	source := call.Bytes(sourceArg)
	if len(source) <= sandbox.MaxSource {
		if known := s.cache.get(sandbox.SHA(source)); known != nil {
			return known, nil
		}
	}
	if _, err := call.Block(); err != nil {
		return nil, err
	}
	if len(source) > quickSource {
		if err := keyspace.Alone(call); err != nil {
			return nil, err
		}
	}
	return s.cache.add(source)
}

var errNoScript = command.Code("NOSCRIPT").Errorf("No matching script. Please use EVAL.")

func (s *Scripts) lookUp(call *command.Call) (*entry, error) {
	sha := strings.ToLower(call.Text(shaArg))
	if known := s.cache.get(sha); known != nil {
		return known, nil
	}
	ctx, err := call.Block()
	if err != nil {
		return nil, err
	}
	found, err := s.cache.find(ctx, sha)
	if err == nil && found == nil {
		err = errNoScript
	}
	return found, err
}

func (s *Scripts) load(call *command.Call) error {
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	loaded, err := s.compile(call)
	if err != nil {
		return err
	}
	call.Reply.Text(loaded.SHA)
	return s.cache.share(ctx, loaded)
}

func (s *Scripts) exists(call *command.Call) error {
	const mostNames = 1024
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	if len(call.List(shasArg)) > mostNames {
		return command.Errorf("SCRIPT EXISTS takes at most %d names", mostNames)
	}
	call.Reply.Array(len(call.List(shasArg)))
	for _, sha := range call.List(shasArg) {
		found, err := s.cache.find(ctx, strings.ToLower(string(sha)))
		if err != nil {
			return err
		}
		call.Reply.Flag(found != nil)
	}
	return nil
}

func (s *Scripts) flush(call *command.Call) error {
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	call.Reply.OK()
	return s.cache.flush(ctx)
}
