// Package cli is the command line: the server's own, and the subcommands.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/app"
	"github.com/nextid-project/nextid/internal/cluster/etcdchild"
)

// A subcommand is declared once. Its parsing, help and completions all come from this.
type subcommand struct {
	name, summary, usage string
	// verbs are what the first argument may be, if it must be one of a few.
	verbs []string
	// takesSettings adds the server's flags, variables and config file.
	takesSettings bool
	// declare adds the subcommand's flags, and returns what runs once they have their values.
	declare func(*pflag.FlagSet) action
}

type action func(context.Context, commandLine) error

// A commandLine is what is left once the flags have been read.
type commandLine struct {
	verb   string
	args   []string
	config *conf.Config // if the subcommand takes settings
}

func subcommands() []subcommand {
	return []subcommand{
		backupCommand, restoreCommand, checkCommand, healthCommand,
		workCommand, lockCommand, bloomCommand, linkCommand, sequenceCommand,
		clusterCommand, postgresCommand, completionCommand(),
	}
}

// An ExitError asks for an exit code other than 1. Its Cause is nil if there is nothing to say.
type ExitError struct {
	Code  int
	Cause error
}

func (e ExitError) Error() string { return fmt.Sprintf("exit code %d: %v", e.Code, e.Cause) }

// A usageError is a mistake in a command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

const usageExitCode = 2

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Run takes the arguments after the program's name.
func Run(ctx context.Context, args []string) error {
	if len(args) > 0 && (args[0] == "help" || args[0] == "version") {
		args = slices.Concat(args[1:], []string{"--" + args[0]})
	}
	if slices.Equal(args, []string{etcdchild.Argument}) {
		return etcdchild.Serve()
	}
	var err error
	all, helpCommand := subcommands(), "nextid --help"
	if at := slices.IndexFunc(all, func(s subcommand) bool { return len(args) > 0 && s.name == args[0] }); at >= 0 {
		err, helpCommand = all[at].run(ctx, args[1:]), "nextid "+args[0]+" --help"
	} else {
		err = serve(ctx, args)
	}
	switch _, isMisuse := errors.AsType[usageError](err); {
	case errors.Is(err, conf.ErrHelp):
		return nil
	case errors.Is(err, conf.ErrVersion):
		fmt.Println("nextid", app.Version())
		return nil
	case isMisuse:
		err = fmt.Errorf("%w\nSee %s.", err, helpCommand) //nolint:revive,staticcheck // It is printed as it is.
		return ExitError{usageExitCode, err}
	}
	return err
}

const helpWidth = 110

func serve(ctx context.Context, args []string) error {
	config, err := conf.Load(args, os.Environ())
	if err == nil && hasBothClusters(config) {
		err = errBothClusters
	}
	if err == nil {
		return app.Run(ctx, config, os.Stderr)
	}
	if errors.Is(err, conf.ErrHelp) {
		fmt.Print("nextid is an ID server that speaks the Redis protocol.\n\n",
			"Usage:\n  nextid [flags]      run the server\n")
		for _, s := range subcommands() {
			fmt.Printf("  nextid %-12s %s\n", s.name, s.summary)
		}
		fmt.Print("\nEach subcommand has its own --help. ",
			"Each flag below is also a variable (--node-id is NEXTID_NODE_ID)\n",
			"and a line of the --config file. Flags override variables, which override the file.\n\n",
			"Flags:\n", conf.Flags().FlagUsagesWrapped(helpWidth))
	}
	return usageError{err}
}

func (s subcommand) flags() (*pflag.FlagSet, action) {
	flags := pflag.NewFlagSet(s.name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	return flags, s.declare(flags)
}

func (s subcommand) run(ctx context.Context, args []string) (err error) {
	flags, act := s.flags()
	var line commandLine
	if s.takesSettings {
		line.config, err = conf.Load(args, os.Environ(), flags)
	} else {
		err = flags.Parse(args)
	}
	line.args = flags.Args()
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Print(s.usage)
		if flags.HasFlags() {
			fmt.Print("\nFlags:\n", flags.FlagUsagesWrapped(helpWidth))
		}
	}
	if err != nil {
		return usageError{err}
	}
	if s.verbs != nil {
		if len(line.args) == 0 || !slices.Contains(s.verbs, line.args[0]) {
			return usageErrorf("expected %s", strings.Join(s.verbs, " or "))
		}
		line.verb, line.args = line.args[0], line.args[1:]
	}
	return act(ctx, line)
}

var healthCommand = subcommand{
	name: "health", summary: "exit 0 if the server with these settings is ready", takesSettings: true,
	usage: `Asks a server's /readyz, and exits 0 if it can issue IDs. It is for a container's health check.

Usage:
  nextid health [settings]

Give it the flags, variables or --config that the server has; it needs only --http-addr.
`,
	declare: func(*pflag.FlagSet) action {
		return func(ctx context.Context, line commandLine) error {
			if len(line.args) > 0 {
				return usageErrorf("expected only flags")
			}
			return app.Health(ctx, line.config)
		}
	},
}
