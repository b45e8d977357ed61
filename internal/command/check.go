package command

import (
	"fmt"
	"slices"
)

// NoPermission says that the user may not do this.
const NoPermission Code = "NOPERM"

var errNotPeer = NoPermission.Errorf("only the other servers of a cluster may send this")

// A Denial is the error of a request that its user may not make.
type Denial struct {
	User string
	// Reason is "command", "key" or "channel", and Object is its name, as ACL LOG gives them.
	Reason, Object string
	// NeedsAllKeys is set if no single key is at fault. Object is then "*".
	NeedsAllKeys bool
	InScript     bool
}

// ReplyCode gives the code.
func (*Denial) ReplyCode() string { return string(NoPermission) }

// Error names no key or channel, since the user may not know it.
func (d *Denial) Error() string {
	if d.Reason == "command" || d.NeedsAllKeys {
		return d.InFull()
	}
	return "No permissions to access a " + d.Reason
}

// InFull is Error with the name of the key or channel, for an administrator.
func (d *Denial) InFull() string {
	switch {
	case d.Reason == "command":
		return fmt.Sprintf("User %s has no permissions to run the '%s' command", d.User, d.Object)
	case d.NeedsAllKeys:
		return fmt.Sprintf("User %s has no permissions to access all keys, which this request needs", d.User)
	}
	return fmt.Sprintf("User %s has no permissions to access the '%s' %s", d.User, d.Object, d.Reason)
}

// Check is [Call.Run] without the handler. It is for a request that will run later or elsewhere, and
// fails with a [Denial], or with the error of arguments that cannot be read, and so cannot be checked.
func (c *Call) Check(cmd *Command, words [][]byte) error {
	if c.User() == nil && !cmd.Access.isForPeers {
		return nil
	}
	return c.RunWith(func(*Call) error { return nil }, cmd, words)
}

// DryRun is Check for a client with these permissions. Nobody hears of a Denial.
func (u *User) DryRun(cmd *Command, words [][]byte) error {
	if u == nil && !cmd.Access.isForPeers {
		return nil
	}
	call := Call{Client: dryClient{user: u}, Reply: new(Reply)}
	return call.Check(cmd, words)
}

// Parse reads words by a command's grammar, for a handler whose request has a part with a grammar of its own.
func (c *Command) Parse(words [][]byte, read func(*Call) error) error {
	call := Call{Client: dryClient{}, Reply: new(Reply)}
	return call.RunWith(read, c, words)
}

// MustAccompany reports whether another server needs the user's permissions in order to run steps that were
// checked here.
func (u *User) MustAccompany(steps []Step) bool {
	return u != nil && slices.ContainsFunc(steps, func(step Step) bool {
		return step.Command.Access.checksAtRunTime || step.mayHaveToken() || u.DryRun(step.Command, step.Words) != nil
	})
}

// mayHaveToken reports whether the step may have ONCE, whose token is bound to the user's name.
func (s Step) mayHaveToken() bool {
	isOnce := func(word []byte) bool { return IsWord(word, "ONCE") }
	return s.Command.Flags.Has(TakesOnce) && slices.ContainsFunc(s.Words, isOnce)
}

// A dryClient has only what a check asks for.
type dryClient struct {
	Client
	user *User
}

func (dryClient) IsPeer() bool   { return false }
func (dryClient) Denied(*Denial) {}
func (c dryClient) User() *User  { return c.user }

// checkCommand and checkNames are the one place where a request meets its user's permissions.
func (c *Call) checkCommand(user *User) error {
	if c.Command.Access.isForPeers && (!c.IsPeer() || c.InScript) {
		return errNotPeer
	}
	if user == nil || c.Command.Access.isForPeers || user.mayRun(c.Command) {
		return nil
	}
	return c.deny(user, &Denial{Reason: "command", Object: c.Command.FullName})
}

func (c *Call) checkNames(user *User, found ...Need) error {
	need, isMet := c.meets(user, found)
	switch {
	case isMet:
		return nil
	case need.AllKeys:
		return c.deny(user, &Denial{Reason: "key", Object: "*", NeedsAllKeys: true})
	case need.Permission == ToChannel || need.Permission == ToChannelPattern:
		return c.deny(user, &Denial{Reason: "channel", Object: Excerpt(need.Name)})
	}
	return c.deny(user, &Denial{Reason: "key", Object: Excerpt(need.Name)})
}

// meets looks for one selector that allows the command, the request's names, and those that the handler has found.
func (c *Call) meets(user *User, found []Need) (unmet Need, isMet bool) {
	for i := range user.Selectors {
		selector := &user.Selectors[i]
		if !selector.allows(c.Command) {
			continue
		}
		need, isLacking := c.firstUnmet(selector)
		for j := 0; j < len(found) && !isLacking; j++ {
			need, isLacking = found[j], !selector.meets(found[j])
		}
		if !isLacking {
			return Need{}, true
		}
		unmet = need
	}
	return unmet, false
}

func (c *Call) deny(user *User, denial *Denial) error {
	denial.User, denial.InScript = user.Name, c.InScript
	c.Denied(denial)
	if c.InScript {
		return Errorf("ACL failure in script: %w", denial)
	}
	return denial
}

// Require fails with a [Denial] unless the user has a Permission on a name that the handler has found.
func (c *Call) Require(permission Permission, name string) error {
	user := c.User()
	if user == nil {
		return nil
	}
	return c.checkNames(user, Need{Permission: permission, Name: []byte(name)})
}

// Permits is Require for a listing, which leaves a name out rather than fail.
func (c *Call) Permits(permission Permission, name string) bool {
	user := c.User()
	if user == nil {
		return true
	}
	_, isMet := c.meets(user, []Need{{Permission: permission, Name: []byte(name)}})
	return isMet
}

// PermitsAllKeys reports whether Permits would hold for any key.
func (c *Call) PermitsAllKeys(permission Permission) bool {
	user := c.User()
	if user == nil {
		return true
	}
	_, isMet := c.meets(user, []Need{{Permission: permission, AllKeys: true}})
	return isMet
}
