package command

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// grammar is a command's arguments, arranged for parsing.
type grammar struct {
	positional         []*Arg
	options            []option
	nameWords          int
	minWords, maxWords int
}

type option struct {
	arg    *Arg
	rivals []*Arg // the OneOf that it is part of
}

// match is an argument that a request holds.
type match struct {
	arg    *Arg
	words  [][]byte
	number int64 // an Integer's value, a Fraction's bits, or the index of a Choice
}

func newGrammar(args []*Arg, nameWords int) grammar {
	g := grammar{nameWords: nameWords, minWords: nameWords, maxWords: nameWords + len(args)}
	for _, arg := range args {
		switch {
		case arg.Kind == OneOf:
			for _, part := range arg.Parts {
				g.options = append(g.options, option{part, arg.Parts})
			}
		case arg.isOption():
			g.options = append(g.options, option{arg: arg})
		default:
			g.positional = append(g.positional, arg)
		}
		if !arg.IsOptional() {
			g.minWords += max(1, len(arg.Parts))
			if arg.isOption() {
				g.minWords++
			}
		}
		if arg.Multiple || arg.isOption() {
			g.maxWords = math.MaxInt
		}
	}
	return g
}

// parse matches the words of a request, whose arity is right, to the command's arguments.
func (c *Call) parse() error {
	cmd := c.Command
	words := c.Words[cmd.nameWords:]
	spare := len(c.Words) - cmd.minWords // words beyond the required ones
	for _, arg := range cmd.positional {
		count := 1
		if arg.Optional {
			if spare == 0 {
				continue
			}
			spare--
		}
		if arg.Multiple {
			size := max(1, len(arg.Parts))
			count, spare = size+spare, 0
			if count%size != 0 {
				return cmd.wrongArity()
			}
		}
		if arg.Kind == Text || arg.Kind == Key { // There is nothing to check.
			c.matches = append(c.matches, match{arg: arg, words: words[:count]})
		} else if err := c.accept(arg, words[:count]); err != nil {
			return err
		}
		words = words[count:]
	}
	for len(words) > 0 {
		used, err := c.parseOption(words)
		if err != nil {
			return err
		}
		words = words[used:]
	}
	for _, opt := range cmd.options {
		if !opt.arg.IsOptional() && !c.Has(opt.arg) {
			return cmd.wrongArity()
		}
	}
	return nil
}

func (c *Call) parseOption(words [][]byte) (used int, err error) {
	options := c.Command.options
	at := slices.IndexFunc(options, func(o option) bool { return IsWord(words[0], o.arg.Token) })
	if at < 0 && c.Command.UnknownOptionPrefix != "" {
		return 0, Errorf("%s%s", c.Command.UnknownOptionPrefix, Excerpt(words[0]))
	}
	if at < 0 {
		return 0, cmp.Or(c.Command.UnknownOption, c.syntaxError("unknown option '"+Excerpt(words[0])+"'"))
	}
	arg := options[at].arg
	for _, rival := range options[at].rivals {
		if rival != arg && c.Has(rival) {
			return 0, c.syntaxError(rival.Token + " and " + arg.Token + " exclude each other")
		}
	}
	if c.Has(arg) && !arg.Repeats && !c.Command.Flags.Has(LikeRedis) {
		return 0, c.syntaxError(arg.Token + " is given twice")
	}

	count := 1
	switch {
	case arg.Kind == Flag || arg.Kind == Block:
		count = len(arg.Parts)
	case arg.Multiple:
		count = max(1, len(words)-1)
	}
	if len(words) <= count {
		return 0, cmp.Or(arg.Missing, c.syntaxError(arg.Token+" needs a value"))
	}
	return 1 + count, c.accept(arg, words[1:1+count])
}

// accept checks an argument's value and records it, in place of any earlier one.
func (c *Call) accept(arg *Arg, words [][]byte) error {
	found := match{arg: arg, words: slices.Clip(words)}
	valid, inRange := true, true
	switch arg.Kind {
	case Integer, UnixMs:
		found.number, valid = ParseInt(words[0])
		inRange = arg.Min == 0 && arg.Max == 0 || arg.Min <= found.number && found.number <= arg.Max
	case Fraction:
		var value float64
		value, valid = parseFloat(words[0])
		found.number, inRange = int64(math.Float64bits(value)), 0 < value && value < 1
	case Choice:
		isChosen := func(choice string) bool { return IsWord(words[0], choice) }
		found.number = int64(slices.IndexFunc(arg.Choices, isChosen))
		valid = found.number >= 0
	case Text, Key, Flag, Block, OneOf:
	}
	if arg.Kind == UnixMs && 1e9 <= found.number && found.number < 1e10 {
		return Errorf("%s takes Unix milliseconds, and %d looks like seconds; multiply it by 1000",
			arg.label(), found.number)
	}
	if valid && !inRange && arg.OutOfRange != nil {
		return arg.OutOfRange
	}
	if !valid || !inRange {
		return c.valueError(arg, words[0])
	}
	if earlier := c.find(arg); earlier != nil && arg.Repeats {
		earlier.words = append(earlier.words, words...)
	} else if earlier != nil {
		*earlier = found
	} else {
		c.matches = append(c.matches, found)
	}
	return nil
}

func (c *Call) syntaxError(cause string) error {
	if c.Command.Flags.Has(LikeRedis) {
		return ErrSyntax
	}
	return Errorf("syntax error: %s. Usage: %s", cause, c.Command.Usage())
}

func (c *Call) valueError(arg *Arg, word []byte) error {
	switch {
	case arg.Invalid != nil:
		return arg.Invalid
	case arg.Kind == Choice:
		return c.syntaxError(arg.label() + " must be one of " + strings.Join(arg.Choices, ", "))
	case arg.Kind == Fraction:
		return Errorf("%s must be a number between 0 and 1, not '%s'", arg.label(), Excerpt(word))
	case c.Command.Flags.Has(LikeRedis):
		return ErrNotInteger
	case arg.Min != 0 || arg.Max != 0:
		return Errorf("%s must be an integer from %d to %d, not '%s'", arg.label(), arg.Min, arg.Max, Excerpt(word))
	}
	return Errorf("%s must be an integer, not '%s'", arg.label(), Excerpt(word))
}
