// Package postgres is the engine for collections that are kept in PostgreSQL. Package table says how they are mapped.
//
// Its invariants are these.
//
//   - The updates that are waiting share a batch, which is one of PostgreSQL's transactions. A batch locks the
//     rows that it reads, so several commit at once.
//     Unlike in other engines, one server's updates may end in any order.
//   - A batch that meets a conflict is rolled back, and its halves are run again.
//   - A view reads all that it needs in one snapshot, and holds no transaction open between trips.
//   - Every transaction begins by checking whose the database is, and the schema's version.
//   - It also exchanges the time with the database, so no server's is behind that of a change which it can see.
//   - Through a pooler nothing is kept in a session, so each transaction may have another connection.
//   - A hint is sent after its commit, so it may be lost. Watchers must also read again from time to time.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/batching"
	"github.com/nextid-project/nextid/internal/engine/table"
)

const (
	// timeout bounds the wait for a batch, and then the batch.
	timeout      = 3 * time.Second
	largestBatch = 128
	// largestSnapshot is above the number of queues and schedules, which are all that is read that way.
	largestSnapshot = 100_000
)

var (
	limits = engine.Limits{Operations: 200_000, Bytes: 64 << 20}

	errBehind = fmt.Errorf("%w: PostgreSQL is not keeping up", engine.ErrUnavailable)
)

// Options set up an Engine.
type Options struct {
	// URL may leave the password to Password, or to PostgreSQL's variables and files.
	URL, Password string
	// ListenURL, if set, is for LISTEN, which does not work through a pooler.
	ListenURL string
	// Writers is how many batches of updates, and how many of views, run at once.
	Writers int
	// IsShared says that other servers use the database too.
	IsShared bool
	Sets     []table.Set
	Owner    Owner
	Clock    *clock.Clock
	Logger   *slog.Logger
}

// Engine implements [engine.Engine].
type Engine struct {
	Options
	pool   *pgxpool.Pool
	tables []table.Table
	state  atomic.Pointer[state]
	hints  *hints

	updates, views *batching.Queue
	// isFailing says whether the last trip to the database failed.
	isFailing atomic.Bool

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New returns an Engine that refuses all work until Start is called.
func New(options Options) (*Engine, error) {
	config, err := parseURL(options.URL, options.Password)
	if err != nil {
		return nil, err
	}
	listenConfig := config
	if options.ListenURL != "" {
		if listenConfig, err = parseURL(options.ListenURL, options.Password); err != nil {
			return nil, err
		}
	}
	e := &Engine{Options: options}
	e.ctx, e.stop = context.WithCancel(context.Background())
	e.updates = batching.NewQueue(e.ctx, errBehind, unavailable)
	e.views = batching.NewQueue(e.ctx, errBehind, unavailable)
	config.AfterConnect = noteIfDirect
	config.MaxConns = int32(2*options.Writers + 2)
	// Through a pooler, another client's notifications may come here, and would pile up.
	config.ConnConfig = config.ConnConfig.Copy()
	config.ConnConfig.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	e.pool, err = pgxpool.NewWithConfig(e.ctx, config)
	if err != nil {
		return nil, err
	}
	for _, set := range options.Sets {
		e.tables = append(e.tables, set.Tables...)
	}
	e.hints = newHints(e, listenConfig.ConnConfig.Copy())
	e.state.Store(&state{err: fmt.Errorf("%w: PostgreSQL has not been reached yet", engine.ErrUnavailable)})
	return e, nil
}

func parseURL(url, password string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // The library's words may quote a password.
		return nil, errors.New("the address of PostgreSQL, or a file that it names, cannot be read; " +
			"it looks like postgres://user@host:5432/database?sslmode=require")
	}
	conn := config.ConnConfig
	if password != "" {
		conn.Password = password
	}
	conn.ConnectTimeout = timeout
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // It suits a pooler too. See prepareIfDirect.
	conn.RuntimeParams["client_encoding"] = "UTF8"
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "nextid"
	}
	return config, nil
}

