// Package local is a single server's engine. It works from memory, and Pebble makes it durable.
//
// Its invariants are these.
//
//   - The table holds only durable entries. A View reads nothing else, so it shows nothing that a crash could undo.
//   - An update runs under the mutex, against the unsynced writes and then the table. Its writes take the
//     next revision and join the open batch. From then on it cannot fail, except by a crash.
//   - One goroutine writes a batch to Pebble and syncs it, while the next fills. Then, in one hold of the
//     mutex, it moves the writes into the table and calls the hooks. Only after that is anyone answered.
//   - Batches become durable in order, so an update need only wait for the latest revision that it could have seen.
//   - The disk is never used under the mutex, except by [engine.Tx.Create] off the event loops. What is
//     not in memory is read from a snapshot of the last durable revision, and the function is run again.
//   - A failed write is retried for ever. Once a batch has taken too long, those who wait are told that the
//     outcome is unknown, and new writes are refused until the disk works. Reads go on.
//   - Other writes are refused before they could leave the essential keys without room.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

// limits are above anything that a connection can send at once.
var limits = engine.Limits{Operations: 1 << 21, Bytes: 256 << 20}

var errClosed = fmt.Errorf("%w: it is closed", engine.ErrUnavailable)

// Options set up an Engine.
type Options struct {
	FS  vfs.FS
	Dir string
	// Create allows a new store. Without it, a missing store is an error, never an empty one.
	Create bool
	// Memory bounds the table, in bytes.
	Memory int64
	// BlockCache bounds Pebble's cache of its files, in bytes. Its memtables follow Memory.
	BlockCache int64
	// Favored is a range that is loaded first, and that the other keys cannot crowd out of the table.
	Favored engine.Range
	// Essential are the small keys that IDs rest on. They alone may use all of the disk's reserve.
	Essential []engine.Range
	Clock     *clock.Clock
	// Timeout bounds the wait for a commit.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Engine implements [engine.Engine].
type Engine struct {
	clock    *clock.Clock
	timeout  time.Duration
	log      *slog.Logger
	store    *store
	watchers watchers

	essential []engine.Range
	backlog   atomic.Pointer[error] // why compactions are too far behind

	// updates is held shared by a short update, and alone by an exclusive one, which takes mu only for each read.
	updates sync.RWMutex

	mu           sync.Mutex
	table        *table
	pages        pages
	snapshot     *snapshot // of the last durable revision
	revision     int64     // the latest, durable or not
	open         *batch
	syncing      *batch // empty unless it is being written
	closed       bool
	hasExclusive bool // one is running
	shortTx      shortTx

	// Nobody need wait for a revision up to either of these. They change under mu.
	durable, abandoned atomic.Int64

	coldReads   chan struct{} // bounds the threads that wait for the disk
	loadingPage sync.Mutex
	wakeSyncer  syncx.Signal
	closing     <-chan struct{}
	stop        context.CancelFunc
	workers     sync.WaitGroup
	close       func() error
}

// Open refuses a store that is damaged, or that has lost commits. It does not wait for the table to fill.
func Open(options Options) (*Engine, error) {
	s, revision, err := openStore(options)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		clock:      cmp.Or(options.Clock, clock.New(clock.Machine{})),
		timeout:    options.Timeout,
		log:        options.Logger,
		store:      s,
		watchers:   watchers{ofKeys: map[string]map[*watcher]bool{}},
		essential:  options.Essential,
		table:      newTable(options.Memory, options.Favored),
		snapshot:   s.snapshot(revision),
		revision:   revision,
		open:       newBatch(),
		syncing:    newBatch(),
		coldReads:  make(chan struct{}, mostColdReads),
		wakeSyncer: syncx.NewSignal(),
	}
	e.durable.Store(revision)
	e.close = sync.OnceValue(e.shutDown)
	var ctx context.Context
	ctx, e.stop = context.WithCancel(context.Background())
	e.closing = ctx.Done()
	loaded := e.snapshot.retain()
	e.workers.Go(func() { e.fillTable(ctx, loaded, options.Favored) })
	e.workers.Go(func() { e.syncBatches(ctx) })
	e.workers.Go(func() { e.watchForStall(ctx) })
	e.workers.Go(func() { e.watchRoom(ctx) })
	return e, nil
}

// Limits implements [engine.Engine].
func (*Engine) Limits() engine.Limits { return limits }

// Warm implements [engine.Engine].
func (e *Engine) Warm(keys [][]byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.table.warm(keys)
}

// Close makes the last batch durable. It gives up on a disk that is still failing, which loses nothing acknowledged.
func (e *Engine) Close() error { return e.close() }

func (e *Engine) shutDown() error {
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.stop()
	closed := make(chan error, 1)
	go func() {
		e.workers.Wait()
		for range cap(e.coldReads) { // Pebble must not be closed under them.
			e.coldReads <- struct{}{}
		}
		closed <- errors.Join(e.snapshot.release(), e.store.close())
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(e.timeout):
		e.mu.Lock()
		defer e.mu.Unlock()
		e.abandon()
		return fmt.Errorf("closing the store: %w", e.store.disk.trouble())
	}
}
