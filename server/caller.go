package server

import (
	"cmp"
	"context"
	"strings"

	"github.com/nextid-project/nextid/internal/acl"
	"github.com/nextid-project/nextid/internal/command"
)

// Call implements command.Caller. The reply is valid until the session next writes.
func (s *session) Call(login command.Login, words [][]byte) ([]byte, error) {
	if err := s.LogIn(login); err != nil {
		return nil, err
	}
	cmd, err := s.server.registry.Resolve(words)
	if cmd != nil && cmd.NeedsConnection() {
		name := strings.ToUpper(strings.ReplaceAll(cmd.FullName, "|", " "))
		return nil, command.Errorf("%s is about a connection, so it needs a Redis client; "+
			"here each request stands alone", name)
	}
	if err != nil {
		return nil, err
	}
	start := s.reply.Len()
	s.reply.RESP3, s.mayShare, s.call.NeedsReply = true, false, true
	err = s.dispatch(words)
	reply := s.reply.Buffer[start:]
	s.reply.Truncate(start)
	return reply, err
}

// LogIn logs a caller in for one request. Nothing remains of an earlier request's login.
func (s *session) LogIn(login command.Login) error {
	s.authenticated = false
	if login.User == command.PeerUser {
		return errWrongPass
	}
	name := cmp.Or(login.User, acl.DefaultUser)
	err := s.logIn(name, login.Password)
	if err != nil && login.User == "" && len(login.Password) == 0 {
		return errNoAuth
	}
	if err != nil {
		s.noteBadLogin(name, "auth")
	}
	return err
}

// Caller returns a way to run commands from any goroutine. Each call may wait, until ctx
// ends, and returns only once its reply is durable.
func (srv *Server) Caller(ctx context.Context) command.Caller { return &blockingCaller{srv, ctx} }

type blockingCaller struct {
	server *Server
	ctx    context.Context
}

// Call gives the command a session of its own, which has no wire and is not listed.
func (c *blockingCaller) Call(login command.Login, words [][]byte) (reply []byte, err error) {
	s := &session{server: c.server, hangup: make(chan struct{}), mayBlock: true}
	s.ctx, s.cancel = context.WithCancel(c.ctx)
	defer s.cancel()
	s.meter.server, s.call = c.server, command.Call{Client: s, Reply: &s.reply}
	defer context.AfterFunc(c.ctx, s.signalHangup)()
	defer s.releaseReply()

	s.startTurn()
	reply, err = s.Call(login, words)
	s.meter.flush()
	for _, w := range s.held.waits {
		err = cmp.Or(w.log.Flush(w.position), err)
	}
	if err != nil {
		return nil, err
	}
	return append([]byte(nil), reply...), nil
}
