package command

import (
	"slices"

	"github.com/nextid-project/nextid/internal/command/category"
)

// A User is the permissions of a client that may not do everything. It never changes.
type User struct {
	Name string
	// Selectors are alternatives: one of them must allow a command along with all its names.
	Selectors []Selector
	// Rules is the same permissions as an ACL file spells them, for another server.
	Rules string
}

// A Selector allows some commands on some keys and channels.
type Selector struct {
	// Commands are in order, and the last that covers a command decides.
	Commands []Rule
	Keys     []KeyPattern
	Channels []string
}

// A Rule allows or forbids the commands in some categories, or in a family, or with a name.
type Rule struct {
	Allows     bool
	Categories category.Set
	Group      string
	// FullName also covers the command's subcommands.
	FullName string
}

// A KeyPattern gives ToRead, ToWrite or both on the keys that match a glob pattern.
type KeyPattern struct {
	Pattern    string
	Permission Permission
}

// Covers reports whether the rule is about a command.
func (r *Rule) Covers(cmd *Command) bool {
	switch {
	case r.Group != "":
		return r.Group == cmd.Group
	case r.FullName != "":
		return r.FullName == cmd.FullName || r.FullName == cmd.parentName
	case r.Allows && r.Categories == category.Connection:
		// Every client needs this category to connect, so it must not bring the power to end others' connections.
		return cmd.Access.Categories.Has(category.Connection) && !cmd.Access.Categories.Has(category.Admin)
	}
	return r.Categories == category.All || r.Categories.Has(cmd.Access.Categories)
}

func (s *Selector) allows(cmd *Command) bool {
	for i := range slices.Backward(s.Commands) {
		if rule := &s.Commands[i]; rule.Covers(cmd) {
			return rule.Allows && cmd.Access.isDeclared
		}
	}
	return false
}

func (s *Selector) meets(need Need) bool {
	switch need.Permission {
	case ToChannel:
		return slices.ContainsFunc(s.Channels, func(pattern string) bool { return Match(pattern, string(need.Name)) })
	case ToChannelPattern:
		return slices.Contains(s.Channels, "*") || slices.Contains(s.Channels, string(need.Name))
	case ToInspect, ToRead, ToWrite, ToUpdate:
	}
	for _, key := range s.Keys {
		if key.Permission&need.Permission != need.Permission {
			continue
		}
		if key.Pattern == "*" || !need.AllKeys && Match(key.Pattern, string(need.Name)) {
			return true
		}
	}
	return false
}

// Has reports whether any of the user's selectors meets a need, whatever the command. A nil User has everything.
func (u *User) Has(need Need) bool {
	return u == nil || slices.ContainsFunc(u.Selectors, func(s Selector) bool { return s.meets(need) })
}

// mayRun looks at the command alone.
func (u *User) mayRun(cmd *Command) bool {
	for i := range u.Selectors {
		if u.Selectors[i].allows(cmd) {
			return true
		}
	}
	return cmd.Flags.Has(NoAuth)
}
