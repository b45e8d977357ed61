// Package link is short links: their commands, and the server that redirects.
package link

import (
	"context"
	"log/slog"
	"sync"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/transact"
)

// Collection names the collection that holds the links, and the scope of their commands.
const Collection = "links"

// Options set up Links.
type Options struct {
	Runner *transact.Runner
	Finder Finder
	Site   Site
	Logger *slog.Logger
}

// Links serves the links in a collection.
type Links struct {
	Options
	records *collection.Collection
	draw    func() string

	visits visits
	counts counts

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Start begins to save visits.
func Start(records *collection.Collection, options Options) *Links {
	l := &Links{
		Options: options,
		records: records,
		draw:    randomKey,
		visits:  visits{records: records, fresh: counters{}},
	}
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.workers.Go(func() { l.visits.keepSaved(ctx) })
	return l
}

// Close saves the visits that are left, and closes the Finder.
func (l *Links) Close() error {
	l.stop()
	l.workers.Wait()
	l.Finder.close()
	return nil
}

// A handler is a command that runs in a transaction.
type handler func(*command.Call, *collection.Tx) error

func (l *Links) body(h handler) transact.Body {
	return func(call *command.Call, shared *transact.Tx) error {
		return l.records.Run(shared.Tx, func(tx *collection.Tx) error { return h(call, tx) })
	}
}

func (l *Links) updating(h handler) func(*command.Call) error { return l.Runner.Updating(l.body(h)) }
func (l *Links) viewing(h handler) func(*command.Call) error  { return l.Runner.Viewing(l.body(h)) }
