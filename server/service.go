package server

import (
	"context"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/command"
)

// serviceState is what a session has if it speaks a Service's protocol in place of RESP.
type serviceState struct {
	service *command.Service
	codec   command.Protocol
	// deadline is when, by Server.uptime, to stop waiting for a request.
	deadline   atomic.Int64
	midRequest bool
}

// ServeProtocol is [Server.Serve] for clients that do not speak RESP.
func (srv *Server) ServeProtocol(listener net.Listener, service *command.Service) {
	srv.serve(listener, service)
}

// protocolOf gives a new connection its Protocol, which for RESP is nil.
func protocolOf(service *command.Service) command.Protocol {
	if service == nil {
		return nil
	}
	return service.NewProtocol()
}

// speak sets a new session up for a Service, or with nil for RESP.
func (s *session) speak(service *command.Service) {
	if service != nil {
		s.service, s.codec = service, service.NewProtocol()
		s.deadline.Store(int64(s.connected + service.RequestTimeout))
	}
}

// nextRequest returns the next whole request, or nil. That of a Service is a single word.
func (s *session) nextRequest() ([][]byte, error) {
	if s.codec == nil {
		return s.inbox.next(s.limits())
	}
	input, size := s.inbox.unframed(), 0
	if len(input) > 0 {
		isLast := s.inputEnded && s.inputErr == nil && len(s.inbox.backlog) == 0
		var err error
		if size, err = s.codec.Frame((*serviceConn)(s), input, isLast); err != nil {
			return nil, err
		}
	}
	switch {
	case size > 0:
		s.deadline.Store(math.MaxInt64)
	case len(input) == 0:
		s.deadline.Store(int64(s.meter.since + s.service.IdleTimeout))
	case !s.midRequest:
		s.deadline.Store(int64(s.meter.since + s.service.RequestTimeout))
	}
	s.midRequest = size == 0 && len(input) > 0
	return s.inbox.take(size), nil
}

// answer runs what nextRequest gave.
func (s *session) answer(request [][]byte) error {
	if s.codec == nil {
		return s.dispatch(request)
	}
	return s.codec.Answer((*serviceConn)(s), request[0])
}

// appendError writes an error in a connection's protocol, which is nil for RESP.
func appendError(reply *command.Reply, protocol command.Protocol, err error) {
	if protocol == nil {
		reply.Error(err)
	} else {
		reply.Buffer = protocol.Refuse(reply.Buffer, err)
	}
}

// drainOverdue ends the connections of a Service whose requests do not come. Deadlines
// are only stored and looked at now and then, so that a request need not set a timer.
func (srv *Server) drainOverdue(ctx context.Context, service *command.Service) {
	ticker := time.NewTicker(service.RequestTimeout / 10)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := int64(srv.uptime())
		for _, s := range srv.allSessions() {
			if s.service == service && s.deadline.Load() < now && s.hasWire.Load() {
				s.wire.drain()
			}
		}
	}
}

// awaitRoom leaves further clients in the listener's backlog while the server is full.
func (srv *Server) awaitRoom() {
	for srv.sessionCount() >= srv.options.MaxClients && !srv.isStopping() {
		time.Sleep(shortestAcceptPause)
	}
}

func (srv *Server) isStopping() bool {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return srv.stopping
}

// A serviceConn is a session as a command.Conn.
type serviceConn session

func (c *serviceConn) Call(login command.Login, words [][]byte) ([]byte, error) {
	return (*session)(c).Call(login, words)
}

func (c *serviceConn) LogIn(login command.Login) error { return (*session)(c).LogIn(login) }
func (c *serviceConn) Block() (context.Context, error) { return (*session)(c).Block() }
func (c *serviceConn) Write(data []byte)               { c.reply.Buffer = append(c.reply.Buffer, data...) }
func (c *serviceConn) Quit()                           { c.quitting = true }
func (c *serviceConn) Now() time.Time                  { return c.call.Now }
func (c *serviceConn) CountError(err error)            { c.server.stats.countError(command.CodeOf(err)) }
func (c *serviceConn) IsProtected() bool               { return c.server.isProtected() }
func (c *serviceConn) IsCrowded() bool {
	return c.server.sessionCount() > c.server.options.MaxClients*3/4
}
