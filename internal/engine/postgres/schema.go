package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	retryPause = 500 * time.Millisecond
	tidyPeriod = time.Minute
	// schemaLock is "nextid" in ASCII. It names the advisory lock under which the schema is made or changed.
	schemaLock = 0x6e6578746964
)

//go:embed schema.sql
var ownSchema string

// An Owner is the single server or the cluster that a database belongs to. Its errors
// are [engine.ErrWrongStore] if it will never accept the database. One server calls it at a time.
type Owner interface {
	// Claim is told what the database has, and says what it is to have.
	Claim(ctx context.Context, found table.Stamp) (table.Claim, error)
	// Confirm hears that the database has it.
	Confirm(ctx context.Context) error
}

// state says for whom the engine works, or why it does not.
type state struct {
	owner table.Claim
	err   error
}

// version is the version of the schema that this build needs.
func (e *Engine) version() (version int) {
	for _, set := range e.Sets {
		version = max(version, len(set.Migrations))
	}
	return version
}

func (e *Engine) keepPrepared() {
	for syncx.Sleep(e.ctx, retryPause) {
		if e.state.Load().err != nil {
			_ = e.prepare(e.ctx) // It logs the error, and commands report it.
		}
	}
}

// prepare makes or migrates the schema, and checks whose it is.
func (e *Engine) prepare(ctx context.Context) error {
	var next state
	err := within(ctx, 2*timeout, func(ctx context.Context) error {
		err := pgx.BeginTxFunc(ctx, e.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) (err error) {
			next.owner, err = e.claim(ctx, tx)
			return err
		})
		if err != nil {
			return err
		}
		return e.Owner.Confirm(ctx)
	})
	e.noteTrip(err)
	if err != nil {
		next.err = unavailable(err)
	}
	e.state.Store(&next)
	return err
}

func (e *Engine) claim(ctx context.Context, tx pgx.Tx) (claim table.Claim, err error) {
	found, version, err := inspect(ctx, tx)
	if err != nil {
		return claim, err
	}
	if version > e.version() {
		return claim, fmt.Errorf("%w: its schema has version %d, from a newer nextid; "+
			"this one reads up to version %d, so upgrade nextid", engine.ErrWrongStore, version, e.version())
	}
	claim, err = e.Owner.Claim(ctx, found)
	if err != nil {
		return claim, err
	}
	e.Clock.CatchUp(found.Time - claim.Shift)
	if claim.ID == found.Owner && version == e.version() {
		return claim, nil
	}
	if err := e.migrate(ctx, tx, version); err != nil {
		return claim, err
	}
	_, err = tx.Exec(ctx, `INSERT INTO nextid.meta (owner, version) VALUES ($1, $2)
		ON CONFLICT (only_row) DO UPDATE SET owner = excluded.owner, version = excluded.version`, claim.ID, e.version())
	return claim, err
}

// inspect takes the lock, and makes the schema's own objects if they are not there.
func inspect(ctx context.Context, tx pgx.Tx) (found table.Stamp, version int, err error) {
	const lock = `SET LOCAL idle_in_transaction_session_timeout = '10s'; SELECT pg_advisory_xact_lock(%d)`
	_, err = tx.Exec(ctx, fmt.Sprintf(lock, schemaLock))
	if err != nil {
		return found, 0, err
	}
	var encoding string
	var isStandby, hasSchema, hasMeta bool
	err = tx.QueryRow(ctx, `SELECT current_setting('server_encoding'), pg_is_in_recovery(),
		EXISTS (SELECT FROM pg_namespace WHERE nspname = 'nextid'),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = 'nextid' AND tablename = 'meta')`).
		Scan(&encoding, &isStandby, &hasSchema, &hasMeta)
	switch {
	case err != nil:
	case isStandby:
		err = errors.New("the database is a standby; give the primary's address")
	case encoding != "UTF8":
		err = fmt.Errorf("%w: its encoding is %s, and must be UTF8", engine.ErrWrongStore, encoding)
	case hasMeta:
		err = tx.QueryRow(ctx, `SELECT owner, version, last_value FROM nextid.meta, nextid.time_ms`).
			Scan(&found.Owner, &version, &found.Time)
	case hasSchema: // An administrator may have made it for a user who cannot.
		_, err = tx.Exec(ctx, ownSchema)
	default:
		_, err = tx.Exec(ctx, "CREATE SCHEMA nextid;"+ownSchema)
	}
	return found, version, err
}

func (e *Engine) migrate(ctx context.Context, tx pgx.Tx, from int) error {
	for step := from; step < e.version(); step++ {
		for _, set := range e.Sets {
			if step >= len(set.Migrations) {
				continue
			}
			if _, err := tx.Exec(ctx, set.Migrations[step]); err != nil {
				return fmt.Errorf("migrating the schema to version %d: %w", step+1, err)
			}
		}
	}
	return nil
}

func (e *Engine) keepTidy() {
	for syncx.Sleep(e.ctx, tidyPeriod) {
		_ = e.execute(func(set table.Set) string { return set.Tidy }) // It is tried again next time.
	}
}

// Clear deletes all the records.
func (e *Engine) Clear(ctx context.Context) error {
	defer e.hints.publish([]string{anyKey})
	for giveUp := time.Now().Add(timeout); ; {
		err := e.execute(func(set table.Set) string { return set.Clear })
		if !hasCode(err, conflictCodes) || ctx.Err() != nil || time.Now().After(giveUp) {
			return err
		}
	}
}

// execute commits one statement of each Set.
func (e *Engine) execute(statementOf func(table.Set) string) error {
	b, release := e.newBatch(nil, engine.ReadWrite)
	defer release()
	w := new(writer)
	for _, set := range e.Sets {
		w.Exec(table.SQL(statementOf(set)))
	}
	return b.store(w)
}
