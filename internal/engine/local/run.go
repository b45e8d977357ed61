package local

import (
	"cmp"
	"context"
	"errors"

	"github.com/nextid-project/nextid/internal/engine"
)

// mostPrefetches is how often a function is run for its misses, before it is run where it may read the disk itself.
const mostPrefetches = 6

// A shortTx is reused by all that run under the mutex, so that they allocate nothing.
type shortTx struct {
	tx     engine.Tx
	source memorySource
}

// An attempt is one run of a function.
type attempt struct {
	engine.Result
	misses   misses
	isLogged bool  // it has writes or hooks that will take effect if the disk recovers
	revision int64 // that the outcome must wait for, or 0
}

// View implements [engine.Engine].
func (e *Engine) View(ctx context.Context, fn engine.Func) error {
	a := e.run(ctx, engine.ReadOnly, fn)
	if errors.Is(a.Err, engine.ErrUncertain) && !a.isLogged && ctx.Err() == nil {
		a = e.run(ctx, engine.ReadOnly, fn) // It waited only for its turn. Now that the disk has stalled, it need not.
	}
	return a.Err
}

// Update implements [engine.Engine].
func (e *Engine) Update(ctx context.Context, fn engine.Func) error {
	return e.run(ctx, engine.ReadWrite, fn).Err
}

// Urgent is the Engine for keys that no other update reads or writes, such as the IDs' ceiling. Its updates
// do not wait for exclusive ones, or for room in the batch. They may only write.
func (e *Engine) Urgent() engine.Engine { return urgent{e} }

type urgent struct{ *Engine }

func (e urgent) Update(ctx context.Context, fn engine.Func) error {
	e.mu.Lock()
	a := e.runInMemory(engine.ReadWrite, fn, false)
	e.mu.Unlock()
	if !a.IsFinal(engine.ReadWrite) {
		return engine.ErrWouldBlock
	}
	return cmp.Or(e.await(ctx, a.revision), a.Err)
}

