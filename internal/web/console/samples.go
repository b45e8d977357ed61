package console

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/nextid-project/nextid/internal/keyspace"
)

const sampleSize = 100

// Samples are the names of some sequences, filters and locks, so that showing them needs no search.
type Samples struct {
	keys                      *keyspace.Keyspace
	sequences, filters, locks sample
}

// NewSamples observes a Keyspace, which must not have been loaded yet.
func NewSamples(keys *keyspace.Keyspace) *Samples {
	s := &Samples{keys: keys}
	keys.Observe(s)
	return s
}

// sampleOf returns nil for a record that belongs in none.
func (s *Samples) sampleOf(record *keyspace.Record) *sample {
	switch {
	case record.Kind == keyspace.Sequence:
		return &s.sequences
	case record.ShownKind() == keyspace.Filter:
		return &s.filters
	case record.Kind == keyspace.String && record.Tag != 0:
		return &s.locks
	}
	return nil
}

// Changed implements [keyspace.Observer].
func (s *Samples) Changed(change *keyspace.Change) {
	was, is := s.sampleOf(&change.Old), s.sampleOf(&change.New)
	if was != nil && was != is {
		was.remove(change.Name)
	}
	if is != nil {
		is.add(change.Name)
	}
}

// Recount implements [keyspace.Observer].
func (s *Samples) Recount() (visit func(name string, record keyspace.Record), done func()) {
	all := []*sample{&s.sequences, &s.filters, &s.locks}
	for _, each := range all {
		each.beginRecount()
	}
	visit = func(name string, record keyspace.Record) {
		if found := s.sampleOf(&record); found != nil {
			found.add(name)
		}
	}
	return visit, func() {
		for _, each := range all {
			each.endRecount()
		}
	}
}

// Locks names up to sampleSize keys with a token.
func (s *Samples) Locks() []string { return s.fillUp(nil, &s.locks) }

// Sequences names up to sampleSize, starting with the most used of those that are given.
func (s *Samples) Sequences(usage iter.Seq2[string, float64]) []string {
	return s.fillUp(highest(usage), &s.sequences)
}

// Filters names up to sampleSize, starting with the most strained of those that are given.
func (s *Samples) Filters(strains iter.Seq2[string, float64]) []string {
	return s.fillUp(highest(strains), &s.filters)
}

// fillUp adds a sample's names to some that come first.
func (s *Samples) fillUp(first []string, rest *sample) []string {
	names, hasRunLow := rest.list()
	if hasRunLow || s.keys.RecountPeriod > 0 { // The next look shows more, or what others have changed. The Keyspace bounds the cost.
		s.keys.AskForRecount()
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(first, name) })
	names = append(first, names...)
	return names[:min(len(names), sampleSize)]
}

// highest names those with the sampleSize highest scores above 0, in order.
func highest(scores iter.Seq2[string, float64]) (names []string) {
	type ranked struct {
		name  string
		score float64
	}
	var best []ranked
	trim := func() {
		slices.SortFunc(best, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.name, b.name)) })
		best = best[:min(len(best), sampleSize)]
	}
	for name, score := range scores {
		if score > 0 {
			best = append(best, ranked{name, score})
		}
		if len(best) >= 4*sampleSize {
			trim()
		}
	}
	trim()
	for _, each := range best {
		if !slices.Contains(names, each.name) { // A name may have been given twice.
			names = append(names, each.name)
		}
	}
	return names
}

// A sample is some of the names of one sort of key.
type sample struct {
	mu    sync.Mutex
	shown nameSet
	// next replaces shown when a recount ends. It hears of changes too, since the recount reads an earlier state.
	next *nameSet
}

func (s *sample) add(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shown.add(name)
	if s.next != nil {
		s.next.add(name)
	}
}

func (s *sample) remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.shown.names, name)
	if s.next != nil {
		delete(s.next.names, name)
	}
}

func (s *sample) beginRecount() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = &nameSet{}
}

func (s *sample) endRecount() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shown, s.next = *s.next, nil
}

// list also reports whether there is now room for names that were left out.
func (s *sample) list() (names []string, hasRunLow bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.shown.names)), s.shown.hasLeftOut && len(s.shown.names) < sampleSize
}

// A nameSet holds up to sampleSize. The zero value is empty.
type nameSet struct {
	names      map[string]bool
	hasLeftOut bool
}

func (set *nameSet) add(name string) {
	switch {
	case set.names == nil:
		set.names = map[string]bool{name: true}
	case len(set.names) < sampleSize:
		set.names[name] = true
	case !set.names[name]:
		set.hasLeftOut = true
	}
}
