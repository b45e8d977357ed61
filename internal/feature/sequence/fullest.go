package sequence

import (
	"sync"

	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ranges"
)

// A sequence that has used less than this of its values is nowhere near its end, so deleting it costs no recount.
const nearlyUnused = 0.001

// fullest follows the stored sequence that is nearest to its end. Changes can only raise
// it. When one that may be it goes, a recount finds it afresh. It is a [keyspace.Observer].
type fullest struct {
	keys *keyspace.Keyspace

	mu                 sync.Mutex
	best, sinceRecount usage
}

type usage struct {
	name string
	used float64
}

func stateOf(record *keyspace.Record) (state ranges.State, isSequence bool) {
	if record.Kind != keyspace.Sequence {
		return state, false
	}
	return ranges.Decode(record.Value)
}

func (f *fullest) Changed(change *keyspace.Change) {
	state, isSequence := stateOf(&change.New)
	if isSequence {
		f.note(change.Name, state)
	}
	old, wasSequence := stateOf(&change.Old)
	if wasSequence && old.Used() > nearlyUnused && (state.Settings != old.Settings || state.Last < old.Last) {
		f.keys.AskForRecount()
	}
}

func (f *fullest) note(name string, state ranges.State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if used := state.Used(); used > f.sinceRecount.used {
		f.sinceRecount = usage{name, used}
		if used > f.best.used {
			f.best = f.sinceRecount
		}
	}
}

func (f *fullest) Recount() (visit func(string, keyspace.Record), done func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sinceRecount = usage{}
	visit = func(name string, record keyspace.Record) {
		if state, isSequence := stateOf(&record); isSequence {
			f.note(name, state)
		}
	}
	return visit, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.best = f.sinceRecount
	}
}

// Usage visits the share of its values that each loaded sequence has given, and that of the fullest of all.
// The visitor must not wait.
func (s *Sequences) Usage(visit func(name string, used float64) bool) {
	s.fullest.mu.Lock()
	best := s.fullest.best
	s.fullest.mu.Unlock()
	if best.used > 0 && !visit(best.name, best.used) {
		return
	}
	s.counters.Loaded(func(name string, c *ranges.Counter) bool { return visit(name, c.Used()) })
}

// UsageOfRecords returns a function that tells what share of its values a stored sequence has given,
// as SEQ.INFO has it.
func (s *Sequences) UsageOfRecords() func(name string, record keyspace.Record) float64 {
	loaded := map[string]float64{}
	if s.leases.AreExclusive() { // Otherwise all that is reserved counts as given.
		s.counters.Loaded(func(name string, c *ranges.Counter) bool {
			loaded[name] = c.Used()
			return true
		})
	}
	return func(name string, record keyspace.Record) float64 {
		used, isLoaded := loaded[name]
		if state, isSequence := stateOf(&record); isSequence && !isLoaded {
			return state.Used()
		}
		return used
	}
}

func (s *Sequences) mostUsed() (most float64) {
	for _, used := range s.Usage {
		most = max(most, used)
	}
	return most
}