// Try implements [engine.Engine].
func (e *Engine) Try(mode engine.Mode, fn engine.Func) (engine.Commit, error) {
	if mode != engine.ReadOnly {
		if mode == engine.Exclusive || !e.updates.TryRLock() {
			return engine.Commit{}, engine.ErrWouldBlock
		}
		defer e.updates.RUnlock()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if mode != engine.ReadOnly && !e.hasRoom() {
		return engine.Commit{}, engine.ErrWouldBlock
	}
	switch a := e.runInMemory(mode, fn, false); {
	case !a.IsFinal(mode):
		return engine.Commit{}, engine.ErrWouldBlock
	case a.revision == 0:
		return engine.Commit{}, a.Err
	default:
		return engine.Commit{Log: commitLog{e}, Position: uint64(a.revision)}, a.Err
	}
}

// Peek implements [engine.Engine].
func (e *Engine) Peek(key string) (entry engine.Entry, isKnown bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	entry, isKnown = e.table.get(key)
	return entry, isKnown && !e.closed
}

// hasRoom reports whether the open batch may take another update. It needs mu.
// While the disk is stalled there is nothing to wait for, since writes are refused.
func (e *Engine) hasRoom() bool { return e.open.bytes < largestBatch || e.isStalled() }

// run repeats a function until a run is final, fetching what it has missed and raising its mode as it asks.
func (e *Engine) run(ctx context.Context, mode engine.Mode, fn engine.Func) attempt {
	var a attempt
	for prefetches := 0; ; {
		switch readsDisk := prefetches == mostPrefetches; {
		case mode == engine.Exclusive, mode == engine.ReadWrite && readsDisk:
			mode, a = engine.Exclusive, e.runExclusive(ctx, fn)
		case readsDisk:
			a = e.runOnSnapshot(fn)
		default:
			a = e.runShort(ctx, mode, fn)
		}
		switch {
		case a.IsFinal(mode):
			if err := e.await(ctx, a.revision); err != nil {
				a.Err = err
			}
			return a
		case !a.Missed:
			mode, prefetches = a.Needs, 0
		case mode == engine.ReadOnly && len(a.misses.ranges) > 0: // The pages hold unsynced writes too.
			prefetches = mostPrefetches
		default:
			if err := e.fetch(a.misses); err != nil {
				return failed(err)
			}
			prefetches++
		}
	}
}

func failed(err error) attempt { return attempt{Result: engine.Result{Err: err}} }

func (e *Engine) runShort(ctx context.Context, mode engine.Mode, fn engine.Func) attempt {
	if mode != engine.ReadOnly {
		e.updates.RLock()
		defer e.updates.RUnlock()
		if ctx.Err() != nil { // Nobody would release the lock of a client that has gone.
			return failed(unavailable(ctx.Err()))
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for mode != engine.ReadOnly && !e.hasRoom() {
		if err := e.awaitUnsynced(ctx); err != nil {
			return failed(err)
		}
	}
	return e.runInMemory(mode, fn, true)
}

// awaitUnsynced waits until all updates so far are durable, or the disk stalls.
// It needs mu, and lets go of it meanwhile.
func (e *Engine) awaitUnsynced(ctx context.Context) error {
	revision := e.revision
	e.mu.Unlock()
	defer e.mu.Lock()
	_ = e.await(ctx, revision) // Those updates have their own callers.
	return unavailable(ctx.Err())
}

// runInMemory runs a function once, and commits it if that run is final. It needs mu.
func (e *Engine) runInMemory(mode engine.Mode, fn engine.Func, mayBlock bool) (a attempt) {
	if e.closed {
		return failed(errClosed)
	}
	source := &e.shortTx.source
	*source = memorySource{e: e, seesUnsynced: mode != engine.ReadOnly, mayBlock: mayBlock}
	result, effects := e.shortTx.tx.Run(source, limits, mode, e.clock.Now(), fn)
	a.Result, a.misses = result, source.misses
	switch {
	case !a.IsFinal(mode):
		effects.Hooks.End(engine.Aborted)
	case mode == engine.ReadOnly:
		effects.Hooks.End(engine.Committed)
	default:
		e.finish(&a, effects, source.sawUnsynced)
	}
	return a
}

// finish commits a final run, and notes in the attempt what its caller must wait for. It needs mu.
func (e *Engine) finish(a *attempt, effects *engine.Effects, sawUnsynced bool) {
	var err error
	if a.revision, err = e.commit(effects, sawUnsynced); err != nil {
		a.Err = err
	}
	a.isLogged = effects.Writes.Len() > 0 || len(effects.Hooks) > 0
}

func (e *Engine) runExclusive(ctx context.Context, fn engine.Func) (a attempt) {
	e.updates.Lock()
	defer e.updates.Unlock()
	e.mu.Lock()
	err := e.awaitUnsynced(ctx)
	if e.closed {
		err = errClosed
	}
	e.hasExclusive = err == nil
	e.mu.Unlock()
	if err != nil {
		return failed(err)
	}
	source := &fetchingSource{memorySource: memorySource{e: e, seesUnsynced: true}}
	if e.isStalled() {
		source.refusal = unavailable(e.store.disk.trouble())
	}
	result, effects := new(engine.Tx).Run(source, limits, engine.Exclusive, e.clock.Now(), fn)
	e.mu.Lock()
	defer e.mu.Unlock()
	a.Result, e.hasExclusive = result, false
	e.finish(&a, effects, source.sawUnsynced)
	return a
}

// runOnSnapshot is for a View that scans, or that reads more than the table keeps. It holds up nobody.
func (e *Engine) runOnSnapshot(fn engine.Func) (a attempt) {
	err := e.readCold(func(s *snapshot) error {
		result, effects := new(engine.Tx).Run(snapshotSource{snapshot: s}, limits, engine.ReadOnly, e.clock.Now(), fn)
		// Hooks tie a function to state in memory, which has moved on since the snapshot.
		a.Result = result
		if len(effects.Hooks) > 0 {
			effects.Hooks.End(engine.Aborted)
			a.Needs = engine.Exclusive
		}
		return nil
	})
	if err != nil {
		return failed(err)
	}
	return a
}

// Snapshot implements [engine.Engine].
func (e *Engine) Snapshot(_ context.Context, span engine.Range) (taken engine.Snapshot, err error) {
	err = e.readCold(func(s *snapshot) error {
		iter, err := s.iterator(span)
		if err == nil {
			taken = iter
		}
		return err
	})
	return taken, err
}
