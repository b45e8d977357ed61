// Package app wires the parts into a running server. Nothing else knows them all.
package app

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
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
	"github.com/nextid-project/nextid/internal/feature/kv"
	"github.com/nextid-project/nextid/internal/feature/link"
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
	// page is the source of the status page. It is nil while the server starts or stops.
	page atomic.Pointer[console.Source]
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
	a.explainStop(a.stop())
	a.log.Info("stopped")
	return nil
}

// explainStop says what the next start will find. A lost folder fails each part's stop, so that error is left out.
func (a *app) explainStop(err error) {
	switch isLost := a.folder.Lost() != nil; {
	case isLost && isInCluster(a.config):
		a.log.Error("the data folder is gone; move it back, or start this server again with an empty one",
			"dir", a.config.Dir)
	case isLost:
		a.log.Error("the data folder is gone; move it back or restore a backup before you start this server again, "+
			"or its values will repeat", "dir", a.config.Dir)
	case err != nil:
		a.log.Warn("the stop was not clean; nothing is lost, and the next start is as after a crash", "error", err)
	}
}

func newApp(config *conf.Config, logs io.Writer) *app {
	a := &app{config: config, disk: vfs.Default, clock: clock.New(machine), metrics: prometheus.NewRegistry()}
	a.asked = maps.Clone(config.Shown)
	a.logLevel.Set(config.LogLevel)
	options := &slog.HandlerOptions{Level: &a.logLevel}
	var handler slog.Handler = slog.NewTextHandler(logs, options)
	if config.LogJSON {
		handler = slog.NewJSONHandler(logs, options)
	}
	a.log = slog.New(handler)
	a.metrics.MustRegister(collectors.NewGoCollector())
	a.metrics.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	a.wall = clock.NewLeapGuard(machine, config.ClockLeapWait, a.log)
	a.metrics.MustRegister(command.Gauge("nextid_clock_leap_seconds",
		"A leap of the wall clock that IDs and schedules have not followed yet.", a.wall.Held))
	a.memory = a.divideMemory(availableMemory())
	a.broker = pubsub.NewBroker()
	a.setNotReady("starting")
	return a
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
	allowed -= browsers
	if a.config.Sentinel.Port != 0 { // That port takes as many clients again.
		allowed /= 2
	}
	return min(a.config.MaxClients, allowed), browsers
}

func (a *app) setNotReady(reason string) {
	a.readiness.Store(new(func() error { return errors.New(reason) }))
}

func (a *app) onStop(cleanup func() error) { a.cleanups = append(a.cleanups, cleanup) }

// neverFailing fits a function that has no error to onStop.
func neverFailing(stop func()) func() error {
	return func() error {
		stop()
		return nil
	}
}

func (a *app) stop() (err error) {
	a.setNotReady("stopping")
	a.page.Store(nil)
	for _, cleanup := range slices.Backward(a.cleanups) {
		err = errors.Join(err, cleanup())
	}
	a.cleanups = nil
	return err
}
