// Package etcd is a cluster's engine. Any server may write, and etcd decides between them.
//
// Its invariants are these.
//
//   - All the reads of a batch, or of a View, are made at one revision of etcd.
//   - A batch is updates that run one after another, each seeing those before it. Its commit compares
//     the revision of every key that its writes rest on. If one has changed, the batch is run again.
//   - A batch may leave out its read and go by the last batch's entries, if its commit compares all that it has used.
//   - A compare cannot guard a range. So a collection has a head, which every commit that changes the
//     collection rewrites, and which is compared in place of all that was read or scanned in it.
//   - A server that loses a race for a head claims the next turn, so that a busy one cannot starve it.
//   - Near the end of etcd's quota only deletions are committed, so that the ceilings and the leases have room.
//   - A commit that gets no answer is never sent again, and may land at any later time.
package etcd

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/batching"
)

// The limits of one request to etcd.
const (
	maxOperations = 128
	maxBytes      = 1536<<10 - maxOperations*256 // less room for each operation's framing and key prefix
)

var limits = engine.Limits{Operations: maxOperations, Bytes: maxBytes}

// A Guard gives the conditions under which etcd is to be believed, or why it is not.
// They are checked with each read, on which any commit then rests.
type Guard func() ([]clientv3.Cmp, error)

// EngineOptions set up an Engine. All may be left out.
type EngineOptions struct {
	Guard Guard
	// Recheck brings the Guard up to date once its conditions have failed, as they also do after a harmless change.
	Recheck func(context.Context)
	Clock   *clock.Clock
	Space   *Space
	// Collections are names which, with a slash, start the keys of each.
	Collections []string
}

// Engine implements [engine.Engine].
type Engine struct {
	*remote
	clock       *clock.Clock
	space       *Space
	collections []*collection

	self     string // marks this writer's turns
	requests *batching.Queue
	stop     context.CancelFunc
	stopped  chan struct{}
	recent   recentWrites

	mu    sync.Mutex
	forks []*Engine
}

// A collection is the keys under a prefix.
type collection struct{ prefix, head, turn string }

// New returns an Engine whose Close leaves the client open.
func New(client *Client, options EngineOptions) *Engine {
	e := &Engine{remote: newRemote(client, options.Guard), clock: options.Clock, space: options.Space}
	e.recheck = options.Recheck
	if e.clock == nil {
		e.clock = clock.New(clock.Machine{})
	}
	for _, name := range options.Collections {
		e.collections = append(e.collections, &collection{name + "/", engine.HeadKey(name), engine.TurnKey(name)})
	}
	return e.start()
}

// Fork returns an Engine on the same keys with a writer of its own, so that
// the conflicts of one feature do not hold up another. It is closed along with this one.
func (e *Engine) Fork() *Engine {
	fork := (&Engine{remote: e.remote, clock: e.clock, space: e.space, collections: e.collections}).start()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.forks = append(e.forks, fork)
	return fork
}

func (e *Engine) start() *Engine {
	ctx, stop := context.WithCancel(context.Background())
	e.self, e.stop, e.stopped = rand.Text(), stop, make(chan struct{})
	e.requests = batching.NewQueue(ctx, errBehind, unavailable)
	go e.write()
	return e
}

// Close waits for the batch in progress, and refuses later updates.
func (e *Engine) Close() error {
	e.stop()
	<-e.stopped
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, fork := range e.forks {
		_ = fork.Close() // It cannot fail.
	}
	return nil
}

func (e *Engine) collectionOf(key string) *collection {
	for _, c := range e.collections {
		if strings.HasPrefix(key, c.prefix) {
			return c
		}
	}
	return nil
}

// View implements [engine.Engine].
func (e *Engine) View(ctx context.Context, fn engine.Func) error {
	r, tx := e.newReader(ctx), new(engine.Tx)
	for {
		result, effects := tx.Run(e.newSource(r, nil), limits, engine.ReadOnly, e.clock.Now(), fn)
		if result.IsFinal(engine.ReadOnly) {
			effects.Hooks.End(engine.Committed)
			return result.Err
		}
		effects.Hooks.End(engine.Aborted)
		if !result.Missed {
			return e.submit(ctx, result.Needs, fn)
		}
		if err := r.fetch(); err != nil {
			return err
		}
	}
}

// Update implements [engine.Engine].
func (e *Engine) Update(ctx context.Context, fn engine.Func) error {
	return e.submit(ctx, engine.ReadWrite, fn)
}

// Try implements [engine.Engine]. Another server may have changed anything, so nothing is known without asking.
func (*Engine) Try(engine.Mode, engine.Func) (engine.Commit, error) {
	return engine.Commit{}, engine.ErrWouldBlock
}

// Watch implements [engine.Engine].
func (e *Engine) Watch(span engine.Range, hint func(key string)) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go e.client.Watch(ctx, span, func(event *clientv3.Event) { hint(string(event.GetKv().GetKey())) })
	return stop
}

// Warm implements [engine.Engine].
func (*Engine) Warm([][]byte) {}

// Peek implements [engine.Engine].
func (*Engine) Peek(string) (engine.Entry, bool) { return engine.Entry{}, false }

// Limits implements [engine.Engine].
func (*Engine) Limits() engine.Limits { return limits }
