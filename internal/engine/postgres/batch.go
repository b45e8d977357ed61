package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/batching"
)

// mostRounds bounds the trips of one batch. A command takes up to about five.
const mostRounds = 64

// A batch is requests that share a transaction. They come from different callers, so any order will do:
// one that has all that it reads is final at once, and the others run again after the next trip.
type batch struct {
	*source
	ctx   context.Context
	state *state
	conn  *pgxpool.Conn // set while a transaction is open
	now   clock.Time

	pending, final []*batching.Request
	// again are the requests that need another Mode. They wait for the batch to end,
	// or they would pass over the rows that it has locked for them.
	again []*batching.Request
	hooks engine.Hooks
}

func (e *Engine) newBatch(requests []*batching.Request, mode engine.Mode) (b *batch, release func()) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	b = &batch{
		source: newSource(e, mode), ctx: ctx, state: e.state.Load(), now: e.Clock.Now(),
		pending: slices.Clone(requests),
	}
	return b, func() {
		b.rollBack()
		cancel()
		batching.Answer(b.again, errRunAgain)
	}
}

// update answers some updates. Each exclusive one has a commit to itself, and the others share one.
func (e *Engine) update(requests []*batching.Request, slot int32) {
	var sharing, exclusive []*batching.Request
	for _, r := range requests {
		if r.Mode == engine.Exclusive {
			exclusive = append(exclusive, r)
		} else {
			sharing = append(sharing, r)
		}
	}
	e.commitTogether(sharing, slot)
	for _, r := range exclusive {
		e.commitTogether(batching.RefuseOverdue([]*batching.Request{r}, errBehind), slot)
	}
}

// commitTogether runs requests as one batch. If one of them may have spoiled that, it runs each half again.
func (e *Engine) commitTogether(requests []*batching.Request, slot int32) {
	if len(requests) == 0 {
		return
	}
	b, release := e.newBatch(requests, engine.ReadWrite)
	err := b.runAll()
	if err == nil {
		err = b.commit(slot)
	}
	release()
	b.hooks.End(engine.OutcomeOf(err))
	requests = slices.Concat(b.final, b.pending)
	isConflict := hasCode(err, conflictCodes)
	switch {
	case len(requests) > 1 && (isConflict || hasCode(err, dataCodes)):
		for half := range slices.Chunk(requests, (len(requests)+1)/2) {
			e.commitTogether(batching.RefuseOverdue(half, errContended), slot)
		}
	case isConflict:
		e.commitTogether(batching.RefuseOverdue(requests, errContended), slot)
	default:
		batching.Answer(requests, err)
	}
}

// view answers some views. Each trip reads all that has been asked for again, in a snapshot of its own.
func (e *Engine) view(requests []*batching.Request, _ int32) {
	b, release := e.newBatch(requests, engine.ReadOnly)
	defer release()
	err := b.runAll()
	b.hooks.End(engine.Committed)
	batching.Answer(b.final, nil)
	batching.Answer(b.pending, err)
}

func (b *batch) runAll() error {
	for range mostRounds {
		b.runPending()
		if len(b.pending) == 0 {
			return nil
		}
		if err := b.fetch(); err != nil {
			return err
		}
	}
	err := fmt.Errorf("%w: it needs more than %d trips to PostgreSQL", engine.ErrTooLarge, mostRounds)
	batching.Answer(b.pending, err)
	b.pending = nil // The others in the batch go on.
	return nil
}

// runPending runs each pending request once. Only those that have missed a key stay pending.
func (b *batch) runPending() {
	tx := new(engine.Tx)
	b.pending = slices.DeleteFunc(b.pending, func(r *batching.Request) bool {
		result, effects := tx.Run(b.source, limits, r.Mode, b.now, r.Run)
		if !result.IsFinal(r.Mode) || b.writes.Bytes() > limits.Bytes {
			effects.Hooks.End(engine.Aborted)
			if !result.Missed {
				r.Mode, b.again = result.Needs, append(b.again, r)
			}
			return !result.Missed
		}
		for w := range effects.Writes.All {
			b.writes.Add(w)
		}
		r.Err, b.final, b.hooks = result.Err, append(b.final, r), append(b.hooks, effects.Hooks...)
		return true
	})
}

