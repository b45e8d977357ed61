package keyspace

import (
	"strconv"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/sequence"
)

// Counter is the record's sequence in memory, or nil if it is not loaded.
func (r Record) Counter() *sequence.Counter {
	counter, _ := r.Object.(*sequence.Counter)
	return counter
}

// An ownRange is what a batch has done to a counter, which is shown to it after the commit.
type ownRange struct {
	frozen bool
	state  sequence.State // if frozen
	added  sequence.Span  // if not
}

func (r ownRange) show(counter *sequence.Counter) {
	switch {
	case counter == nil:
	case r.frozen:
		counter.Show(r.state)
	default:
		counter.Extend(r.added)
	}
}

// freeze makes a slot's counter stand still until the batch has ended, and returns the server's share.
func (k *Keyspace) freeze(s *slot) sequence.Share {
	counter := s.current.Counter()
	if counter == nil {
		return sequence.NewShare(s.current.sequence)
	}
	if !s.own.frozen {
		s.own = ownRange{frozen: true, state: counter.Freeze().With(s.own.added)}
		k.frozen = append(k.frozen, counter)
	}
	return sequence.Share{Stored: s.current.sequence, Own: s.own.state}
}

// thaw lets the counters go on, once it is known what became of the batch that froze them.
func (k *Keyspace) thaw() {
	for _, counter := range k.frozen {
		counter.Thaw()
	}
	k.frozen = nil
}

// Text is a string's bytes, or the digits of a sequence's last value.
func (tx *Tx) Text(name []byte) []byte {
	if record := tx.Get(name); record.Kind != Sequence {
		return record.Value
	}
	return strconv.AppendInt(nil, tx.Sequence(name).Last, 10)
}

// Sequence is the state of a key of that kind, which then stands still until the
// Tx has ended. In a cluster only the mark is known, and it passes for the last value.
func (tx *Tx) Sequence(name []byte) sequence.State {
	s := tx.slot(string(name))
	if tx.k.shared != nil {
		return s.current.sequence
	}
	if counter := s.current.Counter(); !tx.isWriter() && counter != nil && len(tx.slots) == 1 && tx.step == notInTransaction {
		return counter.State() // One read of one key needs nothing to stand still.
	}
	// Even an unloaded sequence needs the writer: its stored mark may be that of a counter not yet shown.
	if tx.Writable() != nil {
		return s.current.sequence
	}
	return tx.k.freeze(s).Own
}

// CreateSequence makes a key that is not a sequence into one, with its deadline.
func (tx *Tx) CreateSequence(name []byte, state sequence.State) {
	tx.replace(name, Record{Kind: Sequence, Deadline: tx.Get(name).Deadline, sequence: state})
}

// Advance gives so many values of a sequence, and returns the last. If the
// sequence is not loaded, load may give it a counter, to serve further values from memory.
func (tx *Tx) Advance(name []byte, steps uint64, load func(sequence.State) *sequence.Counter) (int64, error) {
	s := tx.slot(string(name))
	if quiet := s.current.sharing.quiet; quiet > tx.now {
		tx.Fail(notBefore(quiet))
	}
	if err := tx.Writable(); err != nil {
		return 0, err
	}
	share, counter := tx.k.freeze(s), s.current.Counter()
	if _, err := share.Advance(steps, func(sequence.State) uint64 { return 0 }); err != nil {
		return 0, err
	}
	record := s.current
	if counter == nil {
		if counter = load(share.Own); counter != nil {
			record.Object, tx.created, tx.k.frozen = counter, append(tx.created, counter), append(tx.k.frozen, counter)
		}
	}
	share, err := share.Advance(steps, func(next sequence.State) uint64 { return counter.NextRange(next, time.Now()) })
	record.sequence, s.own = share.Stored, ownRange{frozen: true, state: share.Own}
	if share.Own.Reserved() > 0 && (share.Stored != s.current.sequence || record.lease.isDue(tx.now)) {
		tx.grant(name, &record)
	}
	tx.change(s, record, true)
	return share.Own.Last, err
}

// Refill reserves a counter's next range, while it serves on. It does nothing if the key has lost that counter.
func (tx *Tx) Refill(name []byte, counter *sequence.Counter) {
	record, s := tx.Get(name), tx.slot(string(name))
	if record.Counter() != counter {
		return
	}
	share := sequence.Share{Stored: record.sequence, Own: s.own.state}
	if !s.own.frozen {
		share.Own = counter.State()
	}
	record.sequence, s.own.added = share.Refill(counter.NextRange(share.Own, time.Now()))
	s.own.state = share.Own.With(s.own.added)
	tx.grant(name, &record)
	tx.change(s, record, true)
	s.routine = !s.own.frozen
}

// Unload frees a sequence's counter, and hands back what it has not used.
//
// The counter is frozen first, so the values returned run unbroken up to the
// mark; and the commit holds only if the record's revision is still the one read.
func (tx *Tx) Unload(name []byte) {
	record, s := tx.Get(name), tx.slot(string(name))
	if record.Counter() == nil {
		return
	}
	record.sequence, record.Object, record.lease = tx.k.freeze(s).HandBack(), nil, nil
	record.sharing.holders = record.sharing.holders.without(tx.k.shared.server())
	tx.change(s, record, true)
}

// overwriteSequence is the one guard on writing anything else over a sequence.
// A number that it allows raises the sequence, which keeps its settings.
func (tx *Tx) overwriteSequence(name []byte, with Record) error {
	state := tx.Sequence(name)
	value, isInteger := command.ParseInt(with.Value)
	if err := tx.Writable(); err != nil {
		return err
	}
	if with.Kind != String || !isInteger {
		return command.Errorf("the key is a sequence, and the new value is not an integer; DEL resets it")
	}
	state, err := state.Raise(value)
	if err != nil {
		return err
	}
	s := tx.slot(string(name))
	tx.k.freeze(s)
	record := s.current
	record.Deadline, record.sequence, s.own.state = with.Deadline, state.AtMark(), state
	if tx.k.shared != nil { // The other servers' ranges are below the value, and end when they see this.
		record.sharing.holders.incarnation = newIncarnation()
	}
	tx.change(s, record, false)
	return nil
}

// Counters visits the sequences that are loaded.
func (k *Keyspace) Counters(visit func(name string, counter *sequence.Counter) bool) {
	k.eachResident(func(name string, record *Record) bool {
		counter := record.Counter()
		return counter == nil || visit(name, counter)
	})
}
