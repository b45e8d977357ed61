package ledger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/store"
)

const (
	// rereadPeriod bounds what a hint that etcd has lost can cost.
	rereadPeriod = 10 * time.Second
	rereadPause  = 200 * time.Millisecond
	// allKeys is the store's hint that any may have changed.
	allKeys = ""
)

// A Mirror reports the records under a prefix as they change.
type Mirror struct {
	ledger *Ledger
	span   store.Range
	update func(store.Entry, clock.Time)
	known  map[string]bool

	mu    sync.Mutex
	stale map[string]bool
	wake  syncx.Signal

	stop    context.CancelFunc
	stopped chan struct{}
}

// Mirror calls update, from one goroutine, with each record and the ledger's
// Shift: at first, and then soon after it has changed or gone. It may repeat itself.
func (l *Ledger) Mirror(prefix string, update func(entry store.Entry, shift clock.Time)) *Mirror {
	m := &Mirror{
		ledger: l, span: store.Prefix(prefix), update: update, known: map[string]bool{},
		stale: map[string]bool{}, wake: syncx.NewSignal(), stopped: make(chan struct{}),
	}
	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	go m.follow(ctx)
	return m
}

// Close returns once no update is running.
func (m *Mirror) Close() {
	m.stop()
	<-m.stopped
}

// Refresh asks for an update of a key.
func (m *Mirror) Refresh(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stale[key] = true
	m.wake.Send()
}

func (m *Mirror) follow(ctx context.Context) {
	defer close(m.stopped)
	defer m.ledger.Store.Watch(m.span, m.Refresh)()
	var reread <-chan time.Time
	if m.ledger.Shared {
		reread = time.Tick(rereadPeriod)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-reread:
			m.Refresh(allKeys)
		case <-m.wake:
			if m.ledger.View(ctx, m.readStale) != nil { // Commands report what is wrong with the store.
				syncx.Sleep(ctx, rereadPause)
				m.Refresh(allKeys)
			}
		}
	}
}

func (m *Mirror) readStale(tx *Tx) error {
	m.mu.Lock()
	keys := slices.Collect(maps.Keys(m.stale))
	clear(m.stale)
	m.mu.Unlock()
	if slices.Contains(keys, allKeys) {
		return m.readAll(tx)
	}
	tx.Fetch(keys...)
	for _, key := range keys {
		m.report(tx, tx.Get(key))
	}
	return nil
}

func (m *Mirror) readAll(tx *Tx) error {
	unseen := maps.Clone(m.known)
	for entry, err := range store.All(tx.ctx, m.ledger.Store, m.span) {
		if err != nil {
			return err
		}
		delete(unseen, entry.Key)
		m.report(tx, entry)
	}
	for key := range unseen {
		m.report(tx, store.Entry{Key: key})
	}
	return nil
}

func (m *Mirror) report(tx *Tx, entry store.Entry) {
	shift := tx.Shift()
	if tx.Failed() {
		return
	}
	if m.known[entry.Key] = true; !entry.Exists() {
		delete(m.known, entry.Key)
	}
	m.update(entry, shift)
}
