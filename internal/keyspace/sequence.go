package keyspace

import (
	"math"
	"strconv"
	"sync"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/sequence"
)

// Counter is the record's sequence in memory, or nil if it is not loaded.
func (r Record) Counter() *sequence.Counter {
	counter, _ := r.Object.(*sequence.Counter)
	return counter
}

func (r Record) withSequence(state sequence.State) Record {
	r.Kind, r.sequence, r.Value = Sequence, state, state.Encode()
	return r
}

// Text is a string's bytes, or the digits of a sequence's last value.
func (tx *Tx) Text(name []byte) []byte {
	if record := tx.Get(name); record.Kind != Sequence {
		return record.Value
	}
	return strconv.AppendInt(nil, tx.Sequence(name).Last, 10)
}

// Sequence is the state of a key of that kind, which then stands still until the Tx has ended.
func (tx *Tx) Sequence(name []byte) sequence.State {
	s := tx.slot(string(name))
	counter := s.current.Counter()
	if !tx.isWriter && counter != nil && len(tx.slots) == 1 && tx.step == notInTransaction {
		return counter.State() // One read of one key needs nothing to stand still.
	}
	// Even an unloaded sequence needs the writer: its stored mark may be that of a counter not yet shown.
	if tx.Writable() != nil {
		return s.current.sequence
	}
	if counter != nil && !s.current.exact {
		s.current.sequence.Last, s.current.exact = counter.Freeze(), true
		tx.k.frozen = append(tx.k.frozen, counter)
	}
	return s.current.sequence
}

// PutSequence makes a key a sequence, or moves one on. The counter is the key's
// own, or a new one, or nil, which hands back the reserved values and unloads it.
func (tx *Tx) PutSequence(name []byte, state sequence.State, counter *sequence.Counter) error {
	old := tx.Get(name)
	if old.Kind == Sequence {
		if _, err := tx.Sequence(name).Raise(state.Last); err != nil {
			return err
		}
	}
	record := Record{Deadline: old.Deadline, exact: true}
	if counter == nil {
		state.Mark = state.Last
	} else if record.Object = counter; counter != old.Counter() {
		tx.created = append(tx.created, counter)
		tx.k.frozen = append(tx.k.frozen, counter)
	}
	tx.change(tx.slot(string(name)), record.withSequence(state), old.Kind != String)
	return nil
}

// RaiseMark reserves more of a sequence. Its counter serves on meanwhile.
func (tx *Tx) RaiseMark(name []byte, mark int64) {
	record := tx.Get(name)
	state := record.sequence
	state.Mark = max(state.Mark, mark)
	tx.change(tx.slot(string(name)), record.withSequence(state), true)
}

// overwriteSequence is the one guard on writing anything else over a sequence.
// A number that it allows raises the sequence, which keeps its settings.
func (tx *Tx) overwriteSequence(name []byte, with Record) error {
	state := tx.Sequence(name)
	value, isInteger := command.ParseInt(with.Value)
	if tx.err != nil {
		return tx.err
	}
	if with.Kind != String || !isInteger {
		return command.Errorf("the key is a sequence, and the new value is not an integer; DEL resets it")
	}
	state, err := state.Raise(value)
	if err != nil {
		return err
	}
	record := tx.Get(name).withSequence(state)
	record.Deadline = with.Deadline
	tx.change(tx.slot(string(name)), record, false)
	return nil
}

// thaw lets the counters go on, once it is known what became of the batch that froze them.
func (k *Keyspace) thaw() {
	for _, counter := range k.frozen {
		counter.Thaw()
	}
	k.frozen = nil
}

// thawOthers lets the counters go on that an unconfirmed batch has only read, or moved on in memory.
func (k *Keyspace) thawOthers(created []Object, changed ...slots) {
	involved := map[Object]bool{}
	for _, object := range created {
		involved[object] = true
	}
	for _, some := range changed {
		for _, s := range some {
			involved[s.stored.Object], involved[s.current.Object] = true, true
		}
	}
	for _, counter := range k.frozen {
		if !involved[counter] {
			counter.Thaw()
		}
	}
}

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
	atMark := old.sequence
	atMark.Last = atMark.Mark
	return old.Kind == Sequence && atMark.Used() > 0.001 &&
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

// Counters visits the sequences that are loaded.
func (k *Keyspace) Counters(visit func(name string, counter *sequence.Counter) bool) {
	k.residents.Range(func(name, record any) bool {
		counter := record.(*Record).Counter()
		return counter == nil || visit(name.(string), counter)
	})
}
