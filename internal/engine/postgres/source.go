package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/table"
)

// stored is the Revision of every entry that has been read. Nothing compares it.
const stored = 1

// A source is what a batch has read and written. It implements [engine.Source].
type source struct {
	engine  *Engine
	mode    engine.Mode
	entries map[string]engine.Entry
	missing map[string]bool
	pages   []*page
	writes  engine.Writes
}

// A page is the first entries of a range.
type page struct {
	span    engine.Range
	entries []engine.Entry
	rest    engine.Range // what has not been read
	// wanted adds up the scans that have missed, since each may take its entries away from the next.
	wanted int
}

func newSource(e *Engine, mode engine.Mode) *source {
	return &source{engine: e, mode: mode, entries: map[string]engine.Entry{}, missing: map[string]bool{}}
}

func (s *source) tableOf(key string) (*table.Table, error) {
	i := s.engine.tableOf(key)
	if i < 0 {
		return nil, fmt.Errorf("PostgreSQL has no table for the record %.80q", key)
	}
	return &s.engine.tables[i], nil
}

func (s *source) known(key string) (entry engine.Entry, isKnown bool) {
	if w, isWritten := s.writes.Find(key); isWritten {
		return w.Entry, true
	}
	entry, isKnown = s.entries[key]
	entry.Key = key
	return entry, isKnown
}

func (s *source) Get(key string) (engine.Entry, error) {
	entry, isKnown := s.known(key)
	if isKnown {
		return entry, nil
	}
	t, err := s.tableOf(key)
	if err != nil || t.Get == nil {
		return entry, err
	}
	s.missing[strings.Clone(key)] = true
	return entry, engine.ErrNotInMemory
}

// AssumeAbsent leaves it to the insert to find the key.
func (s *source) AssumeAbsent(key string) (engine.Entry, error) {
	entry, _ := s.known(key)
	return entry, nil
}

func (s *source) Scan(span engine.Range, limit int) ([]engine.Entry, error) {
	return s.writes.Over(span, limit, s.scanStored)
}

func (s *source) scanStored(span engine.Range, limit int) ([]engine.Entry, error) {
	t, err := s.tableOf(span.From)
	if err != nil || t.Scan == nil {
		return nil, err
	}
	p := s.pageOf(span)
	// Without this, each claim of a job would walk over all the earlier ones.
	for len(p.entries) > 0 && s.isDeleted(p.entries[0].Key) {
		p.entries = p.entries[1:]
	}
	first, _ := slices.BinarySearchFunc(p.entries, span.From, func(entry engine.Entry, key string) int {
		return cmp.Compare(entry.Key, key)
	})
	found := p.entries[first:]
	if len(found) < limit && p.rest.From < p.rest.To {
		p.wanted += limit - len(found)
		return nil, engine.ErrNotInMemory
	}
	return slices.Clone(found[:min(len(found), limit)]), nil
}

func (s *source) isDeleted(key string) bool {
	w, _ := s.writes.Find(key)
	return w.Deleted
}

// pageOf takes the page that starts nearest, since a view's cannot grow beyond its Table's LargestScan.
func (s *source) pageOf(span engine.Range) (nearest *page) {
	for _, p := range s.pages {
		fits := p.span.To == span.To && p.span.From <= span.From && span.From <= p.rest.From
		if fits && (nearest == nil || p.span.From > nearest.span.From) {
			nearest = p
		}
	}
	if nearest == nil {
		nearest = &page{span: span, rest: span}
		s.pages = append(s.pages, nearest)
	}
	return nearest
}

func (*source) IsStable(string) bool         { return false }
func (*source) Rely(string, engine.Reliance) {}
func (*source) Compares() int                { return 0 }

func (*source) CheckSize(effects *engine.Effects) error {
	if effects.Writes.Len() > limits.Operations || effects.Writes.Bytes() > limits.Bytes {
		return fmt.Errorf("%w: it may have %d records and %d MiB",
			engine.ErrTooLarge, limits.Operations, limits.Bytes>>20)
	}
	return nil
}

