package server

import (
	"strings"

	"github.com/nextid-project/nextid/internal/acl"
	"github.com/nextid-project/nextid/internal/command"
)

const maxCommandNames = 1024

var commandNamesArg = &command.Arg{Name: "command-name", Optional: true, Multiple: true}

func commandCommand() command.Spec {
	return command.Spec{
		Name:    "COMMAND",
		Summary: "Describes every command, as COMMAND INFO does.",
		Access:  slowConnection,
		Run:     commandInfo,
		Subcommands: []command.Spec{{
			Name:    "COUNT",
			Summary: "Gives the number of commands.",
			Access:  slowConnection,
			Run:     commandCount,
		}, {
			Name:    "INFO",
			Summary: "Gives the arity, flags and key positions of commands.",
			Args:    []*command.Arg{commandNamesArg},
			Access:  slowConnection,
			Run:     commandInfo,
		}, {
			Name:    "DOCS",
			Summary: "Gives the summaries and arguments from which redis-cli makes its hints and help.",
			Args:    []*command.Arg{commandNamesArg},
			Access:  slowConnection,
			Run:     commandDocs,
		}},
	}
}

func commandCount(call *command.Call) error {
	call.Reply.Int(int64(len(sessionOf(call).server.registry.TopLevel())))
	return nil
}

// namedCommands gives the commands asked for, with nil for an unknown one, or else all.
func namedCommands(call *command.Call) ([]*command.Command, error) {
	registry, names := sessionOf(call).server.registry, call.List(commandNamesArg)
	if names == nil {
		return registry.TopLevel(), nil
	}
	if len(names) > maxCommandNames {
		return nil, command.Errorf("COMMAND takes at most %d names", maxCommandNames)
	}
	commands := make([]*command.Command, len(names))
	for i, name := range names {
		commands[i] = registry.Named(string(name))
	}
	return commands, nil
}

func commandInfo(call *command.Call) error {
	commands, err := namedCommands(call)
	writeCommandInfos(call.Reply, commands)
	return err
}

func writeCommandInfos(reply *command.Reply, commands []*command.Command) {
	reply.Array(len(commands))
	for _, cmd := range commands {
		if cmd == nil {
			reply.Null()
			continue
		}
		firstKey, lastKey, keyStep := cmd.KeyRange()
		reply.Array(10)
		reply.Text(cmd.FullName)
		reply.Int(int64(cmd.Arity()))
		writeFlags(reply,
			flag{"write", cmd.Flags.Has(command.Writes)},
			flag{"readonly", firstKey > 0 && !cmd.Flags.Has(command.Writes)},
			flag{"movablekeys", cmd.Flags.Has(command.CountsKeys)},
			flag{"no_auth", cmd.Flags.Has(command.NoAuth)},
			flag{"no_multi", cmd.Flags.Has(command.NoMulti)})
		reply.Int(int64(firstKey))
		reply.Int(int64(lastKey))
		reply.Int(int64(keyStep))
		writeCategories(reply, acl.CategoriesOf(cmd))
		reply.Set(0) // tips
		reply.Set(0) // key specifications
		writeCommandInfos(reply, cmd.Children)
	}
}

func writeCategories(reply *command.Reply, names []string) {
	reply.Set(len(names))
	for _, name := range names {
		reply.Status("@" + name)
	}
}

// A flag is a name that a reply includes only if it is set.
type flag struct {
	name string
	set  bool
}

func writeFlags(reply *command.Reply, flags ...flag) {
	reply.Set(countSet(flags...))
	for _, f := range flags {
		if f.set {
			reply.Status(f.name)
		}
	}
}

func countSet(flags ...flag) (count int) {
	for _, f := range flags {
		if f.set {
			count++
		}
	}
	return count
}

func commandDocs(call *command.Call) error {
	commands, err := namedCommands(call)
	var known []*command.Command
	for _, cmd := range commands {
		if cmd != nil {
			known = append(known, cmd)
		}
	}
	writeCommandDocs(call.Reply, known)
	return err
}

func writeCommandDocs(reply *command.Reply, commands []*command.Command) {
	reply.Map(len(commands))
	for _, cmd := range commands {
		arguments, subcommands := flag{"arguments", len(cmd.Args) > 0}, flag{"subcommands", len(cmd.Children) > 0}
		reply.Text(cmd.FullName)
		reply.Map(2 + countSet(arguments, subcommands))
		reply.TextField("summary", strings.ReplaceAll(cmd.Summary, "`", ""))
		reply.TextField("group", cmd.Group)
		if arguments.set {
			reply.Text(arguments.name)
			writeArgumentDocs(reply, cmd.Args, true)
		}
		if subcommands.set {
			reply.Text(subcommands.name)
			writeCommandDocs(reply, cmd.Children)
		}
	}
}

var argumentTypes = map[command.Kind]string{
	command.Text: "string", command.Key: "key", command.Flag: "pure-token",
	command.Integer: "integer", command.UnixMs: "integer", command.Fraction: "double",
	command.Choice: "oneof", command.OneOf: "oneof", command.Block: "block",
}

func writeArgumentDocs(reply *command.Reply, args []*command.Arg, topLevel bool) {
	reply.Array(len(args))
	for _, arg := range args {
		parts := arg.Parts
		for _, choice := range arg.Choices {
			parts = append(parts, command.NewFlag(choice))
		}
		token, nested := flag{"token", arg.Token != ""}, flag{"arguments", len(parts) > 0}
		reply.Map(3 + countSet(token, nested))
		reply.TextField("name", arg.Name)
		reply.TextField("type", argumentTypes[arg.Kind])
		if token.set {
			reply.TextField(token.name, arg.Token)
		}
		reply.Text("flags")
		writeFlags(reply,
			flag{"optional", topLevel && arg.IsOptional()},
			flag{"multiple", arg.Multiple || arg.Repeats},
			flag{"multiple_token", arg.Repeats})
		if nested.set {
			reply.Text(nested.name)
			writeArgumentDocs(reply, parts, false)
		}
	}
}
