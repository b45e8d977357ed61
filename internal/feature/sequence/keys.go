package sequence

import (
	"slices"
	"strconv"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ranges"
)

// keyType is how the commands on keys and strings treat a sequence.
func (s *Sequences) keyType() keyspace.Type {
	return keyspace.Type{Text: s.text, Overwrite: s.overwrite, Changing: s.changing}
}

// stored is the state in a sequence's record.
func stored(tx *keyspace.Tx, name []byte, record keyspace.Record) ranges.State {
	state, ok := ranges.Decode(record.Value)
	if !ok {
		tx.Engine.Fail(keyspace.Damaged(string(name)))
		return ranges.After(0)
	}
	return state
}

// isCounter reports whether INCR must treat a key as Redis does, as a string that may go back.
func (s *Sequences) isCounter(name []byte, record keyspace.Record) bool {
	if record.ShownKind() == keyspace.String && record.Deadline != keyspace.Never {
		return true
	}
	matches := func(pattern string) bool { return command.Match(pattern, string(name)) }
	if !slices.ContainsFunc(s.counterKeys, matches) {
		return false
	}
	state, isSequence := stateOf(&record)
	return !isSequence || state.IsPlain
}

// usesRanges reports whether a sequence may be served from memory. A plain key may be only where nobody could
// tell: not beside other servers, and not with a deadline, which marks a count that a crash must not raise.
func (s *Sequences) usesRanges(state ranges.State, record keyspace.Record) bool {
	return !state.IsPlain || s.leases.AreExclusive() && record.Deadline == keyspace.Never
}

// serves reports whether a counter, which may be nil, is that of a record. Another server may have replaced the key.
func (s *Sequences) serves(c *ranges.Counter, record keyspace.Record) bool {
	return c != nil && c.IsLoaded() && record.Kind == keyspace.Sequence && c.Incarnation == s.leases.Incarnation(record)
}

// current is a sequence as a reader is told it. Where other servers may have ranges, its last value is
// the high-water mark, less what this server could hand back. That is at or above every value given.
func (s *Sequences) current(tx *keyspace.Tx, name []byte, record keyspace.Record) ranges.State {
	var c *ranges.Counter
	switch {
	case tx.Engine.Mode() != engine.ReadOnly:
		c = s.counters.Hold(tx.Engine, name, false)
	case s.leases.AreExclusive():
		c = new(s.counters.Pin(tx.Engine, name))
	}
	state := stored(tx, name, record)
	if s.serves(c, record) {
		state.Last = c.HandBack(state).Last
	}
	return state
}

func (s *Sequences) text(tx *keyspace.Tx, name []byte, record keyspace.Record) []byte {
	return strconv.AppendInt(nil, s.current(tx, name, record).Last, 10)
}

// overwrite is the one guard on writing anything else over a sequence.
// A number that it allows raises the sequence, which keeps its settings.
func (s *Sequences) overwrite(
	tx *keyspace.Tx, name []byte, with keyspace.Record, from []byte,
) (isHandled bool, err error) {
	record := tx.Get(name)
	if s.isCounter(name, record) {
		return false, nil
	}
	return true, s.raise(tx, name, record, with, from)
}

func (s *Sequences) raise(tx *keyspace.Tx, name []byte, record, with keyspace.Record, from []byte) error {
	if err := tx.Engine.Writable(); err != nil {
		return err
	}
	state := s.current(tx, name, record)
	value, isInteger := command.ParseInt(with.Value)
	if with.Kind == keyspace.Sequence {
		source := s.current(tx, from, with)
		value = source.Last
		if source.Step != state.Step {
			return command.Errorf("the key is a sequence with another STEP, which cannot change; DEL it first")
		}
	} else if with.Kind != keyspace.String || !isInteger {
		return command.Errorf("the key is a sequence, and the new value is not an integer; %s", state.WayOut())
	}
	state, err := state.Raise(value)
	if err != nil {
		return err
	}
	record.Deadline = with.Deadline
	s.leases.EndRanges(&record) // They are below the value.
	s.storeExactly(tx, name, record, state, true)
	return nil
}

// storeExactly makes a state's last value the high-water mark, and unloads the counter.
// The state must be derived from what current returned.
func (s *Sequences) storeExactly(
	tx *keyspace.Tx, name []byte, record keyspace.Record, state ranges.State, isAtomic bool,
) {
	s.counters.Drop(tx.Engine, name)
	record.Value = state.AtLast().Encode()
	s.leases.Release(&record)
	tx.Amend(name, record, isAtomic)
}

// changing keeps a counter in step with what other commands do to its key.
func (s *Sequences) changing(tx *keyspace.Tx, change *keyspace.Change) {
	// A reserved name may have a counter whose sequence another server has deleted.
	isInvolved := change.Old.Kind == keyspace.Sequence || change.New.Kind == keyspace.Sequence ||
		change.Old.Reserved != keyspace.Never
	if !isInvolved || change.Cause == keyspace.ByAmend || tx.Engine.Mode() == engine.ReadOnly {
		return
	}
	name := []byte(change.Name)
	if change.Cause == keyspace.BySetDeadline {
		s.setDeadline(tx, name, change)
		return
	}
	s.leases.Succeed(change.Old, &change.New)
	var successor ranges.Counter
	if change.Cause == keyspace.ByRename {
		if c := s.counters.Hold(tx.Engine, []byte(change.From), false); s.serves(c, change.New) {
			successor = *c
		}
	}
	if c := s.counters.Hold(tx.Engine, name, successor.IsLoaded()); c != nil {
		*c = successor
	} else if successor.IsLoaded() { // The table is full, so the range is handed back.
		change.New.Value = successor.HandBack(stored(tx, name, change.New)).Encode()
	}
}

func (s *Sequences) setDeadline(tx *keyspace.Tx, name []byte, change *keyspace.Change) {
	c := s.counters.Hold(tx.Engine, name, false)
	if c == nil {
		return
	}
	isServed := s.serves(c, change.Old)
	if isServed && s.usesRanges(c.State, change.New) {
		c.Deadline = change.New.Deadline
		return
	}
	if isServed {
		change.New.Value = c.HandBack(stored(tx, name, change.Old)).Encode()
	}
	*c = ranges.Counter{}
}
