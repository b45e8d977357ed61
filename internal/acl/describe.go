package acl

import (
	"encoding/hex"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

// String is the user's line of ACL LIST, which is also a line for the file.
func (u *User) String() string {
	words := append([]string{"user", u.Name}, u.flags()...)
	for _, sum := range u.passwords {
		words = append(words, "#"+hex.EncodeToString(sum[:]))
	}
	return strings.Join(append(words, u.describeSelectors()), " ")
}

// Describe writes the reply of ACL GETUSER.
func (u *User) Describe(reply *command.Reply) {
	flags := u.flags()
	reply.Map(6)
	reply.Text("flags")
	reply.Set(len(flags))
	for _, flag := range flags {
		reply.Text(flag)
	}
	reply.Text("passwords")
	reply.Array(len(u.passwords))
	for _, sum := range u.passwords {
		reply.Text(hex.EncodeToString(sum[:]))
	}
	u.selectors[0].describe(reply)
	reply.Text("selectors")
	reply.Array(len(u.selectors) - 1)
	for _, s := range u.selectors[1:] {
		reply.Map(3)
		s.describe(reply)
	}
}

func (u *User) flags() []string {
	flags := []string{"off"}
	if u.isOn {
		flags[0] = "on"
	}
	if u.noPass {
		flags = append(flags, "nopass")
	}
	if u.skipSanitize {
		return append(flags, "skip-sanitize-payload")
	}
	return append(flags, "sanitize-payload")
}

func (u *User) describeSelectors() string {
	parts := []string{u.selectors[0].String()}
	for _, s := range u.selectors[1:] {
		parts = append(parts, "("+s.String()+")")
	}
	return strings.Join(parts, " ")
}

func (s *selector) describe(reply *command.Reply) {
	reply.TextField("commands", strings.Join(s.commandRules(), " "))
	reply.TextField("keys", strings.Join(s.keyRules(), " "))
	reply.TextField("channels", strings.Join(s.channelRules(), " "))
}

func (s *selector) String() string {
	channels := s.channelRules()
	if !s.hasAllChannels {
		channels = slices.Insert(channels, 0, "resetchannels")
	}
	return strings.Join(slices.Concat(s.keyRules(), channels, s.commandRules()), " ")
}

var keyPrefixes = map[command.Permission]string{command.ToUpdate: "~", command.ToRead: "%R~", command.ToWrite: "%W~"}

func (s *selector) keyRules() (rules []string) {
	for _, key := range s.Keys {
		prefix := keyPrefixes[key.Permission]
		if prefix+key.Pattern == "~*" && len(s.Keys) > 1 { // No pattern may follow a plain ~*.
			prefix = "%RW~"
		}
		rules = append(rules, prefix+key.Pattern)
	}
	return rules
}

func (s *selector) channelRules() (rules []string) {
	for _, pattern := range s.Channels {
		rules = append(rules, "&"+pattern)
	}
	return rules
}

func (s *selector) commandRules() (rules []string) {
	if len(s.Commands) == 0 || s.Commands[0] != allCommands {
		rules = []string{"-@all"}
	}
	for _, rule := range s.Commands {
		rules = append(rules, spell(rule))
	}
	return rules
}

func spell(rule command.Rule) string {
	if rule.Allows {
		return "+" + subject(rule)
	}
	return "-" + subject(rule)
}

// subject is a rule without its sign.
func subject(rule command.Rule) string {
	switch {
	case rule.FullName != "":
		return rule.FullName
	case rule.Group != "":
		return "@" + rule.Group
	case rule.Categories == category.All:
		return "@all"
	}
	return "@" + rule.Categories.Names()[0]
}
