package etcd

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/engine"
)

// A scan reads at least smallestPage entries, so that a batch's updates share them.
// It reads at most largestPage, because etcd cannot limit an answer by its size.
const smallestPage, largestPage = 64, 256

// A reader remembers etcd at one revision, across the runs of a batch or a View.
type reader struct {
	*remote
	ctx      context.Context
	revision int64 // 0 until the first read
	entries  map[string]engine.Entry
	missing  map[string]bool
	pages    []page
	// recent entries may be assumed in a batch's first run.
	recent     map[string]engine.Entry
	hasAssumed bool
	// ignoredTurns are the revisions of the turns that have been waited for long enough.
	ignoredTurns []int64
}

func (e *Engine) newReader(ctx context.Context) *reader {
	return &reader{remote: e.remote, ctx: ctx, entries: map[string]engine.Entry{}, missing: map[string]bool{}}
}

func (r *reader) lookUp(key string) (engine.Entry, error) {
	entry, isRead := r.entries[key]
	if recent, isRecent := r.recent[key]; !isRead && isRecent {
		r.entries[recent.Key], r.hasAssumed = recent, true
		return recent, nil
	}
	if !isRead {
		r.missing[strings.Clone(key)] = true
		return entry, engine.ErrNotInMemory
	}
	return entry, nil
}

// fetch reads the missing keys.
func (r *reader) fetch() error {
	got, err := r.get(r.ctx, slices.Collect(maps.Keys(r.missing)), r.revision)
	if err != nil {
		return err
	}
	for _, entry := range got.entries {
		r.entries[entry.Key] = entry
	}
	r.revision = got.revision
	clear(r.missing)
	return nil
}

// refetch reads the same keys at the latest revision.
func (r *reader) refetch() error {
	for key := range r.entries {
		r.missing[key] = true
	}
	r.revision, r.pages, r.hasAssumed = 0, nil, false
	return r.fetch()
}

// scanPages waits for etcd, except in a first prefetch, which may well be scanning the wrong ranges.
func (r *reader) scanPages(span engine.Range, limit int) (found []engine.Entry, err error) {
	if r.revision == 0 && len(r.missing) > 0 {
		return nil, engine.ErrNotInMemory
	}
	for span.From < span.To && len(found) < limit {
		p, err := r.pageAt(span, limit-len(found))
		if err != nil {
			return nil, err
		}
		for _, entry := range p.entries {
			if span.Has(entry.Key) && len(found) < limit {
				found = append(found, entry)
			}
		}
		span.From = p.To
	}
	return found, nil
}

func (r *reader) pageAt(span engine.Range, wanted int) (page, error) {
	const mostPages = 256
	for _, p := range slices.Backward(r.pages) {
		if p.Has(span.From) {
			return p, nil
		}
	}
	limit := min(max(wanted, smallestPage), largestPage)
	reach := r.strides.get(span)
	p, err := r.scan(r.ctx, reach.within(span), limit, r.revision)
	if err != nil {
		return page{}, err
	}
	r.revision = p.revision
	if p.To == span.To { // The listing is over.
		r.strides.set(span, 0)
	} else {
		r.strides.set(span, reach.next(span, p, limit))
	}
	if len(r.pages) < mostPages && wanted < largestPage { // A long walk never comes back.
		r.pages = append(r.pages, p)
	}
	return p, nil
}

// A source is what one run of a function reads. It implements [engine.Source].
type source struct {
	e      *Engine
	reader *reader
	// earlier has the writes of the batch so far. It is nil in a View.
	earlier    *engine.Writes
	sawEarlier bool
	reads      readSet
	scanned    []engine.Entry // outside the collections
}

func (e *Engine) newSource(r *reader, earlier *engine.Writes) *source {
	return &source{e: e, reader: r, earlier: earlier, reads: readSet{}}
}

func (s *source) Get(key string) (engine.Entry, error) {
	if s.earlier == nil {
		return s.reader.lookUp(key)
	}
	c := s.e.collectionOf(key)
	if err := s.relyOnHead(c); err != nil {
		_, _ = s.reader.lookUp(key)
		return engine.Entry{}, err
	}
	if w, isWritten := s.earlier.Find(key); isWritten {
		s.sawEarlier = true
		return w.Entry, nil
	}
	entry, err := s.reader.lookUp(key)
	if _, isNoted := s.reads[key]; c == nil && !isNoted {
		s.reads[strings.Clone(key)] = read{revision: entry.Revision}
	}
	return entry, err
}

func (s *source) relyOnHead(c *collection) error {
	if c == nil {
		return nil
	}
	_, _ = s.reader.lookUp(c.turn) // It comes along with the head.
	head, err := s.reader.lookUp(c.head)
	s.reads[c.head] = read{head.Revision, engine.InEveryCommit}
	return err
}

func (s *source) Scan(span engine.Range, limit int) ([]engine.Entry, error) {
	if s.earlier == nil {
		return s.reader.scanPages(span, limit)
	}
	c := s.e.collectionOf(span.From)
	if err := s.relyOnHead(c); err != nil {
		return nil, err
	}
	s.sawEarlier = s.sawEarlier || s.earlier.Len() > 0
	found, err := s.earlier.Over(span, limit, s.reader.scanPages)
	if c == nil {
		s.scanned = append(s.scanned, found...)
	}
	return found, err
}

func (s *source) AssumeAbsent(key string) (engine.Entry, error) {
	if s.earlier != nil {
		if w, isWritten := s.earlier.Find(key); isWritten {
			s.sawEarlier = true
			return w.Entry, nil
		}
	}
	entry := s.reader.entries[key]
	if _, isNoted := s.reads[key]; !isNoted {
		s.reads[key] = read{entry.Revision, engine.OnlyIfWritten}
	}
	return entry, nil
}

func (s *source) Rely(key string, reliance engine.Reliance) {
	if r, isRead := s.reads[key]; isRead {
		s.reads[strings.Clone(key)] = read{r.revision, reliance}
	}
}

func (*source) IsStable(string) bool { return false }

func (s *source) Compares() int { return len(s.reads) }

func (s *source) CheckSize(effects *engine.Effects) error {
	if effects.Writes.Len() == 0 || s.earlier == nil {
		return nil
	}
	if err := s.e.space.check(&effects.Writes); err != nil {
		return err
	}
	if err := s.guardWrites(&effects.Writes); err != nil {
		return err
	}
	var alone changeSet
	alone.add(s.reads, effects)
	return s.e.checkSize(&alone)
}

// guardWrites adds the reads that writes need even if the function did not get their keys:
// the entries that it only scanned, and the heads of the collections that it changes.
func (s *source) guardWrites(writes *engine.Writes) (err error) {
	for _, entry := range s.scanned {
		_, isWritten := writes.Find(entry.Key)
		if _, isNoted := s.reads[entry.Key]; isWritten && !isNoted && entry.Revision != engine.Uncommitted {
			s.reads[entry.Key] = read{revision: entry.Revision}
		}
	}
	for w := range writes.All {
		err = cmp.Or(s.relyOnHead(s.e.collectionOf(w.Key)), err)
	}
	return err
}
