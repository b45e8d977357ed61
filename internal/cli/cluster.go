package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/app"
	"github.com/nextid-project/nextid/internal/keyspace"
)

const clusterUsage = `Works on a cluster's etcd. Give it the settings that the servers have: flags,
variables or --config, with --etcd among them.

Usage:
  nextid cluster move [settings]
      Moves the data folder of a single server, which must be stopped, into the cluster.

  nextid cluster repair --skip N [--past NAME=VALUE]... [--min-id ID] [--force] [settings]
      Must follow every restore or loss of etcd. It only raises marks, and then unblocks the cluster.

Flags of repair:
`

// Cluster runs "nextid cluster".
func Cluster(ctx context.Context, args []string) error {
	flags := pflag.NewFlagSet("repair", pflag.ContinueOnError)
	flags.SortFlags = false
	skip := flags.Uint64("skip", 0, "more values than any sequence can have reserved since the snapshot; each skips as many")
	pastFlags := flags.StringArray("past", nil, "a sequence and its highest value in use, in place of --skip; needed if it is newer than the snapshot")
	force := flags.Bool("force", false, "go on where etcd has no cluster, a sequence would be used up, or --min-id is far ahead")

	verb, extra := "", []*pflag.FlagSet(nil)
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		verb, args = args[0], args[1:]
	}
	if verb == "repair" {
		extra = append(extra, flags)
	}
	config, err := conf.Load(args, os.Environ(), extra...)
	switch {
	case errors.Is(err, conf.ErrHelp):
		fmt.Print(clusterUsage, flags.FlagUsagesWrapped(110))
		return err
	case verb != "move" && verb != "repair":
		return usageErrorf("expected move or repair; see nextid cluster --help")
	case err != nil:
		return UsageError{err}
	case len(config.Etcd.Endpoints) == 0:
		return usageErrorf("nextid cluster %s needs --etcd", verb)
	case verb == "move":
		return app.MoveToCluster(ctx, config, os.Stdout)
	case !flags.Changed("skip"):
		return usageErrorf("say with --skip how many values each sequence must skip; only you can know how many etcd has forgotten")
	}
	past := map[string]int64{}
	for _, pair := range *pastFlags {
		cut := strings.LastIndex(pair, "=")
		value, err := strconv.ParseInt(strings.TrimSpace(pair[cut+1:]), 10, 64)
		if cut < 0 || err != nil {
			return usageErrorf("--past takes a name, = and a whole number, not %.80q", pair)
		}
		past[pair[:cut]] = value
	}
	return app.RepairCluster(ctx, config, keyspace.Raise{Skip: *skip, Past: past}, *force, os.Stdout)
}
