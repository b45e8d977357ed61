package transport

import (
	"crypto/tls"
	"net"
	"sync"
)

// A listener has the connections of one protocol.
type listener struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	close   func()
}

// Listen serves a protocol through a listener, until that is closed.
func (p *Port) Listen(protocol Protocol) net.Listener {
	l := &listener{address: p.listener.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() {
		p.Handle(protocol, nil)
		close(l.closed)
	})
	p.Handle(protocol, func(conn *tls.Conn) {
		select {
		case l.conns <- memberConn{conn}:
		case <-l.closed:
			_ = conn.Close()
		}
	})
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	return nil
}

func (l *listener) Addr() net.Addr { return l.address }

// A memberConn has proved the secret. Its address is no [net.TCPAddr], so protected mode trusts it
// as it does a Unix socket.
type memberConn struct{ *tls.Conn }

type memberAddr struct{ net.Addr }

func (c memberConn) RemoteAddr() net.Addr { return memberAddr{c.Conn.RemoteAddr()} }
