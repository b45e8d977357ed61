// Nextid is an ID server that speaks the Redis protocol.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/app"
	"github.com/nextid-project/nextid/internal/cli"
)

const usage = `nextid is an ID server that speaks the Redis protocol.

Usage:
  nextid [flags]          run the server
  nextid health [flags]   exit 0 if the server with these settings is ready
  nextid bloom --help     import or export a Bloom filter
  nextid lock --help      run a command under a lock
  nextid link --help      import or export short links
  nextid work --help      run a command for each job of a queue
  nextid cluster --help   move a server's data into a cluster, or repair one

Each flag is also a variable (--node-id is NEXTID_NODE_ID) and a line of the
--config file. Flags override variables, which override the file.

Flags:
`

// Exit codes.
const (
	failed  = 1
	misused = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	code, err := run(ctx, os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "nextid:", err)
	}
	os.Exit(code)
}

func run(ctx context.Context, args []string) (exitCode int, err error) {
	action := func(ctx context.Context, config *conf.Config) error { return app.Run(ctx, config, os.Stderr) }
	if len(args) > 0 {
		switch args[0] {
		case "health":
			action, args = app.Health, args[1:]
		case "bloom":
			return outcome(cli.Bloom(ctx, args[1:]))
		case "lock":
			return outcome(cli.Lock(ctx, args[1:]))
		case "link":
			return outcome(cli.Link(ctx, args[1:]))
		case "work":
			return outcome(cli.Work(ctx, args[1:]))
		case "cluster":
			return outcome(cli.Cluster(ctx, args[1:]))
		case "help", "version":
			args = []string{"--" + args[0]}
		}
	}

	config, err := conf.Load(args, os.Environ())
	switch {
	case errors.Is(err, conf.ErrHelp):
		fmt.Print(usage, conf.Usage())
	case errors.Is(err, conf.ErrVersion):
		fmt.Println("nextid", app.Version())
	case err != nil:
		return misused, err
	default:
		return outcome(action(ctx, config))
	}
	return 0, nil
}

func outcome(err error) (exitCode int, _ error) {
	if err == nil || errors.Is(err, conf.ErrHelp) {
		return 0, nil
	}
	if exit, ok := errors.AsType[cli.ExitError](err); ok {
		return exit.Code, exit.Cause
	}
	if _, isUsage := errors.AsType[cli.UsageError](err); isUsage {
		return misused, err
	}
	return failed, err
}
