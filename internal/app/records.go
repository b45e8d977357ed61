package app

import (
	"cmp"
	"context"
	"errors"

	"github.com/nextid-project/nextid/internal/cluster/rangelease"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/feature/series"
	"github.com/nextid-project/nextid/internal/feature/worker"
	"github.com/nextid-project/nextid/internal/once"
	"github.com/nextid-project/nextid/internal/transact"
)

// The defaults of --once-space.
const (
	soleOnceSpace   = 8 << 30
	sharedOnceSpace = 256 << 20
)

func (a *app) startTokens(b backend, runner *transact.Runner) *once.Tokens {
	space := int64(soleOnceSpace)
	if b.isShared {
		space = sharedOnceSpace
	}
	tokens := once.Start(once.Options{
		Runner: runner, Retention: a.config.OnceRetention, Space: cmp.Or(a.config.OnceSpace, space),
	})
	a.onStop(tokens.Close)
	a.onFlush(tokens.Flush)
	a.metrics.MustRegister(tokens.Metrics()...)
	return tokens
}

func (a *app) startSeries(b backend, runner *transact.Runner) command.Family {
	options := series.Options{Runner: runner, Wall: a.wall.Now}
	if b.isShared {
		options.Lease, options.Space = rangelease.Life, a.config.Etcd.SeriesSpace
	}
	all := series.Start(options)
	a.onStop(all.Close)
	a.onFlush(all.Flush)
	return all.Family()
}

// verifyRecords checks the records that are neither keys nor part of a collection.
func verifyRecords(ctx context.Context, e engine.Engine) error {
	return errors.Join(
		engine.Visit(ctx, e, once.Range, once.Verify),
		series.Verify(ctx, e),
		engine.Visit(ctx, e, worker.Range, worker.Verify),
		engine.Visit(ctx, e, id.BackfillRange, id.VerifyBackfill),
	)
}
