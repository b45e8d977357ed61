package command

import (
	"slices"

	"github.com/nextid-project/nextid/internal/command/category"
)

// Access is what a user needs in order to run a command. It starts with [In], and then says what the command touches:
//
//	command.In(category.Write | category.Slow).Updates(sourceArg).Writes(targetArg)
//	command.In(category.Connection | category.Fast).TouchesNothing()
//
// Keys, queues, schedules, series, pools and link keys are all keys here: a user's key patterns cover them alike.
// A command that has not said what it touches is refused to every user who has any restriction.
type Access struct {
	Categories category.Set

	isDeclared, checksAtRunTime, isForPeers bool

	args     []argAccess
	allKeys  Permission
	spelling func([]byte) []byte
	more     func(*Call) []Need
}

type argAccess struct {
	arg        *Arg
	permission Permission
}

// A Permission is a way to use a name.
type Permission uint8

// The permissions. Those on keys follow Redis's key specifications.
const (
	// ToRead is for a reply that shows what a key holds.
	ToRead Permission = 1 << iota
	// ToWrite is for making, changing or removing a key.
	ToWrite
	// ToChannel is for publishing or subscribing to a channel.
	ToChannel
	// ToChannelPattern is for subscribing to a pattern, which must be one of the user's own, letter for letter.
	ToChannelPattern

	// ToUpdate is for a change whose reply shows what a key holds or held.
	ToUpdate = ToRead | ToWrite
	// ToInspect is for a key's existence, type or size. Any pattern that matches the key gives it.
	ToInspect Permission = 0
)

// A Need is a Permission on one name, or on all keys.
type Need struct {
	Permission Permission
	Name       []byte
	AllKeys    bool
}

// In starts the Access of a command that is in some ACL categories.
func In(categories category.Set) Access { return Access{Categories: categories} }

// TouchesNothing says that the command uses no key and no channel.
func (a Access) TouchesNothing() Access {
	a.isDeclared = true
	return a
}

// Needs says that the arguments are names, on which the user needs a Permission. Of a Block, those are its Key parts.
func (a Access) Needs(permission Permission, args ...*Arg) Access {
	a.isDeclared, a.args = true, slices.Clip(a.args)
	for _, arg := range args {
		a.args = append(a.args, argAccess{arg, permission})
	}
	return a
}

// Reads is Needs with ToRead.
func (a Access) Reads(args ...*Arg) Access { return a.Needs(ToRead, args...) }

// Writes is Needs with ToWrite.
func (a Access) Writes(args ...*Arg) Access { return a.Needs(ToWrite, args...) }

// Updates is Needs with ToUpdate.
func (a Access) Updates(args ...*Arg) Access { return a.Needs(ToUpdate, args...) }

// Inspects is Needs with ToInspect.
func (a Access) Inspects(args ...*Arg) Access { return a.Needs(ToInspect, args...) }

// NeedsAllKeys says that the command reaches all the data, to read it, to write it or both.
func (a Access) NeedsAllKeys(permission Permission) Access {
	a.isDeclared, a.allKeys = true, permission
	return a
}

// Spelled is for a command that normalizes its names, so that they are checked in the form that it will use.
func (a Access) Spelled(spelling func(word []byte) []byte) Access {
	a.spelling = spelling
	return a
}

// AlsoNeeds adds needs that depend on the request's other arguments.
func (a Access) AlsoNeeds(needs func(*Call) []Need) Access {
	a.isDeclared, a.more = true, needs
	return a
}

// ChecksAtRunTime says that the handler comes upon names that the request does not hold. It asks
// [Call.Require] before it uses one, or [Call.Permits] before it lists one, or runs other commands with [Call.Run].
func (a Access) ChecksAtRunTime() Access {
	a.isDeclared, a.checksAtRunTime = true, true
	return a
}

// ForPeers is the Access of a command that only the other servers of a cluster may send. No rule gives it to a user.
func ForPeers() Access {
	return Access{Categories: category.Operator, isDeclared: true, isForPeers: true}
}

// IsDeclared reports whether the command has said what it touches.
func (a *Access) IsDeclared() bool { return a.isDeclared }

// IsForPeers reports whether the Access is that of [ForPeers].
func (a *Access) IsForPeers() bool { return a.isForPeers }

// PermissionOn gives what was declared of an argument.
func (a *Access) PermissionOn(arg *Arg) (permission Permission, isName bool) {
	for _, each := range a.args {
		if each.arg == arg {
			return each.permission, true
		}
	}
	return 0, false
}

func (a *Access) hasNames() bool { return len(a.args) > 0 || a.allKeys != 0 || a.more != nil }

// firstUnmet finds a need of the parsed request that a Selector does not meet.
func (c *Call) firstUnmet(selector *Selector) (need Need, found bool) {
	access := &c.Command.Access
	need = Need{Permission: access.allKeys, AllKeys: true}
	if access.allKeys != 0 && !selector.meets(need) {
		return need, true
	}
	for _, each := range access.args {
		names, parts := c.List(each.arg), each.arg.Parts
		if c.Command.Flags.Has(CountsKeys) {
			names = c.Command.Keys(c.Words)
		}
		for i, name := range names {
			if len(parts) > 0 && parts[i%len(parts)].Kind != Key {
				continue
			}
			if access.spelling != nil {
				name = access.spelling(name)
			}
			need = Need{Permission: each.permission, Name: name}
			if !selector.meets(need) {
				return need, true
			}
		}
	}
	if access.more != nil {
		for _, need := range access.more(c) {
			if !selector.meets(need) {
				return need, true
			}
		}
	}
	return Need{}, false
}