// planReads gives the queries for all that has been missed.
func (s *source) planReads(ctx context.Context) ([]*pgx.QueuedQuery, error) {
	if s.mode == engine.ReadOnly {
		s.forget()
	}
	names := make([][]string, len(s.engine.tables))
	for key := range s.missing {
		i := s.engine.tableOf(key)
		names[i], s.entries[key] = append(names[i], key[len(s.engine.tables[i].Prefix):]), engine.Entry{}
	}
	clear(s.missing)
	r := &reader{source: s, ctx: ctx}
	for i, t := range s.engine.tables {
		if len(names[i]) > 0 {
			slices.Sort(names[i])
			t.Get(r, names[i])
		}
		for _, p := range s.pages {
			if p.wanted > 0 && strings.HasPrefix(p.span.From, t.Prefix) {
				r.scan(t, p)
			}
		}
	}
	return r.queries, r.err
}

// forget marks all that a view has read as missed, so that the next trip reads everything in one snapshot.
func (s *source) forget() {
	for key := range s.entries {
		s.missing[key] = true
	}
	for _, p := range s.pages {
		*p = page{span: p.span, rest: p.span, wanted: len(p.entries) + max(1, p.wanted)}
	}
}

// A reader implements [table.Reader].
type reader struct {
	*source
	ctx     context.Context
	queries []*pgx.QueuedQuery
	err     error
}

func (r *reader) Query(query table.Statement, targets []any, visit func()) {
	queued := &pgx.QueuedQuery{SQL: query.SQL, Arguments: query.Args}
	queued.Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, func() error {
			visit()
			return nil
		})
		return err
	})
	r.queries = append(r.queries, queued)
}

func (r *reader) Found(key string, value []byte) {
	r.entries[key] = engine.Entry{Key: key, Value: value, Revision: stored}
}

func (r *reader) Lock() string {
	if r.mode == engine.ReadOnly {
		return ""
	}
	return " FOR NO KEY UPDATE"
}

func (r *reader) scan(t table.Table, p *page) {
	span, limit := p.rest, min(p.wanted, cmp.Or(t.LargestScan, p.wanted))
	p.rest.From, p.wanted = p.rest.To, 0
	t.Scan(&scanner{r, p, limit}, span, limit)
}

// A scanner implements [table.Scanner].
type scanner struct {
	*reader
	page *page
	left int
}

func (s *scanner) Next(key string, value []byte) {
	s.page.entries = append(s.page.entries, engine.Entry{Key: key, Value: value, Revision: stored})
	s.left--
	if s.left <= 0 {
		s.page.rest = s.page.span.After(key)
	}
}

func (s *scanner) Do(work func(context.Context) error) {
	if s.err == nil {
		s.err = work(s.ctx)
	}
}

// planWrites gives the statements for all that has been written.
func (s *source) planWrites(slot int32) (*writer, error) {
	changes := make([][]table.Change, len(s.engine.tables))
	for w := range s.writes.All {
		t, err := s.tableOf(w.Key)
		if err != nil {
			return nil, err
		}
		if t.Write != nil {
			i := s.engine.tableOf(w.Key)
			change := table.Change{Name: w.Key[len(t.Prefix):], Old: s.entries[w.Key], New: w.Entry}
			changes[i] = append(changes[i], change)
		}
	}
	w := &writer{writes: &s.writes, slot: slot}
	for i, some := range changes {
		if len(some) == 0 {
			continue
		}
		// With one order of rows, two batches seldom deadlock.
		slices.SortFunc(some, func(a, b table.Change) int { return cmp.Compare(a.Name, b.Name) })
		if err := s.engine.tables[i].Write(w, some); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// A writer implements [table.Writer].
type writer struct {
	writes     *engine.Writes
	slot       int32
	statements []*pgx.QueuedQuery
	hints      []string
}

func (w *writer) Exec(statement table.Statement) {
	w.statements = append(w.statements, &pgx.QueuedQuery{SQL: statement.SQL, Arguments: statement.Args})
}

func (w *writer) Written(key string) []byte {
	write, _ := w.writes.Find(key)
	if write.Exists() && write.Value == nil {
		return []byte{}
	}
	return write.Value
}

func (w *writer) Hint(key string) { w.hints = append(w.hints, key) }
func (w *writer) Slot() int32     { return w.slot }
