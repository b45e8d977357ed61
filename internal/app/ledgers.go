package app

import (
	"context"
	"net"
	"time"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/feature/job"
	"github.com/nextid-project/nextid/internal/feature/link"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store"
)

// ledgerSpaces is what each ledger may take of etcd.
func ledgerSpaces(etcd conf.Etcd) map[ledger.Name]int64 {
	return map[ledger.Name]int64{link.Ledger: etcd.LinksSpace, job.Ledger: etcd.JobsSpace}
}

func (a *app) openLedger(ctx context.Context, name ledger.Name, b backend) (*ledger.Ledger, error) {
	options := ledger.Options{Store: b.store, Clock: b.clock, Shared: b.cluster != nil, Timeout: datadir.CommitTimeout}
	if options.Shared {
		options.Space = ledgerSpaces(a.config.Etcd)[name]
	}
	records, err := ledger.Open(ctx, name, options)
	if err == nil {
		a.onStop(records.Close)
		a.metrics.MustRegister(records.Metrics()...)
	}
	return records, err
}

// startLinks takes a listener for browsers, or nil.
func (a *app) startLinks(ctx context.Context, b backend, browsers net.Listener) (command.Family, error) {
	records, err := a.openLedger(ctx, link.Ledger, b)
	if err != nil {
		return command.Family{}, err
	}
	links := link.Start(records, a.linkSite, a.log)
	a.onStop(links.Close)
	if browsers != nil {
		_, maxBrowsers := a.clientLimits()
		a.drainOnStop(links.Serve(browsers, maxBrowsers))
	}
	return links.Family(), nil
}

func (a *app) startJobs(ctx context.Context, b backend, ids *id.IDs) ([]command.Family, error) {
	records, err := a.openLedger(ctx, job.Ledger, b)
	if err != nil {
		return nil, err
	}
	jobs := job.Start(records, job.Options{NewID: ids.Next, Retention: a.config.JobRetention, Logger: a.log})
	a.onStop(jobs.Close)
	return []command.Family{jobs.Family(), jobs.CronFamily()}, nil
}

// skipJobsAhead is for a store that no server is using.
func skipJobsAhead(raise keyspace.Raise, margin time.Duration) func(context.Context, store.Store) error {
	return func(ctx context.Context, s store.Store) error {
		records, err := ledger.Open(ctx, job.Ledger, ledger.Options{Store: s, Clock: clock.New(machine()), Timeout: datadir.CommitTimeout})
		if err != nil {
			return err
		}
		defer records.Close()
		return job.SkipAhead(ctx, records, raise.Token, margin)
	}
}
