package acl

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

var (
	errUnknownRule = errors.New("it is not a rule; a password starts with >, a command with + or -, " +
		"a key pattern with ~, a channel pattern with &, and a comment has a line of its own")
	errAfterAllKeys     = errors.New("a pattern after ~* or allkeys has no effect; put resetkeys before it")
	errAfterAllChannels = errors.New("a pattern after &* or allchannels has no effect; put resetchannels before it")
)

// A selector is a [command.Selector] while its rules are read.
type selector struct {
	command.Selector
	hasAllKeys, hasAllChannels bool
}

var allCommands = command.Rule{Allows: true, Categories: category.All}

func everything() *selector {
	s := &selector{hasAllKeys: true, hasAllChannels: true}
	s.Commands, s.Channels = []command.Rule{allCommands}, []string{"*"}
	s.Keys = []command.KeyPattern{{Pattern: "*", Permission: command.ToUpdate}}
	return s
}

func (s *selector) isEverything() bool {
	all := everything()
	return slices.Equal(s.Commands, all.Commands) && slices.Equal(s.Keys, all.Keys) && s.hasAllChannels
}

func newUser(name string, words []string) (*User, error) {
	if len(words) > maxRules {
		return nil, fmt.Errorf("a user may have at most %d rules", maxRules)
	}
	u := &User{Name: name, selectors: []*selector{{}}}
	for i := 0; i < len(words); i++ {
		var err error
		if strings.HasPrefix(words[i], "(") {
			i, err = u.addSelector(words, i)
		} else {
			err = u.apply(words[i])
		}
		if err != nil {
			return nil, ruleError(words, i, err)
		}
	}
	if !slices.ContainsFunc(u.selectors, (*selector).isEverything) {
		u.Permissions = &command.User{Name: name, Rules: u.describeSelectors()}
		for _, s := range u.selectors {
			u.Permissions.Selectors = append(u.Permissions.Selectors, s.Selector)
		}
	}
	return u, nil
}

// ruleError quotes only a rule about commands, keys or channels. Any other could be a password, or part of one.
func ruleError(words []string, i int, err error) error {
	if strings.IndexAny(words[i], "+-~%&(") == 0 && !errors.Is(err, errUnknownRule) {
		return fmt.Errorf("the rule '%s': %w", command.Excerpt([]byte(words[i])), err)
	}
	return fmt.Errorf("rule %d after the name: %w", i+1, err)
}

// addSelector reads the words in parentheses, and returns the place of the last that it read.
func (u *User) addSelector(words []string, first int) (last int, err error) {
	s := new(selector)
	for last = first; last < len(words); last++ {
		word, isEnd := strings.CutSuffix(words[last], ")")
		if last == first {
			word = word[1:]
		}
		if strings.HasSuffix(word, ")") {
			return last, errors.New("a pattern in parentheses cannot end with one; write it as [)]")
		}
		if word != "" {
			if err := s.apply(word); err != nil {
				return last, err
			}
		}
		if isEnd {
			u.selectors = append(u.selectors, s)
			return last, nil
		}
	}
	return first, errors.New("its parenthesis is not closed")
}

func (u *User) apply(rule string) error {
	switch strings.ToLower(rule) {
	case "":
	case "on":
		u.isOn = true
	case "off":
		u.isOn = false
	case "nopass":
		u.noPass, u.passwords = true, nil
	case "resetpass":
		u.noPass, u.passwords = false, nil
	case "sanitize-payload": // These two are about RESTORE, which we lack.
		u.skipSanitize = false
	case "skip-sanitize-payload":
		u.skipSanitize = true
	case "clearselectors":
		u.selectors = u.selectors[:1]
	case "reset":
		*u = User{Name: u.Name, selectors: []*selector{{}}}
	default:
		if strings.IndexAny(rule, "><#!") == 0 {
			return u.applyPassword(rule[0], rule[1:])
		}
		return u.selectors[0].apply(rule)
	}
	return nil
}

