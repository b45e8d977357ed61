package cli

import (
	"context"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/app"
)

var clusterCommand = subcommand{
	name: "cluster", summary: "move a server's data into a cluster, or repair one", verbs: []string{"move", "repair"}, takesSettings: true,
	usage: `Works on a cluster's etcd. Give it the settings that the servers have: flags,
variables or --config, with --etcd among them.

Usage:
  nextid cluster move [settings]
      Moves the data folder of a single server, which must be stopped, into the cluster.

  nextid cluster repair --skip N [--past NAME=VALUE]... [--min-id ID] [--force] [settings]
      Must follow every restore or loss of etcd. It only raises marks, and then unblocks the cluster.
`,
	declare: func(flags *pflag.FlagSet) action {
		readRaise := raiseFlags(flags)
		force := flags.Bool("force", false, "for repair: go on where etcd has no cluster, a sequence would be used up, or --min-id is far ahead")
		return func(ctx context.Context, line commandLine) error {
			switch {
			case len(line.args) > 0:
				return usageErrorf("expected only flags after %s", line.verb)
			case len(line.config.Etcd.Endpoints) == 0:
				return usageErrorf("nextid cluster %s needs --etcd", line.verb)
			case line.verb == "move" && (*force || flags.Changed("skip") || flags.Changed("past") || flags.Changed("series-skip")):
				return usageErrorf("--skip, --past, --series-skip and --force are for repair")
			case line.verb == "move":
				return app.MoveToCluster(ctx, line.config, os.Stdout)
			}
			raise, err := readRaise()
			if err != nil {
				return err
			}
			return app.RepairCluster(ctx, line.config, raise, *force, os.Stdout)
		}
	},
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
