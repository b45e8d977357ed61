// Nextid is an ID server that speaks the Redis protocol.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/nextid-project/nextid/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	code, err := 0, cli.Run(ctx, os.Args[1:])
	if exit, ok := errors.AsType[cli.ExitError](err); ok {
		code, err = exit.Code, exit.Cause
	} else if err != nil {
		code = 1
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "nextid:", err)
	}
	os.Exit(code)
}