func (b *batch) fetch() error {
	reads, err := b.planReads(b.ctx)
	if err != nil || len(reads) == 0 {
		return err
	}
	if b.mode == engine.ReadOnly {
		reads = append(reads, &pgx.QueuedQuery{SQL: "COMMIT"})
	}
	opening, err := b.begin()
	if err != nil {
		return err
	}
	if err := b.send(append(opening, reads...)); err != nil {
		return unavailable(err)
	}
	if b.mode == engine.ReadOnly {
		b.rollBack()
	}
	return nil
}

func (b *batch) commit(slot int32) error {
	w, err := b.planWrites(slot)
	if err != nil || len(w.statements) == 0 {
		return err
	}
	return b.store(w)
}

func (b *batch) store(w *writer) error {
	opening, err := b.begin()
	if err != nil {
		return err
	}
	statements := slices.Concat(opening, w.statements, []*pgx.QueuedQuery{{SQL: "COMMIT"}})
	switch err := b.send(statements); {
	case err == nil:
		b.engine.hints.publish(w.hints)
		return nil
	case isRefused(err):
		return unavailable(err)
	default:
		b.engine.hints.publish(w.hints)
		return uncertain(err)
	}
}

// begin takes a connection, and returns the statements that open a transaction. If one is open, there are none.
func (b *batch) begin() (opening []*pgx.QueuedQuery, err error) {
	if b.conn != nil {
		return nil, nil
	}
	if b.state.err != nil {
		return nil, b.state.err
	}
	b.conn, err = b.engine.pool.Acquire(b.ctx)
	if err != nil {
		b.engine.noteTrip(err)
		return nil, unavailable(err)
	}
	start := "BEGIN ISOLATION LEVEL READ COMMITTED"
	if b.mode == engine.ReadOnly {
		start = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	}
	owner := b.state.owner
	check := &pgx.QueuedQuery{
		SQL:       "SELECT nextid.begin_work($1, $2, $3, $4)",
		Arguments: []any{owner.ID, b.engine.version(), int64(b.now + owner.Shift), b.mode != engine.ReadOnly},
	}
	check.QueryRow(b.catchUp)
	return []*pgx.QueuedQuery{{SQL: start}, check}, nil
}

// catchUp takes the time of the database's latest change.
func (b *batch) catchUp(row pgx.Row) error {
	var latest int64
	if err := row.Scan(&latest); err != nil {
		return err
	}
	b.now = max(b.now, clock.Time(latest)-b.state.owner.Shift)
	b.engine.Clock.CatchUp(b.now)
	return nil
}

func (b *batch) send(statements []*pgx.QueuedQuery) error {
	err := prepareIfDirect(b.ctx, b.conn.Conn(), statements)
	if err == nil {
		err = b.conn.SendBatch(b.ctx, &pgx.Batch{QueuedQueries: statements}).Close()
	}
	b.engine.noteTrip(err)
	return err
}

// rollBack gives the connection back. The pool closes one whose transaction is still open.
func (b *batch) rollBack() {
	if b.conn == nil {
		return
	}
	if conn := b.conn.Conn(); !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(b.ctx, "ROLLBACK")
	}
	b.conn.Release()
	b.conn = nil
}

// noteTrip logs the start and the end of an outage, and has a schema that has changed looked at again.
func (e *Engine) noteTrip(err error) {
	if hasCode(err, schemaCodes) {
		e.state.Store(&state{err: unavailable(err)})
	}
	isFailing := err != nil && !hasCode(err, conflictCodes) && !hasCode(err, dataCodes)
	switch wasFailing := e.isFailing.Swap(isFailing); {
	case isFailing && !wasFailing && !errors.Is(err, context.Canceled):
		e.Logger.Error("PostgreSQL cannot be used; links and jobs are refused until it can", "error", err)
	case wasFailing && !isFailing:
		e.Logger.Info("PostgreSQL can be used again")
	}
}
