package server

import (
	"context"
	"net"
	"time"

	"github.com/tidwall/redcon"

	"github.com/nextid-project/nextid/internal/command"
)

const (
	shortestAcceptPause = 5 * time.Millisecond
	longestAcceptPause  = 500 * time.Millisecond
)

var errProtected = command.Denied.Errorf("nextid is in protected mode: with no password set, " +
	"it accepts connections only from the same machine. Set --requirepass (or NEXTID_REQUIREPASS), " +
	"or `user default off` in the --aclfile, or, on a network that you trust, --protected-mode no.")

// Serve accepts connections from the listener, in the background, until [Server.Shutdown] closes it.
func (srv *Server) Serve(listener net.Listener) { srv.serve(listener, nil) }

// serve takes a nil service for RESP.
func (srv *Server) serve(listener net.Listener, service *command.Service) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if srv.stopping {
		_ = listener.Close()
		return
	}
	srv.listeners = append(srv.listeners, listener)
	ctx, cancel := context.WithCancel(context.Background())
	if service != nil {
		srv.accepting.Go(func() { srv.drainOverdue(ctx, service) })
	}
	srv.accepting.Go(func() {
		defer cancel()
		if err := srv.newAcceptor(service).Serve(lendingListener{listener}); err != nil {
			srv.log.Error("a listener failed", "address", listener.Addr(), "error", err)
		}
	})
}

// newAcceptor returns a redcon server that only accepts. Its own reader trusts
// the lengths that a client states, so each socket is taken over before a byte is read.
func (srv *Server) newAcceptor(service *command.Service) *redcon.Server {
	var pause time.Duration
	takeOver := func(conn redcon.Conn) (redconMayServe bool) {
		pause = 0
		srv.admit(conn.NetConn().(lentConn).Conn, service)
		return false
	}
	acceptor := redcon.NewServer("", func(redcon.Conn, redcon.Command) {}, takeOver, nil)
	// redcon tries again at once, which spins while descriptors are short.
	acceptor.AcceptError = func(err error) {
		if pause == 0 {
			srv.log.Error("cannot accept connections; backing off", "error", err)
		}
		pause = min(max(2*pause, shortestAcceptPause), longestAcceptPause)
		time.Sleep(pause)
	}
	return acceptor
}

// A lendingListener gives redcon connections that it cannot close.
type lendingListener struct{ net.Listener }

type lentConn struct{ net.Conn }

func (l lendingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return lentConn{conn}, err
}

func (lentConn) Close() error { return nil }

// admit gives a new connection to a driver, or turns it away.
func (srv *Server) admit(conn net.Conn, service *command.Service) {
	if srv.isProtected() && !isLocal(conn.RemoteAddr()) {
		srv.refuse(conn, service, errProtected)
		return
	}
	if service != nil && service.WaitsForRoom {
		srv.awaitRoom()
	}
	s := srv.newSession(conn, service)
	if s == nil {
		srv.refuse(conn, service, command.ErrMaxClients)
		return
	}
	if len(srv.loops) == 0 || !srv.loops[s.id%uint64(len(srv.loops))].adopt(s, conn) {
		startStream(s, conn)
	}
	s.hasWire.Store(true)
	if s.ctx.Err() != nil { // It may have been killed meanwhile.
		s.wire.abort()
	}
}

func (srv *Server) isProtected() bool { return srv.options.ProtectedMode && srv.users.Load().IsOpen() }

func isLocal(addr net.Addr) bool {
	tcp, isTCP := addr.(*net.TCPAddr)
	return !isTCP || tcp.IP.IsLoopback()
}

func (srv *Server) refuse(conn net.Conn, service *command.Service, reason error) {
	srv.stats.rejected.Add(1)
	var reply command.Reply
	appendError(&reply, protocolOf(service), reason)
	// The connection is being dropped, so its errors change nothing.
	select {
	case srv.refusals <- struct{}{}:
		srv.serving.Go(func() {
			_ = conn.SetDeadline(time.Now().Add(time.Second))
			_, _ = conn.Write(reply.Buffer)
			linger(conn)
			<-srv.refusals
		})
	default:
		// In a flood, tell only those that can be told without waiting for a handshake.
		if _, isTLS := conn.(handshaker); !isTLS {
			_, _ = conn.Write(reply.Buffer)
		}
		_ = conn.Close()
	}
}
