package command

import "strings"

// Kind is the type of an argument.
type Kind uint8

// The kinds of Arg.
const (
	// Text is any bytes.
	Text Kind = iota
	// Key is text that names a key.
	Key
	// Integer is a 64-bit decimal number.
	Integer
	// UnixMs is an Integer that is a time. One of ten digits is refused, since it is surely in seconds.
	UnixMs
	// Fraction is a number between 0 and 1, both excluded.
	Fraction
	// Choice is one of Arg.Choices, in any letter case.
	Choice
	// Flag is a Token that stands alone.
	Flag
	// Block is a value for each of Arg.Parts, after a Token, or else Multiple times.
	Block
	// OneOf is at most one of the options in Arg.Parts.
	OneOf
)

// An Arg describes one argument. Its address is also the handle by which a
// handler asks the Call for its value.
//
// Arguments with no Token come first, in order. Those with one are options, and
// follow in any order.
type Arg struct {
	Name  string
	Kind  Kind
	Token string
	// Optional is implied for an option, unless it is Multiple.
	Optional bool
	// Multiple takes all the remaining words, and at least one.
	Multiple bool
	// Repeats lets an option of Text be given again and again.
	Repeats bool
	// Min and Max bound an Integer or a UnixMs, if either is set.
	Min, Max int64
	Choices  []string
	Parts    []*Arg
	// These replace the usual errors for a value that is malformed, that is out
	// of range (by default the same), or that is not there.
	Invalid, OutOfRange, Missing error
}

// NewFlag returns an option that takes no value.
func NewFlag(token string) *Arg { return &Arg{Name: strings.ToLower(token), Kind: Flag, Token: token} }

// NewOneOf returns options that exclude each other.
func NewOneOf(name string, options ...*Arg) *Arg {
	return &Arg{Name: name, Kind: OneOf, Parts: options}
}

func (a *Arg) isOption() bool { return a.Token != "" || a.Kind == OneOf }

// IsOptional reports whether the argument may be left out.
func (a *Arg) IsOptional() bool { return a.Optional || a.isOption() && !a.Multiple }

// label names the argument in an error.
func (a *Arg) label() string {
	if a.Token != "" {
		return a.Token
	}
	return a.Name
}

// syntax writes the argument as the manual does, without its outer brackets.
func (a *Arg) syntax() string {
	var parts []string
	for _, part := range a.Parts {
		parts = append(parts, part.syntax())
	}
	value := a.Name
	switch a.Kind {
	case Flag:
		value = ""
	case Choice:
		value = strings.Join(a.Choices, "|")
	case Block:
		value = strings.Join(parts, " ")
	case OneOf:
		value = strings.Join(parts, " | ")
	case Text, Key, Integer, UnixMs, Fraction:
	}
	if a.Multiple {
		value += "..."
	}
	return strings.TrimSpace(a.Token + " " + value)
}

// MaxExact is the largest integer that every client's numbers hold exactly.
const MaxExact = 1<<53 - 1
