package app

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/feature/link"
	"github.com/nextid-project/nextid/internal/feature/node"
	"github.com/nextid-project/nextid/internal/feature/worker"
	"github.com/nextid-project/nextid/server"
)

// start brings the server up. Each step registers how it is undone, so stop may follow a failure at any point.
func (a *app) start(ctx context.Context) error {
	err := a.startUsers()
	if err != nil {
		return err
	}
	links := a.config.Links
	if a.linkSite, err = link.NewSite(links.BaseURL, !a.config.IsGiven("link-base-url"), links.Schemes); err != nil {
		return err
	}
	// Ports come first, so that a clash stops the start before it touches the
	// data folder. Clients wait in the backlog until all is ready.
	ports, err := a.bindPorts(ctx)
	if err != nil {
		return err
	}
	if err := a.serveHTTP(); err != nil {
		return err
	}
	dir, err := a.openFolder()
	if err != nil {
		return err
	}

	ids := id.New(a.config.Generator.Layout, a.wall.Now, a.log)
	b, err := a.startBackend(ctx, dir, ids)
	if err != nil {
		return err
	}
	keys, err := a.startKeys(dir, b)
	if err != nil {
		return err
	}
	a.onStop(dir.Watch(a.log))
	families, err := a.startFeatures(ctx, b, keys, ids, ports.browsers)
	if err != nil {
		return err
	}
	if err := a.startServer(keys.runner, families, b.peerPassword); err != nil {
		return err
	}
	a.serve(ports)
	keys.page.Caller, keys.page.MayRead = a.server.Caller, a.mayRead
	if a.clusterPort != nil {
		keys.page.Roles = a.clusterPort.roles
	}
	a.page.Store(&keys.page)
	a.readiness.Store(new(func() error { return cmp.Or(dir.Lost(), ids.Ready()) }))
	if err := a.startSentinel(ctx, b); err != nil {
		return err
	}
	a.log.Info("ready", "listening", a.addresses, "http", a.config.HTTPAddr, "api", a.config.APIAddr)
	return nil
}

// openFolder is wary of a new folder only on a single server, since a cluster's high-water marks are in etcd.
func (a *app) openFolder() (*datadir.Dir, error) {
	path, isAlone := a.config.Dir, !isInCluster(a.config)
	if isAlone && a.config.RequireData && datadir.IsEmpty(a.disk, path) {
		return nil, fmt.Errorf("%s holds no data, and --require-data is set; mount its disk, or restore a backup, "+
			"or if this is a new server, leave --require-data out for its first start", path)
	}
	dir, err := datadir.Open(a.disk, path, a.dirOptions())
	if err != nil {
		return nil, err
	}
	a.folder = dir
	a.onStop(dir.Close)
	a.log.Info("nextid is starting", "version", Version(), "dir", path, "new_dir", dir.IsNew)
	if isAlone && dir.IsNew {
		a.log.Warn("the data folder is new, so all sequences begin again; " +
			"if this server has run before, stop it and restore a backup; --require-data refuses such a start")
	}
	return dir, nil
}

// boundPorts are the listeners that are served once the features have started. Those that are off are nil.
type boundPorts struct {
	clients       []net.Listener
	browsers, api net.Listener
}

func (a *app) bindPorts(ctx context.Context) (ports boundPorts, err error) {
	if ports.clients, err = a.listen(); err != nil {
		return ports, err
	}
	for _, listener := range ports.clients {
		a.addresses = append(a.addresses, listener.Addr().String())
	}
	if err := a.listenForSentinel(); err != nil {
		return ports, err
	}
	if address := a.config.Links.Addr; address != "" {
		if ports.browsers, err = a.bind("tcp", address, "--link-addr"); err != nil {
			return ports, err
		}
	}
	if ports.api, err = a.listenForAPI(); err != nil {
		return ports, err
	}
	if hasBuiltInEtcd(a.config) {
		err = a.bindClusterPort(ctx)
	}
	return ports, err
}

func (a *app) startBackend(ctx context.Context, dir *datadir.Dir, ids *id.IDs) (backend, error) {
	connect := a.startAlone
	if isInCluster(a.config) {
		connect = a.joinCluster
	}
	b, err := connect(ctx, dir, ids)
	if err != nil {
		return b, err
	}
	if b.relay, err = a.startRelay(ctx, b); err != nil {
		return b, err
	}
	return a.startDatabase(ctx, b)
}

// startFeatures starts those that are not on keys. It returns all the families, in the order of docs/commands.md.
func (a *app) startFeatures(
	ctx context.Context, b backend, keys keyFeatures, ids *id.IDs, browsers net.Listener,
) ([]command.Family, error) {
	linkFamily, err := a.startLinks(ctx, b, keys.runner, browsers)
	if err != nil {
		return nil, err
	}
	jobFamilies, err := a.startJobs(ctx, b, keys.runner, ids)
	if err != nil {
		return nil, err
	}
	ids.UseBackfill(id.Backfill{
		Runner: keys.runner, SetAside: b.setAside,
		Node: a.config.Backfill.Node, AfterRestore: a.config.Backfill.AfterRestore, MinID: a.config.Generator.MinID,
	})
	pools := worker.New(keys.runner, a.wall.Now)
	a.onFlush(pools.Flush)
	families := slices.Concat(
		[]command.Family{ids.Family(), pools.Family()},
		keys.families,
		[]command.Family{linkFamily},
		jobFamilies,
		[]command.Family{node.Family(b.roster), node.FiltersFamily(keys.filterPeer), a.flushFamily(keys.runner)},
		a.prepareSentinel(b),
	)
	return keys.tokens.Offer(families...), nil
}

func (a *app) startServer(transactor command.Transactor, families []command.Family, peerPassword string) (err error) {
	config := a.config
	maxClients, _ := a.clientLimits()
	if maxClients < config.MaxClients {
		config.Shown["maxclients"] = strconv.Itoa(maxClients)
		a.log.Warn("the limit on open files lowers maxclients; raise it with ulimit -n",
			"limit", descriptorLimit(), "maxclients", maxClients)
	}
	slowThreshold := time.Duration(config.SlowLogMicroseconds) * time.Microsecond
	a.server, err = server.New(server.Options{
		Families:      families,
		Transactor:    transactor,
		Broker:        a.broker,
		Users:         a.users.Load(),
		LoadUsers:     a.loadUsers,
		SlowLog:       server.SlowLog{Threshold: slowThreshold, Length: config.SlowLogLength},
		PeerPassword:  peerPassword,
		ProtectedMode: config.ProtectedMode,
		MaxClients:    maxClients,
		BufferBytes:   a.memory.clientBuffers,
		StallTimeout:  config.StallTimeout,
		EventLoops:    config.EventLoops,
		BusyPoll:      config.BusyPoll,
		Version:       Version(),
		Settings:      config.Shown,
		Logger:        a.log,
		Metrics:       a.metrics,
	})
	if err == nil {
		a.drainOnStop(a.server.Shutdown)
	}
	return err
}

// serve lets in the clients and the other servers.
func (a *app) serve(ports boundPorts) {
	for _, listener := range ports.clients {
		a.server.Serve(listener)
	}
	a.serveAPI(ports.api)
	if owner := a.filterOwner.Load(); owner != nil {
		a.onStop(neverFailing(func() { a.resign(owner) }))
	}
	if a.clusterPort != nil {
		a.server.Serve(a.clusterPort.node.ListenForPeers())
	}
}
