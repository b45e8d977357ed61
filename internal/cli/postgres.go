package cli

import (
	"context"
	"os"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/app"
)

var postgresCommand = subcommand{
	name: "postgres", summary: "move links and jobs into PostgreSQL, or take a database over",
	verbs: []string{"move", "adopt"}, takesSettings: true,
	usage: `Give it the settings that the servers have: flags, variables or --config, with
--postgres among them. A single server must be stopped. A cluster's may run.

Usage:
  nextid postgres move [settings]
      Moves the links, jobs and schedules into PostgreSQL. From its start they are refused, until it has
      ended and the server has been started with --postgres. If it is cut short, run it again.

  nextid postgres adopt [settings]
      Takes over a database whose own server or cluster is gone for good, or an empty one in the place
      of one that is lost.
`,
	declare: func(*pflag.FlagSet) action { return runPostgres },
}

func runPostgres(ctx context.Context, line commandLine) error {
	switch {
	case len(line.args) > 0:
		return usageErrorf("expected only flags after %s", line.verb)
	case line.config.Postgres.URL == "":
		return usageErrorf("nextid postgres %s needs --postgres", line.verb)
	case line.verb == "move":
		return app.MoveToPostgres(ctx, line.config, os.Stdout)
	}
	return app.AdoptPostgres(ctx, line.config, os.Stdout)
}
