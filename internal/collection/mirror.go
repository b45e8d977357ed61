package collection

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	rereadPause = 200 * time.Millisecond
	readAtOnce  = 256
	// allKeys is the engine's hint that any may have changed.
	allKeys = ""
)

// A Mirror reports the records under a prefix as they change.
//
//   - It reports only what is durable, and from one goroutine.
//   - A key is marked stale by each hint, and the mark is cleared before the key is read.
//     So the last report of a key is of its last change.
//   - After a failed read, or a hint that may have been lost, it reads all the keys,
//     but for those whose Digest is as it was when it last did so.
type Mirror struct {
	collection *Collection
	span       engine.Range
	update     func(engine.Entry, clock.Time)
	known      map[string]bool
	digests    []Digest
	// digested has each Digest's value, by its Key, from just before its records were last read together.
	digested map[string]string

	mu    sync.Mutex
	stale map[string]bool
	wake  syncx.Signal

	stop    context.CancelFunc
	stopped chan struct{}
}

// A Digest is a Key whose value changes whenever a record under a Prefix does. If it is absent, it says nothing.
type Digest struct{ Prefix, Key string }

// Mirror calls update with each record and the collection's Shift: at first, and then soon after
// the record has changed or gone. It may repeat itself. The digests must be in the order of their prefixes.
func (c *Collection) Mirror(prefix string, update func(engine.Entry, clock.Time), digests ...Digest) *Mirror {
	m := &Mirror{
		collection: c, span: engine.Prefix(prefix), update: update, known: map[string]bool{},
		digests: digests, digested: map[string]string{},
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
	stopWatching := m.collection.Engine.Watch(m.span, m.Refresh)
	defer stopWatching()
	reread := time.Tick(m.collection.RereadPeriod) // never, if the period is 0
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-reread:
			m.Refresh(allKeys)
		case <-m.wake:
			if err := m.readStale(ctx); err != nil { // Commands report what is wrong with the engine.
				syncx.Sleep(ctx, rereadPause)
				m.Refresh(allKeys)
			}
			if pause := m.collection.MirrorPause; pause > 0 {
				syncx.Sleep(ctx, pause)
			}
		}
	}
}

func (m *Mirror) readStale(ctx context.Context) error {
	m.mu.Lock()
	keys := slices.Collect(maps.Keys(m.stale))
	clear(m.stale)
	m.mu.Unlock()
	for _, d := range m.digests { // A stale key is reported even if it has not changed.
		if slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, d.Prefix) }) {
			delete(m.digested, d.Key)
		}
	}
	if slices.Contains(keys, allKeys) {
		return m.readAll(ctx)
	}
	for some := range slices.Chunk(keys, readAtOnce) {
		entries, shift, err := m.read(ctx, some)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			m.report(entry, shift)
		}
	}
	return nil
}

func (m *Mirror) read(ctx context.Context, keys []string) (entries []engine.Entry, shift clock.Time, err error) {
	entries = make([]engine.Entry, len(keys))
	err = m.collection.View(ctx, func(tx *Tx) error {
		for i, key := range keys {
			entries[i] = tx.Get(key)
		}
		shift = tx.Shift()
		return nil
	})
	return entries, shift, err
}

func (m *Mirror) readAll(ctx context.Context) error {
	var keys []string
	for _, d := range m.digests {
		keys = append(keys, d.Key)
	}
	digests, shift, err := m.read(ctx, keys)
	if err != nil {
		return err
	}
	spans := m.changedSpans(digests)
	clear(m.digested)
	for _, span := range spans {
		if err := m.readSpan(ctx, span, shift); err != nil {
			return err
		}
	}
	for _, digest := range digests {
		m.digested[digest.Key] = string(digest.Value)
	}
	return nil
}

// changedSpans is the Mirror's span, less the prefixes whose digests have not changed.
func (m *Mirror) changedSpans(digests []engine.Entry) (spans []engine.Range) {
	rest := m.span
	for i, d := range m.digests {
		last, isDigested := m.digested[d.Key]
		if isDigested && digests[i].Exists() && string(digests[i].Value) == last {
			spans = append(spans, engine.Range{From: rest.From, To: d.Prefix})
			rest.From = engine.Prefix(d.Prefix).To
		}
	}
	return append(spans, rest)
}

func (m *Mirror) readSpan(ctx context.Context, span engine.Range, shift clock.Time) error {
	unseen := map[string]bool{}
	for key := range m.known {
		if span.Has(key) {
			unseen[key] = true
		}
	}
	err := engine.Visit(ctx, m.collection.Engine, span, func(entry engine.Entry) error {
		delete(unseen, entry.Key)
		m.report(entry, shift)
		return nil
	})
	if err != nil {
		return err
	}
	for key := range unseen {
		m.report(engine.Entry{Key: key}, shift)
	}
	return nil
}

func (m *Mirror) report(entry engine.Entry, shift clock.Time) {
	if entry.Exists() {
		m.known[entry.Key] = true
	} else {
		delete(m.known, entry.Key)
	}
	m.update(entry, shift)
}
