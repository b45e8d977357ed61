package server

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

// The filters of CLIENT KILL.
var (
	killIDArg = &command.Arg{
		Name: "id", Token: "ID", Kind: command.Integer, Min: 1, Max: math.MaxInt64,
		Invalid: command.Errorf("client-id should be greater than 0"),
	}
	killAgeArg = &command.Arg{
		Name: "seconds", Token: "MAXAGE", Kind: command.Integer, Min: 1, Max: math.MaxInt64,
		Invalid:    command.Errorf("maxage is not an integer or out of range"),
		OutOfRange: command.Errorf("maxage should be greater than 0"),
	}
	killTypeArg  = &command.Arg{Name: "type", Token: "TYPE"}
	killUserArg  = &command.Arg{Name: "username", Token: "USER"}
	killAddrArg  = &command.Arg{Name: "ip:port", Token: "ADDR"}
	killLocalArg = &command.Arg{Name: "ip:port", Token: "LADDR"}
	skipMeArg    = &command.Arg{Name: "skipme", Token: "SKIPME", Kind: command.Choice, Choices: []string{"YES", "NO"}}

	// The old form is one word, which the grammar cannot tell from a filter.
	// So the filters have a grammar of their own.
	killWordsArg = &command.Arg{Name: "filter", Multiple: true}
	killFilters  = command.NewRegistry(command.Family{Specs: []command.Spec{{
		Name: "KILL", Flags: command.LikeRedis,
		Args: []*command.Arg{killIDArg, killTypeArg, killUserArg, killAddrArg, killLocalArg, skipMeArg, killAgeArg},
	}}}).Named("KILL")
)

// clientTypes gives each of Redis's types of client its flag in CLIENT LIST.
var clientTypes = map[string]string{"normal": "N", "pubsub": "P", "master": "M", "replica": "S", "slave": "S"}

func killCommand() command.Spec {
	return command.Spec{
		Name:    "KILL",
		Summary: "Closes this server's connections that match all the filters, and gives their number.",
		Details: "The filters are `ID id`, `TYPE normal|pubsub`, `USER username`, `ADDR ip:port`, `LADDR ip:port`, " +
			"`MAXAGE seconds` and `SKIPME YES|NO`. " +
			"With only an `ip:port` it answers OK, or an error if nobody has that. " +
			"A command that was running may or may not have had its effect.",
		Args:   []*command.Arg{killWordsArg},
		Access: command.In(category.Operator | category.Connection).TouchesNothing(),
		Run:    clientKill,
	}
}

func clientKill(call *command.Call) error {
	if _, err := call.Block(); err != nil {
		return err
	}
	self, words := sessionOf(call), call.List(killWordsArg)
	if len(words) == 1 {
		if self.killAll(func(s *session) bool { return s.remote == string(words[0]) }) == 0 {
			return command.Errorf("No such client")
		}
		call.Reply.OK()
		return nil
	}
	return killFilters.Parse(call.Words[1:], func(filters *command.Call) error {
		if err := self.server.checkFilters(filters); err != nil {
			return err
		}
		skipsSelf := filters.Choice(skipMeArg) != "NO"
		call.Reply.Int(self.killAll(func(s *session) bool { return s.matches(filters) && (s != self || !skipsSelf) }))
		return nil
	})
}

func (srv *Server) checkFilters(filters *command.Call) error {
	user := filters.Text(killUserArg)
	switch {
	case filters.Has(killTypeArg) && clientTypes[strings.ToLower(filters.Text(killTypeArg))] == "":
		return command.Errorf("Unknown client type '%s'", command.Excerpt(filters.Bytes(killTypeArg)))
	case filters.Has(killUserArg) && user != command.PeerUser && srv.users.Load().Named(user) == nil:
		return command.Errorf("No such user '%s'", command.Excerpt([]byte(user)))
	}
	return nil
}

func (s *session) matches(filters *command.Call) bool {
	l, age := s.currentLabels(), (s.server.uptime()-s.connected)/time.Second
	is := func(arg *command.Arg, value string) bool { return !filters.Has(arg) || filters.Text(arg) == value }
	return is(killAddrArg, s.remote) && is(killLocalArg, s.local) && is(killUserArg, l.shownUser()) &&
		filters.IntOr(killIDArg, int64(s.id)) == int64(s.id) && int64(age) >= filters.Int(killAgeArg) &&
		(!filters.Has(killTypeArg) || clientTypes[strings.ToLower(filters.Text(killTypeArg))] == l.flags())
}

// killAll closes the chosen connections. If this session is among them, it gets its reply first.
func (s *session) killAll(isChosen func(*session) bool) (count int64) {
	for _, other := range s.server.liveSessions() {
		if !isChosen(other) {
			continue
		}
		count++
		if other == s {
			s.quitting = true
		} else {
			other.kill()
		}
	}
	return count
}

// liveSessions leaves out those that have been killed, and whose command has yet to notice.
func (srv *Server) liveSessions() []*session {
	return slices.DeleteFunc(srv.allSessions(), func(s *session) bool { return s.ctx.Err() != nil })
}

// kill closes the connection from any goroutine. If it has no driver yet, admit does that.
func (s *session) kill() {
	s.cancel()
	s.signalHangup()
	if s.hasWire.Load() {
		s.wire.abort()
	}
}
