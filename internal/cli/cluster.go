package cli

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/app"
)

var errBothClusters = errors.New("--cluster runs its own etcd, so leave --etcd out; " +
	"only `nextid cluster move` takes both")

func hasBothClusters(config *conf.Config) bool {
	return len(config.Cluster.List) > 0 && len(config.Etcd.Endpoints) > 0
}

var clusterCommand = subcommand{
	name: "cluster", summary: "show a cluster, remove a server, move data in, or recover", takesSettings: true,
	verbs: []string{"status", "remove", "move", "repair", "rebuild"},
	usage: `Works on a cluster. Give it the settings that the servers have: flags, variables
or --config, with --cluster and its secret, or --etcd, among them.

Usage:
  nextid cluster status [settings]
      Lists the servers of a --cluster, and exits 1 if the cluster has no majority or is blocked.

  nextid cluster remove ADDRESS [--force] [settings]
      Retires a server of a --cluster, running or dead, after moving its filters to the others.

  nextid cluster move [settings]
      Moves the data folder of a single server, which must be stopped, into the cluster.
      With both --etcd and --cluster, moves a stopped cluster from the first to the second.

  nextid cluster repair --skip N [--past NAME=VALUE]... [--min-id ID] [--force] [settings]
      Must follow every restore or loss of etcd. It moves IDs, sequences and tokens past the values
      that etcd may have forgotten, and then unblocks the cluster.

  nextid cluster rebuild --skip N [--past NAME=VALUE]... [--min-id ID] [--force] [settings]
      For a --cluster that has lost most of its voters for good. Run it on one that is left, with its
      server stopped. It makes that the only voter, and repairs.
`,
	declare: func(flags *pflag.FlagSet) action {
		readRaise := raiseFlags(flags)
		force := flags.Bool("force", false,
			"for repair and rebuild: go on where etcd has no cluster, a sequence would be used up, "+
				"or --min-id is far ahead; for remove: give up the filters that no running server has")
		return func(ctx context.Context, line commandLine) error {
			recoverCluster := map[string]recovery{"repair": app.RepairCluster, "rebuild": app.RebuildCluster}[line.verb]
			raises := flags.Changed("skip") || flags.Changed("past") || flags.Changed("series-skip")
			switch err := checkClusterLine(line); {
			case err != nil:
				return err
			case recoverCluster == nil && (*force && line.verb != "remove" || raises):
				return usageErrorf("--skip, --past, --series-skip and --force are for repair and rebuild, " +
					"and only the last is for remove too")
			case line.verb == "status":
				return app.ShowCluster(ctx, line.config, os.Stdout)
			case line.verb == "remove":
				return removeServer(ctx, line, *force)
			case line.verb == "move" && hasBothClusters(line.config):
				return app.MoveFromEtcd(ctx, line.config, os.Stdout)
			case line.verb == "move":
				return app.MoveToCluster(ctx, line.config, os.Stdout)
			}
			raise, err := readRaise()
			if err != nil {
				return err
			}
			return recoverCluster(ctx, line.config, raise, *force, os.Stdout)
		}
	},
}

type recovery func(ctx context.Context, config *conf.Config, raise restore.Raise, force bool, out io.Writer) error

func checkClusterLine(line commandLine) error {
	isBuiltIn, takesEtcd := len(line.config.Cluster.List) > 0, line.verb == "move" || line.verb == "repair"
	switch {
	case line.verb == "remove" && len(line.args) != 1:
		return usageErrorf("expected the ADDRESS of one server, as `nextid cluster status` shows it")
	case line.verb != "remove" && len(line.args) > 0:
		return usageErrorf("expected only flags after %s", line.verb)
	case !isBuiltIn && !takesEtcd:
		return usageErrorf("nextid cluster %s needs --cluster and its secret", line.verb)
	case !isBuiltIn && len(line.config.Etcd.Endpoints) == 0:
		return usageErrorf("nextid cluster %s needs --etcd or --cluster", line.verb)
	case line.verb != "move" && hasBothClusters(line.config):
		return usageError{errBothClusters}
	}
	return nil
}

func removeServer(ctx context.Context, line commandLine, force bool) error {
	address, err := line.config.Cluster.Resolve(line.args[0])
	if err != nil {
		return usageError{err}
	}
	return app.RemoveServer(ctx, line.config, address, force, os.Stdout)
}
