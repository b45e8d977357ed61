// Package app wires the parts into a running server. Nothing else knows them all.
package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster/filterowner"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/feature/kv"
	"github.com/nextid-project/nextid/internal/feature/link"
	"github.com/nextid-project/nextid/internal/feature/node"
	"github.com/nextid-project/nextid/internal/feature/worker"
	"github.com/nextid-project/nextid/internal/pubsub"
	"github.com/nextid-project/nextid/internal/web/console"
	"github.com/nextid-project/nextid/server"
)

// app is a server from its start to its stop.
type app struct {
	config  *conf.Config
	disk    vfs.FS
	log     *slog.Logger
	metrics *prometheus.Registry
	memory  memoryBudgets
	// readiness answers /readyz.
	readiness atomic.Pointer[func() error]
	// shown is what the status page shows, while the server is whole.
	shown atomic.Pointer[console.Source]
	// cleanups undo the start, last first.
	cleanups []func() error
	// flushers are what FLUSHALL runs besides removing the keys.
	flushers []kv.Flusher
	reloadable
	// quit stops the server, as a signal would.
	quit context.CancelFunc

	folder      *datadir.Dir
	clock       *clock.Clock
	wall        *clock.LeapGuard
	filterOwner atomic.Pointer[filterowner.Owner] // nil until the keys are opened in a cluster
	addresses   []string
	linkSite    link.Site
	certificate *tls.Certificate // the TLS port's at the start, which other servers pin; nil without one
	clusterPort *clusterPort     // nil without --cluster
	server      *server.Server
	broker      *pubsub.Broker
	sentinel    *sentinelPort // nil without one
}

// Run serves until ctx ends, and then drains.
func Run(ctx context.Context, config *conf.Config, logs io.Writer) error {
	a := newApp(config, logs)
	ctx, a.quit = context.WithCancel(ctx)
	defer a.quit()
	for _, warning := range config.Warnings {
		a.log.Warn(warning)
	}
	hangups := make(chan os.Signal, 1) // One that comes during the start waits here.
	signal.Notify(hangups, syscall.SIGHUP)
	abortOnCrash()
	a.applyMemoryLimit()
	paceCollector()
	spareProcessors(config.EventLoops)
	if err := a.start(ctx); err != nil {
		if ctx.Err() != nil { // A signal during the start is no failure.
			err = nil
		}
		return errors.Join(err, a.stop())
	}
	a.reloadOnSignals(ctx, hangups)
	a.log.Info("draining")
	a.setNotReady("stopping")
	if a.sentinel != nil {
		a.sentinel.Leave()
	}
	time.Sleep(config.ShutdownDelay)
	if err := a.stop(); err != nil {
		a.log.Warn("the stop was not clean; nothing is lost, and the next start is as after a crash", "error", err)
	}
	a.log.Info("stopped")
	return nil
}

