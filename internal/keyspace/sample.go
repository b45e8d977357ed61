package keyspace

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

const sampleSize = 100

// A sample is some of the names of one sort of key, so that showing them needs no search.
type sample struct {
	mu    sync.Mutex
	names map[string]bool
}

func (s *sample) note(name string, belongs bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil {
		s.names = map[string]bool{}
	}
	if !belongs {
		delete(s.names, name)
	} else if len(s.names) < sampleSize {
		s.names[name] = true
	}
}

func (s *sample) list() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.names))
}

type samples struct{ sequences, filters, locks sample }

func (all *samples) of(record Record) *sample {
	switch {
	case record.Kind == Sequence:
		return &all.sequences
	case record.Kind == Filter:
		return &all.filters
	case record.Token != 0:
		return &all.locks
	}
	return nil
}

func (all *samples) note(name string, old, current Record) {
	was, is := all.of(old), all.of(current)
	if was != nil && was != is {
		was.note(name, false)
	}
	if is != nil {
		is.note(name, true)
	}
}

// adopt takes what a pass over all the keys has found, which in a cluster includes the other servers' changes.
func (all *samples) adopt(found *samples) {
	for to, from := range map[*sample]*sample{&all.sequences: &found.sequences, &all.filters: &found.filters, &all.locks: &found.locks} {
		to.mu.Lock()
		to.names = from.names
		to.mu.Unlock()
	}
}

// A strained Object can be more or less near a limit, which is at 1.
type strained interface{ Strain() float64 }

// SomeSequences names up to sampleSize, starting with the loaded ones that are nearest their end.
func (k *Keyspace) SomeSequences() []string {
	var fullest ranking
	fullest.add(k.fullest.current())
	for name, counter := range k.Counters {
		fullest.add(name, counter.State().Used())
	}
	return k.fillUp(fullest, &k.samples.sequences)
}

// SomeFilters names up to sampleSize, starting with the most strained of this server's.
func (k *Keyspace) SomeFilters() []string {
	var worst ranking
	for name, strain := range k.Strains {
		worst.add(name, strain)
	}
	return k.fillUp(worst, &k.samples.filters)
}

// SomeLocks names up to sampleSize keys with a token.
func (k *Keyspace) SomeLocks() []string { return k.fillUp(nil, &k.samples.locks) }

// Strains visits the Objects that have one.
func (k *Keyspace) Strains(visit func(name string, strain float64) bool) {
	k.eachResident(func(name string, record *Record) bool {
		object, isStrained := record.Object.(strained)
		return !isStrained || visit(name, object.Strain())
	})
}

func (k *Keyspace) fillUp(first ranking, rest *sample) (names []string) {
	if k.shared != nil { // The sweeper bounds what this costs.
		k.sweeper.expect(k.clock.Now())
	}
	for _, ranked := range first.top() {
		names = append(names, ranked.name)
	}
	seen := map[string]bool{}
	names = slices.DeleteFunc(append(names, rest.list()...), func(name string) bool {
		isRepeat := seen[name]
		seen[name] = true
		return isRepeat
	})
	return names[:min(len(names), sampleSize)]
}

type ranked struct {
	name  string
	score float64
}

// A ranking keeps the highest scores above 0.
type ranking []ranked

func (r *ranking) add(name string, score float64) {
	if score > 0 {
		*r = append(*r, ranked{name, score})
	}
	if len(*r) >= 4*sampleSize {
		*r = r.top()
	}
}

func (r ranking) top() ranking {
	slices.SortFunc(r, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.name, b.name)) })
	return r[:min(len(r), sampleSize)]
}
