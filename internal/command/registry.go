package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Command is a Spec as the Registry holds it, ready to be parsed and run.
type Command struct {
	Spec
	// FullName is lower case, as in "client|list".
	FullName string
	// Group, Scope and Light are its family's.
	Group, Scope string
	Light        bool
	// Index numbers the commands from 0, for tables of counters.
	Index    int
	Children []*Command

	grammar
	parentName string
	children   *index
}

// A Registry finds commands by name.
type Registry struct {
	families []Family
	all      []*Command
	top      []*Command
	byName   index
}

// NewRegistry indexes the families' commands. It panics if two commands share a name.
func NewRegistry(families ...Family) *Registry {
	r := &Registry{families: families}
	for _, family := range families {
		for _, spec := range family.Specs {
			r.top = append(r.top, r.add(&r.byName, spec, family, nil))
		}
	}
	return r
}

func (r *Registry) add(names *index, spec Spec, family Family, parent *Command) *Command {
	c := &Command{
		Spec: spec, FullName: strings.ToLower(spec.Name), Index: len(r.all),
		Group: family.Group, Scope: family.Scope, Light: family.Light,
	}
	nameWords := 1
	if parent != nil {
		c.FullName, c.parentName, nameWords = parent.FullName+"|"+c.FullName, parent.FullName, 2
	}
	if names.find([]byte(spec.Name)) != nil {
		panic("two commands are named " + c.FullName)
	}
	c.grammar = newGrammar(spec.Args, nameWords)
	c.maxWords = cmp.Or(spec.MaxWords, c.maxWords)
	names.add(c)
	r.all = append(r.all, c)
	if len(spec.Subcommands) > 0 {
		c.children = new(index)
	}
	for _, sub := range spec.Subcommands {
		c.Children = append(c.Children, r.add(c.children, sub, family, c))
	}
	return c
}

// Families returns the families in the order given.
func (r *Registry) Families() []Family { return r.families }

// TopLevel returns the commands without their subcommands.
func (r *Registry) TopLevel() []*Command { return r.top }

// All returns commands and subcommands, in the order of their Index.
func (r *Registry) All() []*Command { return r.all }

// Named finds a command by its full name, in any letter case. It returns nil if there is none.
func (r *Registry) Named(fullName string) *Command {
	name, sub, hasSub := strings.Cut(fullName, "|")
	c := r.byName.find([]byte(name))
	if c != nil && hasSub {
		return c.children.find([]byte(sub))
	}
	return c
}

// Resolve finds the command that a request asks for, and checks its arity.
// With an arity error it still returns the command.
func (r *Registry) Resolve(words [][]byte) (*Command, error) {
	c := r.byName.find(words[0])
	if c == nil {
		return nil, unknownCommand(words)
	}
	if len(c.Children) > 0 && len(words) > 1 {
		parent := c
		c = parent.children.find(words[1])
		if c == nil {
			return nil, unknownSubcommand(parent, words[1])
		}
	}
	if c.Run == nil || len(words) < c.minWords || len(words) > c.maxWords && !c.hasAddedOption(words) {
		return c, c.wrongArity()
	}
	return c, nil
}

func (c *Command) hasAddedOption(words [][]byte) bool {
	return slices.ContainsFunc(c.AddedOptions, func(option *Arg) bool {
		return slices.ContainsFunc(words[c.minWords:], func(word []byte) bool { return IsWord(word, option.Token) })
	})
}

// wrongArity is the error for too few or too many arguments.
func (c *Command) wrongArity() error {
	return Errorf("wrong number of arguments for '%s' command", c.FullName)
}

// NameWords is 2 for a subcommand, and otherwise 1.
func (c *Command) NameWords() int { return c.nameWords }

// Arity is the number of words in a request, or its negation if that is only the least.
func (c *Command) Arity() int {
	switch {
	case c.Run == nil:
		return -2
	case c.minWords == c.maxWords && len(c.Children) == 0:
		return c.minWords
	}
	return -c.minWords
}

// KeyRange gives the positions of the first and last key, and the step between
// them, as COMMAND INFO does: 0 for none, and -1 for the end of the request.
func (c *Command) KeyRange() (first, last, step int) {
	for i, arg := range c.positional {
		if arg.Kind != Key && (arg.Kind != Block || arg.Parts[0].Kind != Key) {
			continue
		}
		last, step = c.nameWords+i, max(1, len(arg.Parts))
		if first == 0 {
			first = last
		}
		if arg.Multiple {
			last = -1
		}
	}
	return first, last, step
}

// Keys picks the keys out of a request's words.
func (c *Command) Keys(words [][]byte) (keys [][]byte) {
	first, last, step := c.KeyRange()
	switch {
	case c.Flags.Has(CountsKeys):
		if count, _ := ParseInt(words[2]); count > 0 && count <= int64(len(words)-3) {
			keys = words[3 : 3+count]
		}
	case step > 1:
		for i := first; i < len(words); i += step {
			keys = append(keys, words[i])
		}
	case last < 0:
		keys = words[first:]
	case first > 0:
		keys = words[first : last+1]
	}
	return keys
}

// MayShareCommit reports whether a request, whose arity is right, may share a commit with those pipelined beside it.
func (c *Command) MayShareCommit(words [][]byte) bool {
	if c.Scope != "" || len(c.StoresWith) == 0 {
		return c.Scope != ""
	}
	call := Call{Command: c, Words: words}
	return call.parse() == nil && slices.ContainsFunc(c.StoresWith, call.Has)
}

// Usage is the command's syntax on one line.
func (c *Command) Usage() string {
	words := strings.Split(strings.ToUpper(c.FullName), "|")
	for _, arg := range c.Args {
		syntax := arg.syntax()
		if arg.IsOptional() {
			syntax = "[" + syntax + "]"
		}
		if arg.Repeats {
			syntax += "..."
		}
		words = append(words, syntax)
	}
	return strings.Join(words, " ")
}

// An index finds commands by name, in any letter case. A map would first need
// the name copied and hashed, which costs a fifth of a pipelined request.
type index [256][]*Command

func bucketOf(name []byte) byte {
	const caseBit = 0x20
	return byte(len(name))*31 + (name[0]|caseBit)*7 + (name[len(name)-1] | caseBit)
}

func (names *index) add(c *Command) {
	bucket := &names[bucketOf([]byte(c.Name))]
	*bucket = append(*bucket, c)
}

func (names *index) find(name []byte) *Command {
	if names == nil || len(name) == 0 {
		return nil
	}
	for _, c := range names[bucketOf(name)] {
		if IsWord(name, c.Name) {
			return c
		}
	}
	return nil
}

func unknownCommand(words [][]byte) error {
	var args strings.Builder
	for _, word := range words[1:min(len(words), 4)] {
		fmt.Fprintf(&args, "'%s' ", Excerpt(word))
	}
	return Errorf("unknown command '%s', with args beginning with: %s", Excerpt(words[0]), args.String())
}

func unknownSubcommand(parent *Command, word []byte) error {
	var known []string
	for _, child := range parent.Children {
		known = append(known, child.Name)
	}
	slices.Sort(known)
	return Errorf("unknown subcommand '%s'. %s has %s.", Excerpt(word), parent.Name, strings.Join(known, ", "))
}
