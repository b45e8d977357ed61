package app

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/admin/migrate"
	"github.com/nextid-project/nextid/internal/admin/restore"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/feature/id"
)

// MoveToCluster takes the data folder of a single server, which is stopped, into a cluster.
func MoveToCluster(ctx context.Context, config *conf.Config, out io.Writer) (err error) {
	a := newQuietApp(config)
	ctx, a.quit = context.WithCancel(ctx)
	defer a.quit()
	dir, err := a.openExistingFolder()
	if err != nil {
		return err
	}
	a.onStop(dir.Close)
	defer func() { err = errors.Join(err, a.stop()) }()
	mark, err := id.MarkStore(dir.Engine).Load(ctx)
	if err != nil {
		return err
	}
	options, err := a.etcdToMoveInto(ctx, dir)
	if err != nil {
		return err
	}
	move := migrate.Move{
		Folder: dir.Engine, FolderID: dir.ID, Format: dir.Format(), Mark: mark,
		Machine: machine, Collections: collectionSpaces(config.Etcd),
	}
	moved, err := move.Run(ctx, options)
	if err == nil {
		fmt.Fprintf(out, "Moved %s, %s and %s. "+
			"Start the server with the same --dir, where its filters stay, and the cluster's settings.\n",
			command.Counted(moved["keys"], "key", "keys"), command.Counted(moved["links"], "link", "links"),
			command.Counted(moved["jobs"], "job", "jobs"))
	}
	return err
}

// etcdToMoveInto makes the folder a member of a cluster that runs its own etcd,
// since that cannot be founded without it.
func (a *app) etcdToMoveInto(ctx context.Context, dir *datadir.Dir) (etcd.Options, error) {
	if !hasBuiltInEtcd(a.config) {
		return etcdOptions(a.config.Etcd)
	}
	if err := a.bindClusterPort(ctx); err != nil {
		return etcd.Options{}, err
	}
	if err := a.startBuiltInEtcd(ctx, dir); err != nil {
		return etcd.Options{}, err
	}
	return a.clusterPort.node.Etcd(), nil
}

// RepairCluster raises a cluster's high-water marks after etcd has lost data, and unblocks it.
func RepairCluster(ctx context.Context, config *conf.Config, raise restore.Raise, force bool, out io.Writer) error {
	return withEtcd(ctx, config, func(options etcd.Options) error {
		return repair(ctx, config, options, raise, force, out)
	})
}
