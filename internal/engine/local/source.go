package local

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nextid-project/nextid/internal/engine"
)

// soleWriter is the part of [engine.Source] that is about other servers, of which there are none.
type soleWriter struct{}

func (soleWriter) Rely(string, engine.Reliance) {}
func (soleWriter) Compares() int                { return 0 }

func (soleWriter) CheckSize(effects *engine.Effects) error {
	if w := &effects.Writes; w.Len() > limits.Operations || w.Bytes() > limits.Bytes {
		return fmt.Errorf("%w: it has %d operations and %d bytes, and the limits are %d and %d",
			engine.ErrTooLarge, w.Len(), w.Bytes(), limits.Operations, limits.Bytes)
	}
	return nil
}

// misses are the reads that memory could not answer.
type misses struct {
	keys   []string
	ranges []engine.Range
}

// A memorySource reads the table, and in an update also the unsynced writes. It needs mu.
type memorySource struct {
	soleWriter
	e            *Engine
	seesUnsynced bool
	mayBlock     bool

	sawUnsynced bool
	misses      misses
}

func (s *memorySource) Get(key string) (engine.Entry, error) {
	entry, isKnown := s.find(key)
	if !isKnown {
		s.misses.keys = append(s.misses.keys, strings.Clone(key))
		return entry, engine.ErrNotInMemory
	}
	return entry, nil
}

func (s *memorySource) find(key string) (entry engine.Entry, isKnown bool) {
	if s.seesUnsynced {
		entry, isKnown = s.e.open.find(key)
		if !isKnown {
			entry, isKnown = s.e.syncing.find(key)
		}
		if isKnown {
			s.sawUnsynced = true
			return entry, true
		}
	}
	return s.e.table.get(key)
}

func (s *memorySource) IsStable(key string) bool {
	open, _ := s.e.open.find(key)
	syncing, _ := s.e.syncing.find(key)
	return !open.Exists() && !syncing.Exists() && !s.e.hasExclusive
}

// AssumeAbsent looks a cold key up under the mutex. A random key is nearly always
// absent, which Pebble's Bloom filters tell from memory.
func (s *memorySource) AssumeAbsent(key string) (engine.Entry, error) {
	entry, isKnown := s.find(key)
	if isKnown {
		return entry, nil
	}
	if !s.mayBlock {
		return entry, engine.ErrNotInMemory
	}
	return snapshotSource{snapshot: s.e.snapshot}.Get(key)
}

func (s *memorySource) Scan(span engine.Range, limit int) ([]engine.Entry, error) {
	var found []engine.Entry
	if s.seesUnsynced {
		found, span = s.scanPages(span, limit)
	}
	if len(found) < limit && span.From < span.To {
		s.misses.ranges = append(s.misses.ranges, span)
		return nil, engine.ErrNotInMemory
	}
	return found, nil
}

// scanPages also returns the rest of the range, from where the pages end.
func (s *memorySource) scanPages(span engine.Range, limit int) ([]engine.Entry, engine.Range) {
	if s.e.isStalled() { // Otherwise an update waits for all the unsynced writes anyway.
		s.sawUnsynced = s.sawUnsynced || s.e.open.touches(span) || s.e.syncing.touches(span)
	}
	return s.e.pages.scan(span, limit)
}

// A fetchingSource is the source of an exclusive update, which does not hold mu, and waits for what memory lacks.
type fetchingSource struct {
	memorySource
	refusal error // why nothing can be committed
}

func (s *fetchingSource) Get(key string) (entry engine.Entry, err error) {
	s.e.mu.Lock()
	entry, isKnown := s.find(key)
	s.e.mu.Unlock()
	if isKnown {
		return entry, nil
	}
	entries, err := s.e.fetchKeys(strings.Clone(key))
	if err != nil {
		return entry, err
	}
	return entries[0], nil
}

func (*fetchingSource) IsStable(string) bool { return false }

func (s *fetchingSource) AssumeAbsent(key string) (engine.Entry, error) { return s.Get(key) }

func (s *fetchingSource) Scan(span engine.Range, limit int) (found []engine.Entry, err error) {
	for err == nil {
		s.e.mu.Lock()
		some, rest := s.scanPages(span, limit-len(found))
		s.e.mu.Unlock()
		found, span = append(found, some...), rest
		if len(found) == limit || span.From >= span.To {
			break
		}
		err = s.e.fetchPage(span)
	}
	return found, err
}

// CheckSize also tells a function that is about to do what cannot be undone that its commit would be refused.
func (s *fetchingSource) CheckSize(effects *engine.Effects) error {
	if effects.Writes.Len() == 0 {
		return nil
	}
	return cmp.Or(s.refusal, s.soleWriter.CheckSize(effects), s.e.admit(&effects.Writes))
}

// A snapshotSource reads the disk.
type snapshotSource struct {
	soleWriter
	snapshot *snapshot
}

func (s snapshotSource) Get(key string) (engine.Entry, error) {
	entries, err := s.snapshot.get(key)
	if err != nil {
		return engine.Entry{}, err
	}
	return entries[0], nil
}

func (snapshotSource) IsStable(string) bool { return false }

func (s snapshotSource) AssumeAbsent(key string) (engine.Entry, error) { return s.Get(key) }

func (s snapshotSource) Scan(span engine.Range, limit int) (found []engine.Entry, err error) {
	err = s.snapshot.scan(span, func(entry engine.Entry) bool {
		found = append(found, entry)
		return len(found) < limit
	})
	return found, err
}
