package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/cluster/builtin"
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/engine"
)

// etcd's quota follows the spaces that the settings allow, within these bounds. The largest is etcd's own advice.
const leastQuota, mostQuota = 128 << 20, 8 << 30

// A clusterPort is where a server with --cluster meets the others.
type clusterPort struct {
	address  string
	listener net.Listener
	// node is nil until the server has entered the cluster.
	node *builtin.Node
}

func hasBuiltInEtcd(config *conf.Config) bool { return len(config.Cluster.List) > 0 }

func isInCluster(config *conf.Config) bool {
	return len(config.Etcd.Endpoints) > 0 || hasBuiltInEtcd(config)
}

func (a *app) bindClusterPort(ctx context.Context) (err error) {
	settings, port := a.config.Cluster, &clusterPort{address: a.config.Cluster.Addr}
	if port.address == "" {
		if port.address, err = builtin.OwnAddress(ctx, settings.List); err != nil {
			return err
		}
	}
	_, number, _ := net.SplitHostPort(port.address)
	if settings.Bind == "" && (number == strconv.Itoa(a.config.Port) || number == strconv.Itoa(a.config.TLS.Port)) {
		return fmt.Errorf("the port of %s is for traffic between the servers, "+
			"so clients need another; change --port or --cluster", port.address)
	}
	where := ":" + number // A machine's own name often stands for loopback there, and for another address elsewhere.
	if isLoopback(port.address) {
		where = port.address
	}
	port.listener, err = a.bind("tcp", cmp.Or(settings.Bind, where), "--cluster")
	a.clusterPort = port
	return err
}

// startBuiltInEtcd returns once the cluster has a majority.
func (a *app) startBuiltInEtcd(ctx context.Context, dir *datadir.Dir) error {
	// An older release would not know that the folder has a vote.
	if err := dir.RaiseFormat(ctx, engine.SecondFormat); err != nil {
		return err
	}
	wasUsed, err := member.HasFolder(ctx, dir.Engine)
	if err != nil {
		return err
	}
	options := a.builtInOptions(dir)
	options.Address, options.OnWait = a.clusterPort.address, a.setNotReady
	options.OnlyJoins, options.WasUsed = a.config.RequireData, wasUsed
	options.OnRemoved = func() {
		a.log.Warn("this server has been removed from the cluster, and is stopping")
		a.quit()
	}
	node, err := builtin.Start(ctx, a.clusterPort.listener, options)
	if err != nil {
		return fmt.Errorf("cannot enter the cluster: %w", err)
	}
	a.onStop(node.Stop)
	a.clusterPort.node = node
	return nil
}

func (a *app) builtInOptions(dir *datadir.Dir) builtin.Options {
	spaces := a.config.Etcd.KeysSpace
	for _, space := range collectionSpaces(a.config.Etcd) {
		spaces = min(spaces, mostQuota) + min(space, mostQuota)
	}
	return builtin.Options{
		Settings: builtInSettings(a.config), Folder: dir.Engine, FolderID: dir.ID, Dir: dir.EtcdPath(),
		Quota: min(max(spaces*8/5, leastQuota), mostQuota), Version: Version(), Logger: a.log,
	}
}

func builtInSettings(config *conf.Config) builtin.Settings {
	return builtin.Settings{List: config.Cluster.List, Secret: config.Cluster.Secret, Prefix: config.Etcd.Prefix}
}

// useBuiltInEtcd sends all of a member's traffic through the cluster ports.
func (a *app) useBuiltInEtcd(ctx context.Context, dir *datadir.Dir, options *member.Options) error {
	if err := a.startBuiltInEtcd(ctx, dir); err != nil {
		return err
	}
	port := a.clusterPort
	options.Etcd, options.BeforeCreate = port.node.Etcd(), port.node.CheckUnused
	options.Contact.ClusterAddress, options.Dialer.ClusterPort = port.address, port.node.DialPeer
	options.OnWait = func(reason error) { a.setNotReady(reason.Error()) }
	return nil
}

// roles are for the status page, which lists the servers even without them.
func (p *clusterPort) roles(ctx context.Context) map[uuid.UUID]string {
	roles, _ := p.node.Roles(ctx)
	names := map[uuid.UUID]string{}
	for folder, role := range roles {
		names[folder] = string(role)
	}
	return names
}

// refuseBuiltInFolder keeps a folder from blocking an outside etcd's cluster,
// which it would take for one that has lost data.
func refuseBuiltInFolder(ctx context.Context, dir *datadir.Dir) error {
	isBuiltIn, err := builtin.HasFolder(ctx, dir.Engine)
	if isBuiltIn {
		return errors.New("the data folder belongs to a cluster that runs its own etcd; " +
			"give --cluster, or use a new --dir")
	}
	return err
}
