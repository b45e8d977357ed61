// Package builtin runs a cluster's own etcd: it founds the cluster or joins it, keeps three or five of its
// servers voting, and maintains their data. etcd does all the consensus; this package only asks it for changes.
//
// Its invariants are these.
//
//   - A cluster is founded only if every server in the list answers, has the same list, and has never been in one.
//     So a server that has lost its folder cannot found a second cluster while any of the others remembers the first.
//     A member that is not in the list counts too, once it has called.
//   - A member of etcd starts with no log only once, as the learner that this very process has just added.
//     Any other member at this server's address is its old self, and is removed.
//   - A member's data is deleted only once a majority says that it is no member, or the cluster has been rebuilt.
//   - A rebuild renames the cluster, so the members from before it cannot reach those from after it.
package builtin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/cluster/etcdchild"
	"github.com/nextid-project/nextid/internal/cluster/transport"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// Settings are the same on all of a cluster's servers.
type Settings struct {
	// List is the addresses in --cluster, sorted.
	List   []string
	Secret string
	// Prefix starts the cluster's keys in etcd.
	Prefix string
}

// Options set up a Node.
type Options struct {
	Settings
	// Address is where the others reach the cluster port.
	Address string
	// Folder is the data folder's engine, FolderID its name, and Dir the part of it that is etcd's.
	Folder   engine.Engine
	FolderID uuid.UUID
	Dir      string
	Quota    int64
	Version  string
	Logger   *slog.Logger
	// OnWait hears what a start is waiting for.
	OnWait func(reason string)
	// OnRemoved is called if the server is removed from the cluster while it runs.
	OnRemoved func()
	// OnlyJoins forbids founding a cluster.
	OnlyJoins bool
	// WasUsed says that the folder had served in a cluster before this start, perhaps one on another etcd.
	WasUsed bool
}

// A Node is a server's part in running etcd.
type Node struct {
	Options
	key     *transport.Key
	port    *transport.Port
	process string
	roster  *etcd.Client
	child   atomic.Pointer[etcdchild.Supervisor] // nil while the server has no member of etcd

	mu    sync.Mutex
	state state
	// endpoints are the voters, or while none answers, all that any server takes for one.
	endpoints []string
	// callers are the members of a cluster that asked for a hello before this server was in one.
	callers []string

	stop    context.CancelFunc
	workers sync.WaitGroup
}

func newNode(ctx context.Context, options Options) (*Node, error) {
	key, err := transport.NewKey(options.Secret)
	if err != nil {
		return nil, err
	}
	saved, _, err := engine.Load[state](ctx, options.Folder, stateKey)
	if err != nil {
		return nil, err
	}
	options.Address = cmp.Or(options.Address, saved.Address)
	if saved.Address != "" && saved.Address != options.Address {
		return nil, fmt.Errorf("the data folder is that of the server at %s; "+
			"give that as --cluster-addr, or use a new --dir", saved.Address)
	}
	return &Node{Options: options, key: key, process: rand.Text(), state: saved, endpoints: saved.Voters}, nil
}

// Start serves the cluster port on a listener, and returns once the cluster has a majority. Call Stop when done.
func Start(ctx context.Context, listener net.Listener, options Options) (*Node, error) {
	n, err := newNode(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := n.concludeRebuild(ctx); err != nil {
		return nil, err
	}
	n.port = transport.Serve(listener, n.key)
	n.port.SetCluster(n.state.Lineage.name())
	n.port.Handle(transport.Hello, n.answerHello)
	n.roster = etcd.NewClient(n.etcdOptions(rosterPrefix))
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	n.stop = stop

	k := &keeper{Node: n}
	n.workers.Go(func() { n.maintain(background) })
	if err := k.start(ctx); err != nil {
		return nil, errors.Join(err, n.Stop())
	}
	n.workers.Go(func() { k.keepUp(background) })
	return n, nil
}

// Stop ends the child.
func (n *Node) Stop() error {
	n.stop()
	n.workers.Wait()
	n.stopChild()
	return n.roster.Close()
}

// Etcd says how to reach the cluster's etcd.
func (n *Node) Etcd() etcd.Options { return n.etcdOptions(n.Prefix) }

// ListenForPeers gives the connections on which the other servers speak the Redis protocol.
func (n *Node) ListenForPeers() net.Listener { return n.port.Listen(transport.Peer) }

// DialPeer connects to what another server's ListenForPeers gives.
func (n *Node) DialPeer(ctx context.Context, address string) (net.Conn, error) {
	return n.key.Dial(ctx, address, n.current().Lineage.name(), transport.Peer)
}

func (n *Node) etcdOptions(prefix string) etcd.Options {
	return etcd.Options{Prefix: prefix, Members: n.etcdMembers, Dial: n.dialEtcd}
}

// etcdMembers begins with this server's own, and otherwise spreads the servers over the voters.
func (n *Node) etcdMembers() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.endpoints) == 0 {
		return n.List
	}
	first := slices.Index(n.endpoints, n.Address)
	if first < 0 {
		first = int(n.FolderID[0]) % len(n.endpoints)
	}
	return slices.Concat(n.endpoints[first:], n.endpoints[:first])
}

// dialEtcd goes straight to this server's own child.
func (n *Node) dialEtcd(ctx context.Context, address string) (net.Conn, error) {
	if report := n.report(); address == n.Address && report.Serves {
		address = report.Address
	}
	return n.key.Dial(ctx, address, n.current().Lineage.name(), transport.Etcd)
}

func (n *Node) report() etcdchild.Report {
	if child := n.child.Load(); child != nil {
		return child.Report()
	}
	return etcdchild.Report{}
}

func (n *Node) spec(cluster string, bootstrap etcdchild.Bootstrap) etcdchild.Spec {
	return etcdchild.Spec{
		Dir: n.Dir, Address: n.Address, Cluster: cluster, Secret: n.Secret, Quota: n.Quota, Bootstrap: bootstrap,
		IsVerbose: n.Logger.Enabled(context.Background(), slog.LevelDebug),
	}
}

// startChild has the cluster port relay to the child whenever that can serve.
func (n *Node) startChild(cluster string, bootstrap etcdchild.Bootstrap) {
	n.child.Store(etcdchild.Supervise(n.spec(cluster, bootstrap), n.Logger, func(r etcdchild.Report) {
		served := map[transport.Protocol]bool{transport.Raft: r.Address != "", transport.Etcd: r.Serves}
		for protocol, isServed := range served {
			var relay transport.Handler
			if isServed {
				relay = n.key.Relay(r.Address, cluster, protocol)
			}
			n.port.Handle(protocol, relay)
		}
	}))
}

func (n *Node) stopChild() {
	if child := n.child.Swap(nil); child != nil {
		child.Stop()
	}
}

// discardMember deletes the member's data. The rename makes that all or nothing.
func (n *Node) discardMember() error {
	n.stopChild()
	discarded := n.Dir + ".discarded"
	if err := os.RemoveAll(discarded); err != nil {
		return err
	}
	err := os.Rename(n.Dir, discarded)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	// Without a sync, a power cut could bring the old name back with only some of its files.
	parent, err := os.Open(filepath.Dir(discarded))
	if err != nil {
		return err
	}
	if err := errors.Join(parent.Sync(), parent.Close()); err != nil {
		return err
	}
	return os.RemoveAll(discarded)
}
