package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/app"
)

var errBothClusters = errors.New("--cluster runs its own etcd, so leave --etcd out; only `nextid cluster move` takes both")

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
      Must follow every restore or loss of etcd. It only raises marks, and then unblocks the cluster.

  nextid cluster rebuild --skip N [--past NAME=VALUE]... [--min-id ID] [--force] [settings]
      For a --cluster that has lost most of its voters for good. Run it on one that is left, with its
      server stopped. It makes that the only voter, and repairs.
`,
	declare: func(flags *pflag.FlagSet) action {
		readRaise := raiseFlags(flags)
		force := flags.Bool("force", false, "for repair and rebuild: go on where etcd has no cluster, a sequence would be used up, "+
			"or --min-id is far ahead; for remove: give up the filters that no running server has")
		return func(ctx context.Context, line commandLine) error {
			recoverCluster := map[string]recovery{"repair": app.RepairCluster, "rebuild": app.RebuildCluster}[line.verb]
			raises := flags.Changed("skip") || flags.Changed("past") || flags.Changed("series-skip")
			switch err := checkClusterLine(line); {
			case err != nil:
				return err
			case recoverCluster == nil && (*force && line.verb != "remove" || raises):
				return usageErrorf("--skip, --past, --series-skip and --force are for repair and rebuild, and only the last is for remove too")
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

// raiseFlags declares how far an old copy's sequences are moved on.
func raiseFlags(flags *pflag.FlagSet) func() (restore.Raise, error) {
	skip := flags.String("skip", "", "a `number` above the values that any sequence can have reserved since the copy was made; each skips as many")
	pairs := flags.StringArray("past", nil, "a sequence and its highest value in use, as `name=value`, in place of --skip; needed if it is newer than the copy")
	seriesSkips := flags.StringArray("series-skip", nil, "a series and how many numbers each of its counts skips, as `name=number`, in place of --skip")
	return func() (restore.Raise, error) {
		count, err := strconv.ParseUint(strings.TrimSpace(*skip), 10, 64) // pflag would read 010 as octal.
		raise := restore.Raise{Skip: count, Past: map[string]int64{}, SeriesSkips: map[string]uint64{}}
		if err != nil {
			return raise, usageErrorf("say with --skip, as a whole number, how many values each sequence must skip; only you can know how many were given since")
		}
		for _, pair := range *pairs {
			cut := strings.LastIndex(pair, "=")
			value, err := strconv.ParseInt(strings.TrimSpace(pair[cut+1:]), 10, 64)
			if cut < 1 || err != nil {
				return raise, usageErrorf("--past takes a name, = and a whole number, not %.80q", pair)
			}
			if earlier, isRepeat := raise.Past[pair[:cut]]; !isRepeat || value > earlier {
				raise.Past[pair[:cut]] = value
			}
		}
		for _, pair := range *seriesSkips {
			cut := strings.LastIndex(pair, "=")
			skip, err := strconv.ParseUint(strings.TrimSpace(pair[cut+1:]), 10, 64)
			if cut < 1 || err != nil {
				return raise, usageErrorf("--series-skip takes a name, = and a whole number, not %.80q", pair)
			}
			raise.SeriesSkips[pair[:cut]] = max(skip, raise.SeriesSkips[pair[:cut]])
		}
		return raise, nil
	}
}
