package server

import (
	"crypto/sha256"
	"crypto/subtle"

	"github.com/nextid-project/nextid/internal/acl"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/pubsub"
)

// A login is who a session's client is. Its invariants are these.
//
//   - The permissions come from one version of the users, and change only between two requests.
//   - Each turn starts by looking at the current version, so no reload is missed, even during a login.
//   - A reload also ends the connections that may have no further turn for a long time.
type login struct {
	authenticated bool
	isPeer        bool
	userName      string
	user          *command.User // nil if it may do everything
	users         *acl.Users    // the version that it came from
}

// SetUsers replaces the users, and ends the connections of those that are gone or off.
// If a rule names an unknown command or category, it changes nothing.
func (srv *Server) SetUsers(users *acl.Users) error {
	// A sentinel lacks most commands. It is given users that the main port has accepted.
	if err := users.Check(srv.registry); err != nil && !srv.isSentinel() {
		return err
	}
	srv.users.Store(users)
	for _, s := range srv.allSessions() {
		if !s.mayStay(users) {
			s.kill()
		} else if s.currentLabels().isSubscriber && s.hasWire.Load() {
			s.wire.wake() // Its next turn looks at its channels.
		}
	}
	return nil
}

// mayStay reports whether the users still allow the connection, and any request that it waits in.
// It may be called from any goroutine.
func (s *session) mayStay(users *acl.Users) bool {
	s.labelsMu.Lock() // The words of the waiting request are valid while this is held.
	defer s.labelsMu.Unlock()
	l := &s.labels
	if l.user == "" || l.user == command.PeerUser || l.isLoadingUsers {
		return true
	}
	user := users.Named(l.user)
	if !user.IsOn() {
		return false
	}
	return l.waiting.Command == nil || user.Permissions.DryRun(l.waiting.Command, l.waiting.Words) == nil
}

// noteWait lets a reload end a wait that is no longer permitted, before it can take a job or a lock.
func (s *session) noteWait() {
	if s.waited || !s.mayBlock || s.call.Words == nil {
		return
	}
	s.waited = true
	s.describe(func(l *labels) { l.waiting = command.Step{Command: s.call.Command, Words: s.call.Words} })
	if users := s.server.users.Load(); users != s.users && !s.mayStay(users) {
		s.kill()
	}
}

func (s *session) endWait() {
	if s.waited {
		s.waited = false
		s.describe(func(l *labels) { l.waiting = command.Step{} })
	}
}

// refreshLogin takes up the permissions of a reload, or ends the session if those no longer allow it.
func (s *session) refreshLogin() {
	users := s.server.users.Load()
	if users == s.users || !s.authenticated || s.isPeer {
		return
	}
	user := users.Named(s.userName)
	if !user.IsOn() || !s.server.isSentinel() && !s.subscriber.isPermitted(user.Permissions) {
		s.login, s.quitting = login{}, true
		return
	}
	s.user, s.users = user.Permissions, users
}

// isPermitted reports whether a user may have all of the subscriptions.
func (sub *subscriber) isPermitted(user *command.User) bool {
	for kind := range pubsub.Kinds {
		for _, name := range sub.all(kind) {
			if !user.Has(command.Need{Permission: permissionFor(kind), Name: []byte(name)}) {
				return false
			}
		}
	}
	return true
}

func (s *session) setLogin(l login) {
	if l.userName != s.userName {
		s.describe(func(shown *labels) { shown.user = l.userName })
	}
	s.login = l
}

// logOut gives the session the login of a new connection.
func (s *session) logOut() {
	users := s.server.users.Load()
	if users.IsOpen() {
		s.setLogin(loginOf(users, users.Named(acl.DefaultUser)))
	} else {
		s.setLogin(login{})
	}
}

func loginOf(users *acl.Users, user *acl.User) login {
	return login{authenticated: true, userName: user.Name, user: user.Permissions, users: users}
}

// logIn leaves the session as it was if it fails. Another server's login does not depend on the users.
func (s *session) logIn(name string, password []byte) error {
	if wanted := s.server.options.PeerPassword; name == command.PeerUser && wanted != "" && isSame(password, wanted) {
		s.setLogin(login{authenticated: true, isPeer: true, userName: name})
		return nil
	}
	users := s.server.users.Load()
	user := users.LogIn(name, password)
	if user == nil {
		return errWrongPass
	}
	s.setLogin(loginOf(users, user))
	return nil
}

// isSame compares hashes, which hides the password's length as well.
func isSame(given []byte, wanted string) bool {
	a, b := sha256.Sum256(given), sha256.Sum256([]byte(wanted))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// User implements command.Client.
func (s *session) User() *command.User { return s.user }

var (
	callerNameArg  = &command.Arg{Name: "user"}
	callerRulesArg = &command.Arg{Name: "rules"}
)

func actAsCommand() command.Spec {
	return command.Spec{
		Name:    command.ActAs,
		Summary: "Gives a forwarded transaction its caller's permissions; only the servers of a cluster may send it.",
		Args:    []*command.Arg{callerNameArg, callerRulesArg},
		Flags:   command.NotQueued,
		Access:  command.ForPeers(),
		Run:     actAs,
	}
}

// actAs takes the rules from the request, since this server's own file may be older or newer than the caller's.
func actAs(call *command.Call) (err error) {
	tx := sessionOf(call).multi
	if tx == nil {
		return command.Errorf("%s without MULTI", command.ActAs)
	}
	tx.caller, err = acl.ParseRules(call.Text(callerNameArg), call.Text(callerRulesArg))
	tx.doomed = tx.doomed || err != nil
	call.Reply.OK()
	return err
}
