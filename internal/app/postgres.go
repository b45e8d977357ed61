package app

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/postgres"
	"github.com/nextid-project/nextid/internal/engine/table"
	"github.com/nextid-project/nextid/internal/feature/job"
	"github.com/nextid-project/nextid/internal/feature/link"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	// tokensAhead spares a single server a commit of its own for each claim.
	tokensAhead = 10_000
	// databaseRereadPeriod is how soon a worker wakes if a notification is lost, as all are through a pooler.
	databaseRereadPeriod = time.Second
	// databaseMirrorPause keeps a busy queue from being counted again after each commit.
	databaseMirrorPause = 8 * time.Millisecond
)

// bindingOf ties the collections in a database to the server's or cluster's own engine.
func bindingOf(own engine.Engine, format transact.Format) collection.Binding {
	raise := func(ctx context.Context) error {
		if format.Format() >= engine.SecondFormat {
			return nil
		}
		return format.RaiseFormat(ctx, engine.SecondFormat)
	}
	return collection.Binding{Own: own, Names: []string{job.Collection, link.Collection}, RaiseFormat: raise}
}

// openDatabase starts an engine, which the caller must close.
func (a *app) openDatabase(
	ctx context.Context, owner postgres.Owner, c *clock.Clock, tokens *job.Tokens, isShared bool,
) (*postgres.Engine, error) {
	settings := a.config.Postgres
	database, err := postgres.New(postgres.Options{
		URL: settings.URL, ListenURL: settings.ListenURL, Password: settings.Password, Writers: settings.Writers,
		Sets: []table.Set{link.Tables(), job.Tables(tokens)}, Owner: owner, IsShared: isShared, Clock: c, Logger: a.log,
	})
	if err != nil {
		return nil, err
	}
	if err := database.Start(ctx); err != nil {
		_ = database.Close() // It cannot fail.
		return nil, fmt.Errorf("PostgreSQL: %w", err)
	}
	return database, nil
}

// startDatabase gives the collections to PostgreSQL, if the settings ask for that.
func (a *app) startDatabase(ctx context.Context, b backend) (backend, error) {
	if a.config.Postgres.URL == "" {
		return b, nil
	}
	own := cmp.Or(b.engines[job.Collection], b.engine)
	tokens := &job.Tokens{Own: own}
	if !b.isShared {
		tokens.Ahead = tokensAhead
	}
	b.shifts = new(collection.Shifts)
	binding := bindingOf(own, b.format)
	binding.AwaitsMove, binding.Shifts = b.isShared, b.shifts
	database, err := a.openDatabase(ctx, binding, b.clock, tokens, b.isShared)
	if err != nil {
		return b, err
	}
	a.onStop(database.Close)
	a.onFlush(database.Clear)
	a.metrics.MustRegister(database.Metrics()...)
	b.database, b.engines = database, map[string]engine.Engine{link.Collection: database, job.Collection: database}
	return b, nil
}