func (u *User) applyPassword(sign byte, text string) error {
	sum := sha256.Sum256([]byte(text))
	switch {
	case sign == '#' || sign == '!':
		decoded, err := hex.DecodeString(text)
		if err != nil || len(decoded) != len(sum) {
			return errors.New("a password's hash must be its SHA-256, in 64 hex digits; " +
				"a comment has a line of its own")
		}
		sum = digest(decoded)
	case text == "" || len(text) > longestPassword:
		return fmt.Errorf("a password must have 1 to %d bytes, with no space before it; for none, write nopass",
			longestPassword)
	}
	at, adds := slices.Index(u.passwords, sum), sign == '>' || sign == '#'
	switch {
	case adds && at < 0:
		u.noPass, u.passwords = false, append(u.passwords, sum)
	case !adds && at < 0:
		return errors.New("it removes a password that the user does not have")
	case !adds:
		u.passwords = slices.Delete(u.passwords, at, at+1)
	}
	return nil
}

func (s *selector) apply(rule string) error {
	switch lower := strings.ToLower(rule); {
	case lower == "allkeys" || rule == "~*":
		s.Keys, s.hasAllKeys = everything().Keys, true
	case lower == "resetkeys":
		s.Keys, s.hasAllKeys = nil, false
	case lower == "allchannels" || rule == "&*":
		s.Channels, s.hasAllChannels = everything().Channels, true
	case lower == "resetchannels":
		s.Channels, s.hasAllChannels = nil, false
	case lower == "allcommands" || lower == "+@all":
		s.Commands = everything().Commands
	case lower == "nocommands" || lower == "-@all":
		s.Commands = nil
	case rule[0] == '~' || rule[0] == '%':
		return s.addKeys(rule)
	case rule[0] == '&':
		return s.addChannels(rule[1:])
	case rule[0] == '+' || rule[0] == '-':
		return s.addCommands(rule[0] == '+', lower[1:])
	default:
		return errUnknownRule
	}
	return nil
}

var keyPermissions = map[string]command.Permission{
	"": command.ToUpdate, "%RW": command.ToUpdate, "%WR": command.ToUpdate, "%R": command.ToRead, "%W": command.ToWrite,
}

func (s *selector) addKeys(rule string) error {
	prefix, pattern, hasPattern := strings.Cut(rule, "~")
	permission, isKnown := keyPermissions[strings.ToUpper(prefix)]
	switch {
	case !hasPattern || !isKnown:
		return errors.New("a key pattern starts with ~, %R~, %W~ or %RW~")
	case s.hasAllKeys:
		return errAfterAllKeys
	}
	if at := slices.IndexFunc(s.Keys, func(key command.KeyPattern) bool { return key.Pattern == pattern }); at >= 0 {
		s.Keys[at].Permission |= permission
	} else {
		s.Keys = append(s.Keys, command.KeyPattern{Pattern: pattern, Permission: permission})
	}
	return checkPattern(pattern)
}

func (s *selector) addChannels(pattern string) error {
	if s.hasAllChannels {
		return errAfterAllChannels
	}
	if !slices.Contains(s.Channels, pattern) {
		s.Channels = append(s.Channels, pattern)
	}
	return checkPattern(pattern)
}

// checkPattern refuses such characters as a no-break space, which would join two rules into one pattern unseen.
func checkPattern(pattern string) error {
	if strings.ContainsFunc(pattern, isUnseen) {
		return errors.New("a pattern may have no spaces or characters that cannot be seen; ? matches any byte")
	}
	return command.CheckPattern([]byte(pattern))
}

func isUnseen(r rune) bool { return !unicode.IsPrint(r) }

// addCommands drops the earlier rules that the new one overrides, as Redis does. Check looks at the name later.
func (s *selector) addCommands(allows bool, name string) error {
	rule := command.Rule{Allows: allows, FullName: name}
	if group, isCategory := strings.CutPrefix(name, "@"); isCategory {
		rule = categoryRule(allows, group)
	}
	if name == "" || name == "@" || strings.Contains(name, ")") {
		return errors.New("a command or an @category must follow the sign, with no space between them")
	}
	s.Commands = slices.DeleteFunc(s.Commands, func(earlier command.Rule) bool {
		// Taking @connection away covers more than giving it does, so a later grant does not override it.
		isWider := allows && !earlier.Allows && rule.Categories == category.Connection
		return subject(earlier) == name && !isWider || strings.HasPrefix(earlier.FullName, name+"|")
	})
	s.Commands = append(s.Commands, rule)
	return nil
}
