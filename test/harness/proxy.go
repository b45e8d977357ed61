package harness

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

// A Fault is what a Proxy does to the bytes that it carries.
type Fault int

// The faults.
const (
	None Fault = iota
	// Stall holds all bytes, and delivers them late when it ends.
	Stall
	// LoseReplies delivers requests and holds replies. When it ends, the connections close.
	LoseReplies
	// Refuse closes every connection.
	Refuse
)

// A Proxy stands for the network in front of one loopback address.
type Proxy struct {
	Address  string
	listener net.Listener

	mu      sync.Mutex
	changed *sync.Cond
	fault   Fault
	only    []byte
	trigger []byte
	links   map[*link]bool
}

type link struct {
	client, server net.Conn
	greeting       []byte
}

// NewProxy listens until Close, or the end of the test.
func NewProxy(t testing.TB, target string) *Proxy { return NewProxyAt(t, Loopback(FreePort()), target) }

// NewProxyAt is NewProxy on a given loopback address.
func NewProxyAt(t testing.TB, address, target string) *Proxy {
	p := &Proxy{Address: address, links: map[*link]bool{}}
	p.changed = sync.NewCond(&p.mu)
	listener, err := net.Listen("tcp", p.Address)
	testkit.Must(t, err)
	p.listener = listener
	go p.accept(target)
	t.Cleanup(p.Close)
	return p
}

// Set starts a fault, and ends the one before.
func (p *Proxy) Set(fault Fault) { p.SetFor("", fault) }

// SetFor is Set for only the connections whose first bytes hold some text.
func (p *Proxy) SetFor(greeting string, fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fault == LoseReplies || fault == Refuse {
		for l := range p.links {
			l.close()
		}
	}
	p.fault, p.only = fault, []byte(greeting)
	p.changed.Broadcast()
}

// LoseRepliesAfter starts that fault with the request that holds some text.
func (p *Proxy) LoseRepliesAfter(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trigger = []byte(text)
}

// Close ends all connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Set(Refuse)
}

func (p *Proxy) accept(target string) {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", target)
		if err != nil {
			_ = client.Close()
			continue
		}
		l := &link{client: client, server: server}
		p.mu.Lock()
		p.links[l] = true
		p.mu.Unlock()
		go p.carry(l, client, server)
		go p.carry(l, server, client)
	}
}

func (p *Proxy) carry(l *link, from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !p.admit(l, buffer[:n], from == l.server) || err != nil {
			break
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			break
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
	l.close()
}

// admit waits for as long as the fault holds the bytes.
func (p *Proxy) admit(l *link, data []byte, isReply bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.greeting == nil && !isReply {
		l.greeting = bytes.Clone(data)
	}
	if p.trigger != nil && !isReply && bytes.Contains(data, p.trigger) {
		p.fault, p.trigger = LoseReplies, nil
	}
	for bytes.Contains(l.greeting, p.only) && (p.fault == Stall || p.fault == LoseReplies && isReply) {
		p.changed.Wait()
	}
	return p.fault != Refuse
}

func (l *link) close() { _, _ = l.client.Close(), l.server.Close() }
