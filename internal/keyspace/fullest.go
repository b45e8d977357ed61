package keyspace

import (
	"math"
	"sync"
)

// fullest follows the stored sequence that is nearest to its end. Changes can
// only raise it; when one that may be it goes, the sweeper's next pass finds it afresh.
type fullest struct {
	mu              sync.Mutex
	used, sincePass float64
}

func (f *fullest) note(record Record) {
	if record.Kind == Sequence {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.sincePass = max(f.sincePass, record.sequence.Used())
		f.used = max(f.used, f.sincePass)
	}
}

func (f *fullest) pass(walk func() error) error {
	f.mu.Lock()
	f.sincePass = 0
	f.mu.Unlock()
	err := walk()
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		f.used = f.sincePass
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
	k.fullest.mu.Lock()
	used := k.fullest.used
	k.fullest.mu.Unlock()
	for _, counter := range k.Counters {
		used = math.Max(used, counter.State().Used())
	}
	return used
}
