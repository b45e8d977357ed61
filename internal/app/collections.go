package app

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/feature/job"
	"github.com/nextid-project/nextid/internal/feature/job/timetable"
	"github.com/nextid-project/nextid/internal/feature/link"
	"github.com/nextid-project/nextid/internal/feature/worker"
	"github.com/nextid-project/nextid/internal/transact"
	"github.com/nextid-project/nextid/internal/zones"
)

// How often a server in a cluster looks at the space that the others have used,
// and for changes whose hints etcd has lost.
const (
	usageRefreshPeriod = 5 * time.Second
	mirrorRereadPeriod = 10 * time.Second
)

// collectionSpaces is what each collection may take of etcd.
func collectionSpaces(etcd conf.Etcd) map[string]int64 {
	return map[string]int64{link.Collection: etcd.LinksSpace, job.Collection: etcd.JobsSpace}
}

func (a *app) openCollection(ctx context.Context, name string, b backend) (*collection.Collection, error) {
	options := collection.Options{Engine: cmp.Or(b.engines[name], b.engine), Clock: b.clock}
	switch {
	case b.database != nil:
		options.Own, options.Shifts, options.MirrorPause = b.engine, b.shifts, databaseMirrorPause
		options.RefreshPeriod, options.RereadPeriod = usageRefreshPeriod, databaseRereadPeriod
	case b.isShared:
		options.Space = collectionSpaces(a.config.Etcd)[name]
		options.RefreshPeriod, options.RereadPeriod = usageRefreshPeriod, mirrorRereadPeriod
	}
	records, err := collection.Open(ctx, name, options)
	if err != nil {
		return nil, err
	}
	a.onStop(records.Close)
	a.metrics.MustRegister(records.Metrics()...)
	if records.IsElsewhere() {
		a.log.Error("the " + name + " are in PostgreSQL, and are refused until this server is started with --postgres")
	}
	return records, nil
}

// startLinks takes a listener for browsers, or nil.
func (a *app) startLinks(
	ctx context.Context, b backend, runner *transact.Runner, browsers net.Listener,
) (command.Family, error) {
	records, err := a.openCollection(ctx, link.Collection, b)
	if err != nil {
		return command.Family{}, err
	}
	options := link.Options{Runner: runner, Site: a.linkSite, Logger: a.log}
	if b.isShared || b.database != nil {
		options.Finder = link.Cached(records, a.memory.linkCache, a.config.Links.Stale)
	} else {
		options.Finder = link.Direct(records)
	}
	links := link.Start(records, options)
	a.onStop(links.Close)
	if b.database == nil {
		a.onFlush(links.Flush)
	}
	if browsers != nil {
		err = a.serveBrowsers(browsers, links.Redirects())
	}
	return links.Family(), err
}

func (a *app) startJobs(
	ctx context.Context, b backend, runner *transact.Runner, ids *id.IDs,
) ([]command.Family, error) {
	records, err := a.openCollection(ctx, job.Collection, b)
	if err != nil {
		return nil, err
	}
	options := job.Options{
		Runner: runner, NewID: ids.Next, TryID: ids.TryNext, Retention: a.config.JobRetention,
		CronDialect: timetable.Dialect(a.config.CronDialect), Wall: a.wall.Now, Logger: a.log,
	}
	if b.isShared {
		options.LeaseMargin = clock.MaxLag
	}
	if b.database != nil {
		options.Index = job.InTables{}
	}
	go a.loadZones()
	jobs := job.Start(records, options)
	a.onStop(jobs.Close)
	if b.database == nil {
		a.onFlush(jobs.Flush)
	}
	return []command.Family{jobs.Family(), jobs.CronFamily()}, nil
}

// loadZones runs in the background, so that the first schedule need not wait for the time zones.
func (a *app) loadZones() {
	if err := zones.Load(); err != nil {
		a.log.Warn("schedules and series use this machine's zone data, which may differ from other servers'; "+
			"make the binary readable, or set ZONEINFO to the same data on each", "error", err)
	}
}

// skipAhead raises the high-water marks of jobs, workers and AT, in an engine that no server is using.
func skipAhead(raiseToken func(last int64) int64, margin time.Duration) func(context.Context, engine.Engine) error {
	return func(ctx context.Context, e engine.Engine) error {
		c := clock.New(machine)
		return errors.Join(
			job.SkipAhead(ctx, e, c, raiseToken, margin),
			worker.SkipAhead(ctx, e, c.Wall(), margin),
			id.RetireBackfill(ctx, e, c.Wall()),
		)
	}
}
