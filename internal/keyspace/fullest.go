package keyspace

import (
	"math"
	"sync"
)

// fullest follows the stored sequence that is nearest to its end. Changes can
// only raise it; when one that may be it goes, the sweeper's next pass finds it afresh.
type fullest struct {
	mu              sync.Mutex
	best, sincePass ranked
}

func (f *fullest) note(name string, record Record) {
	if record.Kind != Sequence {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if used := record.sequence.Used(); used > f.sincePass.score {
		if f.sincePass = (ranked{name, used}); used > f.best.score {
			f.best = f.sincePass
		}
	}
}

func (f *fullest) current() (name string, used float64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.best.name, f.best.score
}

func (f *fullest) pass(walk func() error) error {
	f.mu.Lock()
	f.sincePass = ranked{}
	f.mu.Unlock()
	err := walk()
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		f.best = f.sincePass
	}
	return err
}

// mayHaveBeenFullest leaves out sequences that are nowhere near their end, so that deleting those costs no pass.
func mayHaveBeenFullest(old, current Record) bool {
	return old.Kind == Sequence && old.sequence.Used() > 0.001 &&
		(current.sequence.Settings != old.sequence.Settings || current.sequence.Last < old.sequence.Last)
}

// FullestSequence is the largest share of its values that any sequence has given.
func (k *Keyspace) FullestSequence() float64 {
	_, used := k.fullest.current()
	for _, counter := range k.Counters {
		used = math.Max(used, counter.State().Used())
	}
	return used
}
