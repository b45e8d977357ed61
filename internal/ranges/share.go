package ranges

// A Span is the values above After, up to Mark.
type Span struct{ After, Mark int64 }

// isEmpty reports whether the Span has no value.
func (s Span) isEmpty() bool { return s.After == s.Mark }

// with adds a Span that has just been reserved.
func (s State) with(span Span) State {
	switch {
	case span.isEmpty():
	case span.After == s.Mark:
		s.Mark = span.Mark
	case !s.Spare.isEmpty() && span.After == s.Spare.Mark:
		s.Spare.Mark = span.Mark
	default:
		s.Spare = span
	}
	return s
}

// onSpare skips to the spare range, if there is one.
func (s State) onSpare() State {
	if !s.Spare.isEmpty() {
		s.Last, s.Mark, s.Spare = s.Spare.After, s.Spare.Mark, Span{}
	}
	return s
}

// A Share is one server's part of a sequence. While no other server takes
// values, the two Marks are equal, and values are consecutive.
type Share struct {
	// Stored is the sequence as all servers see it: its Last is its Mark.
	Stored State
	// Own is this server's range.
	Own State
}

// newShare is the share of a server that has no range.
func newShare(stored State) Share { return Share{stored, stored} }

// advance gives so many consecutive values, of which Own.Last is then the last.
// If that uses the range up, it reserves rangeSize more.
func (s Share) advance(steps uint64, rangeSize func(State) uint64) (Share, error) {
	from := s.covering(steps)
	next, err := from.Advance(steps)
	if err != nil {
		return s, err
	}
	if from.Mark == s.Stored.Mark && next.Reserved() == 0 { // Otherwise what follows is another server's.
		next = next.Reserve(rangeSize(next))
	}
	return Share{s.Stored.at(max(s.Stored.Mark, next.Mark)), next}, nil
}

// covering is the first range that holds so many values, or that can grow to.
func (s Share) covering(steps uint64) State {
	for _, own := range []State{s.Own, s.Own.onSpare()} {
		if own.Reserved() >= max(steps, 1) || own.Mark == s.Stored.Mark {
			return own
		}
	}
	return s.Stored
}

// refill reserves enough for the server to hold so many values. Own is for the caller to add them to.
func (s Share) refill(steps uint64) (stored State, added Span) {
	mark := s.Stored.Reserve(steps - min(steps, s.Own.Reserved())).Mark
	return s.Stored.at(mark), Span{s.Stored.Mark, mark}
}

// handBack gives up the server's range. Its values are free again only if none beyond them was reserved.
func (s Share) handBack() (stored State) {
	stored = s.Stored
	for _, own := range []State{s.Own.onSpare(), s.Own} {
		if own.Mark == stored.Mark {
			stored = stored.at(own.Last)
		}
	}
	return stored
}

func (s State) at(mark int64) State { return State{Settings: s.Settings, Last: mark, Mark: mark} }
