// Package job is jobs that complete once, and the schedules that make them.
package job

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/feature/job/timetable"
	"github.com/nextid-project/nextid/internal/syncx/waitline"
	"github.com/nextid-project/nextid/internal/transact"
)

// Collection names the collection that holds the jobs, and the scope of their commands.
const Collection = "jobs"

const (
	largestPayload  = 512 << 10
	largestResult   = 64 << 10
	longestReason   = 1024
	longestUnique   = 1024
	longestName     = 128
	mostParents     = 1000
	mostAttempts    = 100
	mostQueues      = 10_000
	mostSchedules   = 10_000
	highestPriority = 100

	dayMs = 24 * 60 * 60 * 1000
)

// Options set up Jobs.
type Options struct {
	Runner *transact.Runner
	// Index defaults to one in records.
	Index Index
	// NewID must not wait long. TryID is the same, except that it fails with [generator.ErrWouldWait] rather than
	// wait at all.
	NewID, TryID func() (int64, error)
	// Retention is how long a job is kept once it is done.
	Retention time.Duration
	// LeaseMargin is added to each lease, for how far apart the clocks that judge it may be.
	LeaseMargin clock.Time
	// CronDialect is for an expression that names none.
	CronDialect timetable.Dialect
	// Wall is the time that schedules follow. It defaults to the collection's wall clock.
	Wall   func() time.Time
	Logger *slog.Logger
}

// Jobs serves the jobs in a collection.
type Jobs struct {
	Options
	records   *collection.Collection
	waiters   waitline.Lines // by queue
	scheduler *scheduler
	evictor   evictor
	metrics   *metrics
}

// Start begins to end lapsed leases, to remove old jobs and to fire schedules.
func Start(records *collection.Collection, options Options) *Jobs {
	if options.Wall == nil {
		options.Wall = records.Clock.Wall
	}
	if options.Index == nil {
		options.Index = inRecords{}
	}
	js := &Jobs{Options: options, records: records, metrics: newMetrics()}
	js.scheduler = startScheduler(js)
	return js
}

// Close waits for the background work in progress.
func (js *Jobs) Close() error {
	js.scheduler.close()
	return nil
}

// A handler is a command that runs in a transaction.
type handler func(*jobTx, *command.Call) error

func (js *Jobs) body(h handler) transact.Body {
	return func(call *command.Call, shared *transact.Tx) error {
		return js.records.Run(shared.Tx, func(tx *collection.Tx) error { return h(&jobTx{Tx: tx, jobs: js}, call) })
	}
}

func (js *Jobs) updating(h handler) func(*command.Call) error { return js.Runner.Updating(js.body(h)) }
func (js *Jobs) viewing(h handler) func(*command.Call) error  { return js.Runner.Viewing(js.body(h)) }

// background runs work that no command has asked for. It meets a precondition as the Runner does.
func (js *Jobs) background(work func(*jobTx)) error {
	ctx, hasWaited := context.Background(), false
	body := func(tx *collection.Tx) error {
		if hasWaited {
			if err := tx.Lengthy(); err != nil {
				return err
			}
		}
		work(&jobTx{Tx: tx, jobs: js})
		return nil
	}
	err := js.records.Update(ctx, body)
	wait, hasWaited := errors.AsType[transact.Precondition](err)
	if !hasWaited {
		return err
	}
	if err := wait.Meet(ctx); err != nil {
		return err
	}
	return js.records.Update(ctx, body)
}

// needFormat comes after a write that the first release would misread.
func (tx *jobTx) needFormat(what string) error {
	return tx.jobs.Runner.NeedFormat(engine.SecondFormat, what)
}

// newID waits only in an exclusive transaction. Even there the wait may be in vain, since the generator
// may need an update of its own to save its high-water mark. So the first wait is outside any transaction.
func (tx *jobTx) newID() (int64, error) {
	id, err := tx.jobs.TryID()
	if !errors.Is(err, generator.ErrWouldWait) {
		return id, err
	}
	if tx.Mode() == engine.Exclusive {
		id, err = tx.jobs.NewID()
	}
	if err != nil {
		tx.FailAll(idWait{err, tx.jobs})
	}
	return id, err
}

// An idWait is the [transact.Precondition] that an ID can be issued.
type idWait struct {
	error
	jobs *Jobs
}

func (w idWait) Meet(context.Context) error {
	_, err := w.jobs.NewID()
	return err
}