// Start fails only if the settings or the database are surely wrong. Through an outage it goes on trying.
func (e *Engine) Start(ctx context.Context) error {
	if err := e.prepare(ctx); isMistake(err) {
		return err
	}
	e.workers.Go(e.keepPrepared)
	e.workers.Go(e.keepTidy)
	for range e.Writers {
		e.workers.Go(func() { work(e.updates, e.update) })
		e.workers.Go(func() { work(e.views, e.view) })
	}
	if e.IsShared {
		e.workers.Go(e.hints.listen)
		e.workers.Go(e.hints.notify)
	}
	return nil
}

// Close waits for the batches in progress, and refuses later work.
func (e *Engine) Close() error {
	e.stop()
	e.workers.Wait()
	e.pool.Close()
	return nil
}

// errRunAgain asks for a request to be submitted again, in the Mode that it now has.
var errRunAgain = errors.New("the transaction needs another mode")

func (e *Engine) submit(ctx context.Context, mode engine.Mode, fn engine.Func) error {
	r := batching.NewRequest(ctx, mode, fn, timeout, abandoned)
	for {
		queue := e.updates
		if r.Mode == engine.ReadOnly {
			queue = e.views
		}
		if err := e.state.Load().err; err != nil {
			return err
		}
		if err := queue.Submit(r); !errors.Is(err, errRunAgain) {
			return err
		}
	}
}

// work gives run all the requests that are waiting, again and again.
func work(queue *batching.Queue, run func(requests []*batching.Request, slot int32)) {
	slot := 1 + rand.Int32N(1<<20)
	for first := queue.Take(); first != nil; first = queue.Take() {
		runtime.Gosched() // The callers that were just answered are about to ask again.
		run(queue.TopUp([]*batching.Request{first}, largestBatch), slot)
	}
}

func (e *Engine) tableOf(key string) int {
	for i := range e.tables {
		if strings.HasPrefix(key, e.tables[i].Prefix) {
			return i
		}
	}
	return -1
}

// View implements [engine.Engine].
func (e *Engine) View(ctx context.Context, fn engine.Func) error {
	return e.submit(ctx, engine.ReadOnly, fn)
}

// Update implements [engine.Engine].
func (e *Engine) Update(ctx context.Context, fn engine.Func) error {
	return e.submit(ctx, engine.ReadWrite, fn)
}

// Try implements [engine.Engine]. Nothing is known without asking.
func (*Engine) Try(engine.Mode, engine.Func) (engine.Commit, error) {
	return engine.Commit{}, engine.ErrWouldBlock
}

// Warm implements [engine.Engine].
func (*Engine) Warm([][]byte) {}

// Peek implements [engine.Engine].
func (*Engine) Peek(string) (engine.Entry, bool) { return engine.Entry{}, false }

// Limits implements [engine.Engine].
func (*Engine) Limits() engine.Limits { return limits }

// Snapshot implements [engine.Engine], for a range of whole Tables that are small.
func (e *Engine) Snapshot(ctx context.Context, span engine.Range) (engine.Snapshot, error) {
	var all snapshot
	err := e.View(ctx, func(tx *engine.Tx) error {
		all = nil
		for _, t := range e.tables {
			if !span.Has(t.Prefix) {
				continue
			}
			if !t.IsSmall {
				return fmt.Errorf("the records under %s are too many for a snapshot", t.Prefix)
			}
			all = append(all, tx.Scan(engine.Prefix(t.Prefix), largestSnapshot)...)
		}
		return nil
	})
	return all, err
}

type snapshot []engine.Entry

func (snapshot) Close() error { return nil }

func (s snapshot) All(visit func(engine.Entry, error) bool) {
	for _, entry := range s {
		if !visit(entry, nil) {
			return
		}
	}
}

// Status tells an operator why the database cannot be used, or is nil.
func (e *Engine) Status() error {
	err := e.state.Load().err
	if f, isFailure := errors.AsType[failure](err); isFailure {
		return fmt.Errorf("PostgreSQL: %w", f.cause)
	}
	if err == nil && e.isFailing.Load() {
		return errors.New("PostgreSQL does not answer")
	}
	return err
}

// Metrics says whether the database can be used.
func (e *Engine) Metrics() command.Metrics {
	isFailing := func() bool { return e.Status() != nil }
	return command.Metrics{command.Alarm("nextid_postgres_failing", "1 while PostgreSQL cannot be used.", isFailing)}
}
