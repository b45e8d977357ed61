package app

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/admin/migrate"
	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/feature/id"
)

// MoveToCluster takes the data folder of a single server, which is stopped, into a cluster.
func MoveToCluster(ctx context.Context, config *conf.Config, out io.Writer) error {
	etcd, err := etcdOptions(config.Etcd)
	if err != nil {
		return err
	}
	a := newQuietApp(config)
	dir, err := datadir.OpenExisting(a.disk, config.Dir, a.dirOptions())
	if err != nil {
		return err
	}
	defer dir.Close()
	mark, err := id.MarkStore(dir.Engine).Load(ctx)
	if err != nil {
		return err
	}
	move := migrate.Move{Folder: dir.Engine, FolderID: dir.ID, Format: dir.Format(), Mark: mark, Machine: machine(), Collections: collectionSpaces(config.Etcd)}
	moved, err := move.Run(ctx, etcd)
	if err == nil {
		fmt.Fprintf(out, "Moved %d keys, %d links and %d jobs. Start the server with the same --dir, where its filters stay, and with --etcd.\n",
			moved["keys"], moved["links"], moved["jobs"])
	}
	return err
}

// RepairCluster raises a cluster's high-water marks after etcd has lost data, and unblocks it.
func RepairCluster(ctx context.Context, config *conf.Config, raise restore.Raise, force bool, out io.Writer) error {
	etcd, err := etcdOptions(config.Etcd)
	if err != nil {
		return err
	}
	repair := restore.Repair{
		Generator: config.Generator, Raise: raise, Collections: collections, RaiseMore: skipAhead(raise.Token, 0), Force: force,
	}
	minID, sequences, err := repair.Run(ctx, etcd)
	if err != nil {
		return err
	}
	parts, err := config.Generator.Layout.Decode(minID)
	fmt.Fprintf(out, "Repaired %s. New IDs are above %d, which is dated %s, and %d sequences were raised.\n",
		etcd.Prefix, minID, parts.Time.Format(time.RFC3339), sequences)
	fmt.Fprintln(out, "Any series was raised too, and any ledger waits for SERIES.SKIP and SERIES.RESUME.")
	return err
}
