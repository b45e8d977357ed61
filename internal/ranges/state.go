package ranges

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/nextid-project/nextid/internal/command"
)

// ErrOverflow means that a sequence has too few values left. It is in Redis's words.
var ErrOverflow = errors.New("increment or decrement would overflow")

// Settings describe a sequence. Its Start and Step never change.
type Settings struct {
	Start, Step, Max int64
	// Cache is more than the values that a crash may skip. With 0, ranges follow the rate.
	Cache int64
	// IsPlain marks a key that INCR made, which must answer as in Redis. It has no other settings.
	IsPlain bool
}

// A State is a sequence at one moment. Last and Mark are both Start plus a whole number of Steps.
type State struct {
	Settings
	// Last is the last value given, or one Step short of Start.
	Last int64
	// Mark is the highest value that may be given without a commit. It is never below Last.
	Mark int64
	// Spare is the range to go on with, if another server has the values after Mark.
	Spare Span
}

// NewState returns a sequence that has given nothing.
func NewState(settings Settings) (State, error) {
	switch {
	case settings.Max < settings.Start:
		return State{}, fmt.Errorf("MAX %d is below START %d", settings.Max, settings.Start)
	case settings.Start < math.MinInt64+settings.Step:
		return State{}, fmt.Errorf("START must be at least %d", math.MinInt64+settings.Step)
	}
	before := settings.Start - settings.Step
	return State{Settings: settings, Last: before, Mark: before}, nil
}

// After returns the sequence that INCR makes of a number.
func After(last int64) State {
	settings := Settings{Start: min(last, math.MaxInt64-1) + 1, Step: 1, Max: math.MaxInt64, IsPlain: true}
	return State{Settings: settings, Last: last, Mark: last}
}

// stepsTo counts the whole steps from Last up to a value, which may be more than an int64 holds.
func (s State) stepsTo(value int64) uint64 { return (uint64(value) - uint64(s.Last)) / uint64(s.Step) }

// Left is how many values there are still to give.
func (s State) Left() uint64 { return s.stepsTo(s.Max) }

// Reserved is how many of them may be given without a commit.
func (s State) Reserved() uint64 { return s.stepsTo(s.Mark) }

// Used is the share of all its values that the sequence has given.
func (s State) Used() float64 {
	given := float64((uint64(s.Last) - uint64(s.Start-s.Step)) / uint64(s.Step))
	return given / (given + float64(s.Left()))
}

// stepped returns the value so many steps after Last, if that is at most limit.
func (s *State) stepped(steps uint64, limit int64) (int64, bool) {
	overflow, distance := bits.Mul64(steps, uint64(s.Step))
	return s.Last + int64(distance), overflow == 0 && distance <= uint64(limit)-uint64(s.Last)
}

// Advance gives so many values. It never wraps.
func (s State) Advance(steps uint64) (State, error) {
	last, ok := s.stepped(steps, s.Max)
	switch {
	case !ok && s.Max == math.MaxInt64:
		return s, ErrOverflow
	case !ok:
		return s, fmt.Errorf("%w: the sequence has %s left before its MAX, %d",
			ErrOverflow, command.Counted(s.Left(), "value", "values"), s.Max)
	}
	s.Last, s.Mark = last, max(s.Mark, last)
	return s, nil
}

// Alter gives a sequence another Max and Cache, and makes a plain key a ranged one. Nothing stays reserved.
func (s State) Alter(maximum, cache int64) (State, error) {
	if maximum < max(s.Last, s.Start) {
		return s, fmt.Errorf("MAX %d is below %d, where the sequence is", maximum, max(s.Last, s.Start))
	}
	s.Max, s.Cache, s.IsPlain = maximum, cache, false
	return s.AtLast(), nil
}

// Raise sets Last to a value, unless values could then repeat. It guards every write of a sequence but Advance.
func (s State) Raise(value int64) (State, error) {
	switch {
	case value < s.Last:
		return s, fmt.Errorf("the key is a sequence at %d, and %d is lower, so values could repeat; %s",
			s.Last, value, s.WayOut())
	case value > s.Max:
		return s, fmt.Errorf("the key is a sequence, and %d is above its MAX, %d", value, s.Max)
	case (uint64(value)-uint64(s.Last))%uint64(s.Step) != 0:
		return s, fmt.Errorf("the key is a sequence from %d with STEP %d, and %d is off that STEP",
			s.Start, s.Step, value)
	}
	s.Last, s.Mark = value, max(s.Mark, value)
	return s, nil
}

// WayOut is the advice with which the guard's errors end.
func (s State) WayOut() string {
	if s.IsPlain {
		return "DEL resets it, and a key that matches the server's --counter-keys may go down"
	}
	return "DEL resets it"
}

// Reserve raises the Mark to so many steps after Last, or as far as there are values.
func (s State) Reserve(steps uint64) State {
	mark, _ := s.stepped(min(steps, s.Left()), s.Max)
	s.Mark = max(s.Mark, mark)
	return s
}

// ReserveThrough raises the Mark to a value, or the first after it, or as far as there are values.
func (s State) ReserveThrough(value int64) State {
	if value <= s.Mark {
		return s
	}
	return s.Reserve(s.stepsTo(value-1) + 1)
}

// AtMark is the sequence as the store has it, where every value up to the Mark counts as given.
func (s State) AtMark() State { return s.at(s.Mark) }

// AtLast is the sequence with its unused values handed back.
func (s State) AtLast() State { return s.at(s.Last) }

// A record's value ends with one of these. The first release wrote neither, and reads past them.
const (
	plainSuffix  = "p"
	rangedSuffix = "r"
)

// Encode gives a record's value. That leaves out Last, which can therefore change without a commit.
func (s State) Encode() []byte {
	data, suffix := make([]byte, 0, 24), rangedSuffix
	if s.IsPlain { // A server of the first release in the same cluster then takes no range of it either.
		s.Cache, suffix = 1, plainSuffix
	}
	for _, n := range []int64{s.Start, s.Step, s.Max, s.Cache, s.Mark} {
		data = binary.AppendVarint(data, n)
	}
	return append(data, suffix...)
}

// Decode undoes Encode. It must assume that every value up to the Mark was given.
// A record with no suffix is taken to be plain if INCR could have made it.
func Decode(data []byte) (s State, ok bool) {
	for _, n := range []*int64{&s.Start, &s.Step, &s.Max, &s.Cache, &s.Mark} {
		size := 0
		*n, size = binary.Varint(data)
		if size <= 0 {
			return State{}, false
		}
		data = data[size:]
	}
	hasNoSettings := s.Step == 1 && s.Max == math.MaxInt64 && s.Cache == 0
	s.IsPlain = string(data) == plainSuffix || len(data) == 0 && hasNoSettings
	if s.IsPlain {
		s.Cache = 0
	}
	s.Last = s.Mark
	return s, s.Step > 0 && s.Mark <= s.Max
}
