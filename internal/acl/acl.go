// Package acl reads Redis's ACL file: who may log in, and what each user may do.
// Package command holds the permissions that come out of it, and checks requests against them.
package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
)

// DefaultUser is the user of a client that names none.
const DefaultUser = "default"

const (
	maxUsers = 10_000
	// maxRules bounds one user's rules, since a check may look at them all.
	maxRules = 4096
	// A client that has not logged in may send only short words.
	longestName, longestPassword = 256, 4096
)

// Users is all of a server's users. It never changes; a reload makes another.
type Users struct {
	file   string
	byName map[string]*User
}

// A User is one line of the file.
type User struct {
	Name string
	// Permissions is nil if the user may do everything.
	Permissions *command.User

	line                       int // 0 for a default user that the file leaves out
	isOn, noPass, skipSanitize bool
	passwords                  []digest
	// selectors starts with the rules that are not in parentheses.
	selectors []*selector
}

type digest = [sha256.Size]byte

// WithPassword returns only the default user, who may do everything. The password may be empty, for none.
func WithPassword(password string) *Users {
	return &Users{byName: map[string]*User{DefaultUser: newDefault(password)}}
}

func newDefault(password string) *User {
	u := &User{Name: DefaultUser, isOn: true, noPass: password == "", selectors: []*selector{everything()}}
	if password != "" {
		u.passwords = []digest{sha256.Sum256([]byte(password))}
	}
	return u
}

// Parse reads a file's text. The password is the default user's, unless the file has that user.
// An error names the file and the line, and quotes nothing that could be a password.
func Parse(file, text, password string) (*Users, error) {
	users := &Users{file: file, byName: map[string]*User{}}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
		if len(words) == 0 || words[0][0] == '#' {
			continue
		}
		if err := users.add(i+1, words); err != nil {
			return nil, users.errorAt(i+1, err)
		}
	}
	switch own := users.byName[DefaultUser]; {
	case len(users.byName) == 0:
		return nil, fmt.Errorf("%s holds no users; it may have been emptied by mistake", file)
	case own == nil:
		users.byName[DefaultUser] = newDefault(password)
	case password != "" && (own.noPass || !own.accepts([]byte(password))):
		err := errors.New("the default user here does not agree with requirepass; keep one of them")
		return nil, users.errorAt(own.line, err)
	}
	return users, nil
}

func (users *Users) errorAt(line int, err error) error {
	return fmt.Errorf("%s, line %d: %w", users.file, line, err)
}

func (users *Users) add(line int, words []string) error {
	if strings.Contains(strings.Join(words[:min(2, len(words))], ""), "\u00a0") {
		return errors.New("it has no-break spaces, as text from a web page may; type plain ones")
	}
	if len(words) < 2 || !strings.EqualFold(words[0], "user") {
		return errors.New("a line must start with the word user and a name, and hold all of that user's rules")
	}
	name := words[1]
	switch earlier := users.byName[name]; {
	case earlier != nil:
		return fmt.Errorf("the user %s is on line %d already", name, earlier.line)
	case name == command.PeerUser:
		return fmt.Errorf("the name %s is kept for the servers of a cluster", name)
	case len(name) > longestName || strings.ContainsFunc(name, isUnseen):
		return fmt.Errorf("a user's name must have at most %d bytes, and no spaces or characters that cannot be seen",
			longestName)
	case len(users.byName) == maxUsers:
		return fmt.Errorf("there may be at most %d users", maxUsers)
	}
	user, err := newUser(name, words[2:])
	if err != nil {
		return err
	}
	user.line, users.byName[name] = line, user
	return nil
}

// ParseRules reads the Rules of a [command.User] that another server has sent.
func ParseRules(name, rules string) (*command.User, error) {
	user, err := newUser(name, strings.Split(rules, " "))
	if err != nil {
		return nil, err
	}
	return user.Permissions, nil
}

// Named returns a user, or nil if there is none of that name.
func (users *Users) Named(name string) *User { return users.byName[name] }

// All returns the users, sorted by name.
func (users *Users) All() []*User {
	return slices.SortedFunc(maps.Values(users.byName), func(a, b *User) int { return strings.Compare(a.Name, b.Name) })
}

// IsOpen reports whether a client is the default user without logging in.
func (users *Users) IsOpen() bool {
	user := users.byName[DefaultUser]
	return user.isOn && user.noPass
}

// IsOpenOnPurpose reports whether IsOpen holds because the file says so, and not for want of a password.
func (users *Users) IsOpenOnPurpose() bool {
	return users.IsOpen() && users.byName[DefaultUser].line > 0
}

// LogIn returns nil unless the user exists, is on and has that password.
func (users *Users) LogIn(name string, password []byte) *User {
	user := users.byName[name]
	if user == nil {
		user = new(User) // It takes as long to refuse as a known name does.
	}
	if !user.accepts(password) {
		return nil
	}
	return user
}

func (u *User) accepts(password []byte) bool {
	if u.noPass {
		return u.isOn
	}
	given, matches := sha256.Sum256(password), 0
	for _, wanted := range u.passwords {
		matches |= subtle.ConstantTimeCompare(given[:], wanted[:])
	}
	return u.isOn && matches == 1
}

// IsOn reports whether the user exists and may be logged in.
func (u *User) IsOn() bool { return u != nil && u.isOn }
