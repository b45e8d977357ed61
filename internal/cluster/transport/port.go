package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	handshakeTimeout = 3 * time.Second
	// maxHandshakes bounds the descriptors that strangers can hold. Further connections wait in the backlog.
	maxHandshakes = 128
	acceptPause   = 50 * time.Millisecond
	// stallTimeout ends a relayed connection whose reader has stopped. It is etcd's own limit between members.
	stallTimeout = 5 * time.Second
)

var errNotServed = errors.New("that protocol is not served for that cluster")

// A Handler owns a connection that has proved the secret.
type Handler func(*tls.Conn)

// A Port gives each connection to the Handler of its protocol.
type Port struct {
	listener net.Listener
	key      *Key

	mu       sync.Mutex
	cluster  string
	handlers map[Protocol]Handler
}

// Serve accepts connections in the background, until the listener is closed.
func Serve(listener net.Listener, key *Key) *Port {
	p := &Port{listener: listener, key: key, handlers: map[Protocol]Handler{}}
	go p.accept()
	return p
}

// SetCluster names the cluster whose connections are taken from now on.
func (p *Port) SetCluster(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cluster = name
}

// Handle serves a protocol from now on, or with nil refuses it.
func (p *Port) Handle(protocol Protocol, handler Handler) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handlers[protocol] = handler
}

func (p *Port) accept() {
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		conn, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // Descriptors may be short.
			time.Sleep(acceptPause)
			continue
		}
		handshakes <- struct{}{}
		go func() {
			secure, handler, err := p.handshake(conn)
			<-handshakes
			if err != nil {
				_ = conn.Close() // The other end has the reason, and reports it.
				return
			}
			handler(secure)
		}()
	}
}

func (p *Port) handshake(conn net.Conn) (secure *tls.Conn, handler Handler, err error) {
	choose := func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		protocol := Raft
		if len(hello.SupportedProtos) > 0 {
			protocol = Protocol(hello.SupportedProtos[0])
		}
		handler = p.handlerFor(hello.ServerName, protocol)
		if handler == nil {
			return nil, errNotServed
		}
		return p.key.config(protocol), nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	secure = tls.Server(conn, &tls.Config{GetConfigForClient: choose})
	err = secure.HandshakeContext(ctx)
	return secure, handler, err
}

func (p *Port) handlerFor(serverName string, protocol Protocol) Handler {
	p.mu.Lock()
	defer p.mu.Unlock()
	if protocol != Hello && serverName != ServerName(p.cluster) {
		return nil
	}
	return p.handlers[protocol]
}

// Relay is a Handler that passes its connections on to another Port.
func (k *Key) Relay(address, cluster string, protocol Protocol) Handler {
	return func(from *tls.Conn) {
		to, err := k.Dial(context.Background(), address, cluster, protocol)
		if err != nil {
			_ = from.Close()
			return
		}
		go carry(from, to)
		carry(to, from)
	}
}

func carry(from, to net.Conn) {
	_, _ = io.Copy(stallLimited{to}, from) // Both ends see the close, whatever its cause.
	_, _ = from.Close(), to.Close()
}

type stallLimited struct{ net.Conn }

func (c stallLimited) Write(data []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(stallTimeout)) // If it is closed, so says the write.
	return c.Conn.Write(data)
}
