package local

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// Updates wait for room once the open batch has this many bytes. That bounds memory, and how long one sync takes.
	largestBatch = 2 << 20
	// The memory of a batch with more keys than this is not kept for the next.
	largestKeptBatch = 8192
)

// A batch is the updates that share a sync.
type batch struct {
	entries   []engine.Entry // the last of each key
	places    map[string]int
	bytes     int
	revision  int64
	syncFirst engine.Syncers
	hooks     engine.Hooks
	waiters   []func()
	began     time.Time // when the syncer took it
}

func newBatch() *batch { return &batch{places: map[string]int{}} }

func (b *batch) isEmpty() bool { return len(b.entries) == 0 }

func (b *batch) find(key string) (entry engine.Entry, found bool) {
	place, found := b.places[key]
	if found {
		entry = b.entries[place]
	}
	return entry, found
}

func (b *batch) touches(span engine.Range) bool {
	return slices.ContainsFunc(b.entries, func(entry engine.Entry) bool { return span.Has(entry.Key) })
}

func (b *batch) add(entry engine.Entry) {
	b.bytes, b.revision = b.bytes+len(entry.Key)+len(entry.Value), entry.Revision
	if place, found := b.places[entry.Key]; found {
		b.entries[place] = entry
		return
	}
	b.places[entry.Key], b.entries = len(b.entries), append(b.entries, entry)
}

func (b *batch) reset() {
	if len(b.entries) > largestKeptBatch {
		*b = *newBatch()
		return
	}
	for i := range b.entries { // To clear the map would cost as much as the largest batch ever did.
		delete(b.places, b.entries[i].Key)
	}
	clear(b.entries)
	clear(b.hooks)
	*b = batch{entries: b.entries[:0], places: b.places, hooks: b.hooks[:0]}
}

// batchOf is the batch that will make a revision durable. It needs mu.
func (e *Engine) batchOf(revision int64) *batch {
	if revision <= e.syncing.revision {
		return e.syncing
	}
	return e.open
}

// commit adds an update to the log, and returns the revision that its outcome must wait for, or 0. It needs mu.
func (e *Engine) commit(effects *engine.Effects, sawUnsynced bool) (revision int64, err error) {
	writes := effects.Writes.Len() > 0
	if writes {
		if err := e.admit(&effects.Writes); err != nil {
			effects.Hooks.End(engine.Aborted)
			return 0, err
		}
	}
	switch {
	case e.closed || e.isStalled() && (writes || sawUnsynced):
		effects.Hooks.End(engine.Aborted)
		return 0, e.refusal()
	case writes:
		e.revision++
		e.store.disk.space.Spend(int64(effects.Writes.Bytes()))
		for w := range effects.Writes.All {
			w.Revision = e.revision
			e.open.add(w.Entry)
			e.pages.apply(w.Entry)
		}
		e.open.syncFirst.Add(effects.SyncFirst...)
	case e.isStalled() || e.revision == e.durable.Load():
		effects.Hooks.End(engine.Committed)
		return 0, nil
	}
	b := e.batchOf(e.revision)
	b.hooks = append(b.hooks, effects.Hooks...)
	return e.revision, nil
}

func (e *Engine) refusal() error {
	if e.closed {
		return errClosed
	}
	return unavailable(e.store.disk.trouble())
}

// syncBatches starts a batch only when it is asked to, so that a whole round of an event loop shares one.
func (e *Engine) syncBatches(ctx context.Context) {
	for isOpen := true; isOpen; {
		select {
		case <-e.wakeSyncer:
		case <-ctx.Done():
			isOpen = false
		}
		for b := e.takeBatch(); b != nil; b = e.takeBatch() {
			for b.syncFirst.Persist() != nil { // That log has said why, and refuses new changes meanwhile.
				time.Sleep(retryPause)
			}
			e.store.write(b.entries, b.revision)
			e.publish(b)
		}
	}
}

func (e *Engine) takeBatch() *batch {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.open.isEmpty() {
		return nil
	}
	e.open, e.syncing = e.syncing, e.open
	e.syncing.began = time.Now()
	return e.syncing
}

// publish lets reads see a batch that has become durable, and answers those who wait for it.
func (e *Engine) publish(b *batch) {
	next := e.store.snapshot(b.revision)
	e.mu.Lock()
	last := e.snapshot
	e.snapshot = next
	for i := range b.entries {
		e.table.put(&b.entries[i], b.revision)
	}
	b.hooks.End(engine.Committed)
	e.watchers.tell(b.entries)
	e.durable.Store(b.revision)
	waiters := b.waiters
	b.reset()
	e.mu.Unlock()
	for _, wake := range waiters {
		wake()
	}
	_ = last.release() // Each read has had its own error.
}

func (e *Engine) watchForStall(ctx context.Context) {
	for syncx.Sleep(ctx, e.timeout/10) {
		e.mu.Lock()
		if !e.syncing.isEmpty() && time.Since(e.syncing.began) >= e.timeout {
			e.abandon()
		}
		e.mu.Unlock()
	}
}

// isStalled holds from when a batch has taken too long, until all that was abandoned is durable.
func (e *Engine) isStalled() bool { return e.abandoned.Load() > e.durable.Load() }

// abandon ends the waits for all that is unsynced, which the disk may still take later. It needs mu.
func (e *Engine) abandon() {
	e.abandoned.Store(e.revision)
	for _, b := range []*batch{e.syncing, e.open} {
		for _, wake := range b.waiters {
			go wake()
		}
		b.waiters = nil
	}
}

// commitLog is the Engine as a [command.Log], whose positions are revisions.
type commitLog struct{ *Engine }

func (l commitLog) IsQuick(revision uint64) bool {
	return int64(revision) <= max(l.durable.Load(), l.abandoned.Load())
}

func (l commitLog) Flush(revision uint64) error {
	return l.await(context.Background(), int64(revision))
}

// Notify implements [command.Notifier].
func (l commitLog) Notify(revision uint64, done func()) {
	l.mu.Lock()
	isOver := l.IsQuick(revision)
	if !isOver {
		b := l.batchOf(int64(revision))
		b.waiters = append(b.waiters, done)
	}
	l.mu.Unlock()
	if isOver {
		done()
	} else {
		l.wakeSyncer.Send()
	}
}

// await waits until a revision is durable. It fails if the disk stalls or the context ends first.
func (e *Engine) await(ctx context.Context, revision int64) error {
	if log := (commitLog{e}); !log.IsQuick(uint64(revision)) {
		over := make(chan struct{})
		log.Notify(uint64(revision), func() { close(over) })
		select {
		case <-over:
		case <-ctx.Done():
		}
	}
	if revision <= e.durable.Load() {
		return nil
	}
	return fmt.Errorf("%w: %w", engine.ErrUncertain, e.store.disk.trouble())
}