func newApp(config *conf.Config, logs io.Writer) *app {
	a := &app{config: config, disk: vfs.Default, clock: clock.New(machine()), metrics: prometheus.NewRegistry()}
	a.logLevel.Set(config.LogLevel)
	options := &slog.HandlerOptions{Level: &a.logLevel}
	var handler slog.Handler = slog.NewTextHandler(logs, options)
	if config.LogJSON {
		handler = slog.NewJSONHandler(logs, options)
	}
	a.log = slog.New(handler)
	a.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	a.wall = clock.NewLeapGuard(machine(), config.ClockLeapWait, a.log)
	a.metrics.MustRegister(command.Gauge("nextid_clock_leap_seconds", "A leap of the wall clock that IDs and schedules have not followed yet.", a.wall.Held))
	a.memory = a.divideMemory(availableMemory())
	a.broker = pubsub.NewBroker()
	a.setNotReady("starting")
	return a
}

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
	listeners, err := a.listen()
	if err != nil {
		return err
	}
	for _, listener := range listeners {
		a.addresses = append(a.addresses, listener.Addr().String())
	}
	if err := a.listenForSentinel(); err != nil {
		return err
	}
	var browsers net.Listener
	if links.Addr != "" {
		if browsers, err = a.bind("tcp", links.Addr, "--link-addr"); err != nil {
			return err
		}
	}
	apiListener, err := a.listenForAPI()
	if err != nil {
		return err
	}
	if hasBuiltInEtcd(a.config) {
		if err := a.bindClusterPort(ctx); err != nil {
			return err
		}
	}
	if err := a.serveHTTP(); err != nil {
		return err
	}
	dir, err := datadir.Open(a.disk, a.config.Dir, a.dirOptions())
	if err != nil {
		return err
	}
	a.folder = dir
	a.onStop(dir.Close)
	a.log.Info("nextid is starting", "version", Version(), "dir", a.config.Dir, "new_dir", dir.IsNew)

	ids, connect := id.New(a.config.Generator.Layout, a.wall.Now, a.log), a.startAlone
	if isInCluster(a.config) {
		connect = a.joinCluster
	}
	b, err := connect(ctx, dir, ids)
	if err != nil {
		return err
	}
	if b.relay, err = a.startRelay(ctx, b); err != nil {
		return err
	}
	if b, err = a.startDatabase(ctx, b); err != nil {
		return err
	}
	keys, err := a.startKeys(dir, b)
	if err != nil {
		return err
	}
	a.onStop(dir.Watch(a.log))
	linkFamily, err := a.startLinks(ctx, b, keys.runner, browsers)
	if err != nil {
		return err
	}
	jobFamilies, err := a.startJobs(ctx, b, keys.runner, ids)
	if err != nil {
		return err
	}
	ids.UseBackfill(id.Backfill{
		Runner: keys.runner, SetAside: b.setAside,
		Node: a.config.Backfill.Node, AfterRestore: a.config.Backfill.AfterRestore, MinID: a.config.Generator.MinID,
	})
	pools := worker.New(keys.runner, a.wall.Now)
	a.onFlush(pools.Flush)
	families := slices.Concat([]command.Family{ids.Family(), pools.Family()}, keys.families, []command.Family{linkFamily}, jobFamilies, []command.Family{node.Family(b.roster), node.FiltersFamily(keys.filterPeer)})
	families = append(families, a.flushFamily(keys.runner))
	families = append(families, a.prepareSentinel(b)...)
	if err := a.startServer(keys.runner, keys.tokens.Offer(families...), b.peerPassword); err != nil {
		return err
	}
	for _, listener := range listeners {
		a.server.Serve(listener)
	}
	a.serveAPI(apiListener)
	if owner := a.filterOwner.Load(); owner != nil {
		a.onStop(func() error { return a.resign(owner) })
	}
	if a.clusterPort != nil {
		a.server.Serve(a.clusterPort.node.ListenForPeers())
	}
	keys.shown.Caller, keys.shown.MayRead = a.server.Caller, a.mayRead
	a.shown.Store(&keys.shown)
	a.readiness.Store(new(func() error { return cmp.Or(dir.Lost(), ids.Ready()) }))
	if err := a.startSentinel(ctx, b); err != nil {
		return err
	}
	a.log.Info("ready", "listening", a.addresses, "http", a.config.HTTPAddr, "api", a.config.APIAddr)
	return nil
}

func (a *app) startServer(transactor command.Transactor, families []command.Family, peerPassword string) (err error) {
	config := a.config
	maxClients, _ := a.clientLimits()
	if maxClients < config.MaxClients {
		config.Shown["maxclients"] = strconv.Itoa(maxClients)
		a.log.Warn("the limit on open files lowers maxclients; raise it with ulimit -n", "limit", descriptorLimit(), "maxclients", maxClients)
	}
	a.server, err = server.New(server.Options{
		Families:      families,
		Transactor:    transactor,
		Broker:        a.broker,
		Users:         a.users.Load(),
		LoadUsers:     a.loadUsers,
		SlowLog:       server.SlowLog{Threshold: time.Duration(config.SlowLogMicroseconds) * time.Microsecond, Length: config.SlowLogLength},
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

func (a *app) drainOnStop(drain func(context.Context) error) {
	a.onStop(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), a.config.ShutdownTimeout)
		defer cancel()
		if drain(ctx) != nil {
			a.log.Warn("cut off the clients that had not finished", "after", a.config.ShutdownTimeout)
		}
		return nil
	})
}

// clientLimits leaves descriptors for the store, which neither Redis clients nor browsers may starve.
func (a *app) clientLimits() (clients, browsers int) {
	limit := descriptorLimit()
	allowed := limit - min(limit/2, 1024)
	if a.config.Links.Addr != "" {
		browsers = min(a.config.MaxClients, allowed/2)
	}
	if allowed -= browsers; a.config.Sentinel.Port != 0 { // That port takes as many clients again.
		allowed /= 2
	}
	return min(a.config.MaxClients, allowed), browsers
}

func (a *app) setNotReady(reason string) {
	a.readiness.Store(new(func() error { return errors.New(reason) }))
}

func (a *app) onStop(cleanup func() error) { a.cleanups = append(a.cleanups, cleanup) }

func (a *app) stop() (err error) {
	a.setNotReady("stopping")
	a.shown.Store(nil)
	for _, cleanup := range slices.Backward(a.cleanups) {
		err = errors.Join(err, cleanup())
	}
	a.cleanups = nil
	return err
}
