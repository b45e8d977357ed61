package local

import (
	"context"
	"slices"

	"github.com/nextid-project/nextid/internal/engine"
)

const (
	mostColdReads = 32
	// loadedAtOnce bounds how long others wait for the mutex while entries are put in the table.
	loadedAtOnce = 256
)

// readCold gives a function the last durable snapshot. It must not be called with mu.
func (e *Engine) readCold(read func(*snapshot) error) error {
	select {
	case e.coldReads <- struct{}{}:
		defer func() { <-e.coldReads }()
	case <-e.closing:
		return errClosed
	}
	e.mu.Lock()
	s := e.snapshot.retain()
	e.mu.Unlock()
	defer func() { _ = s.release() }() // The read has its own error.
	return read(s)
}

// fetch brings what a run has missed into memory, where it is likely to stay until the next run.
func (e *Engine) fetch(missed misses) error {
	for _, span := range missed.ranges {
		if err := e.fetchPage(span); err != nil {
			return err
		}
	}
	if len(missed.keys) == 0 {
		return nil
	}
	slices.Sort(missed.keys)
	_, err := e.fetchKeys(slices.Compact(missed.keys)...)
	return err
}

func (e *Engine) fetchKeys(keys ...string) (entries []engine.Entry, err error) {
	err = e.readCold(func(s *snapshot) (err error) {
		entries, err = s.get(keys...)
		e.cache(entries, s.revision)
		return err
	})
	return entries, err
}

// cache offers the table entries that were read at a revision, and reports whether it has room for more.
func (e *Engine) cache(entries []engine.Entry, readAt int64) (hasRoom bool) {
	for some := range slices.Chunk(entries, loadedAtOnce) {
		e.mu.Lock()
		for i := range some {
			e.table.offer(&some[i], readAt, e.snapshot.revision)
		}
		hasRoom = e.table.hasRoom()
		e.mu.Unlock()
	}
	return hasRoom
}

// fetchPage reads the start of a range, and brings it up to date with the writes that were made meanwhile.
func (e *Engine) fetchPage(span engine.Range) error {
	e.loadingPage.Lock()
	defer e.loadingPage.Unlock()
	e.mu.Lock()
	isNeeded := e.pages.startLoading(span.From, e.syncing.entries, e.open.entries)
	e.mu.Unlock()
	if !isNeeded {
		return nil
	}
	var p *page
	err := e.readCold(func(s *snapshot) (err error) {
		p, err = readPage(s, span)
		return err
	})
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pages.finishLoading(p)
	return err
}

// fillTable loads the store as it was at the start, for as long as there is room.
func (e *Engine) fillTable(ctx context.Context, s *snapshot, favored engine.Range) {
	defer func() { _ = s.release() }() // The reads have their own errors.
	if !e.load(ctx, s, favored) {
		return
	}
	e.markComplete(favoredPart)
	before := engine.Range{From: engine.Everything.From, To: favored.From}
	after := engine.Range{From: favored.To, To: engine.Everything.To}
	if e.load(ctx, s, before) && e.load(ctx, s, after) {
		e.markComplete(otherPart)
	}
}

func (e *Engine) load(ctx context.Context, s *snapshot, span engine.Range) (isWhole bool) {
	if span.From >= span.To {
		return true
	}
	entries, goesOn := make([]engine.Entry, 0, loadedAtOnce), true
	err := s.scan(span, func(entry engine.Entry) bool {
		entries = append(entries, entry)
		if len(entries) == cap(entries) || len(entry.Value) > largestBatch/loadedAtOnce {
			goesOn = e.cache(entries, s.revision) && ctx.Err() == nil
			entries = entries[:0]
		}
		return goesOn
	})
	if err != nil {
		e.log.Error("cannot load the store into memory; it is read from the disk instead", "error", err)
	}
	e.cache(entries, s.revision)
	return goesOn && err == nil
}

func (e *Engine) markComplete(part int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.table.markComplete(part)
}
