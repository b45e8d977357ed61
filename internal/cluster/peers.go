package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/keyspace"
)

const (
	dialTimeout = time.Second
	// replyTimeout allows for a merge of large filters.
	replyTimeout = 10 * time.Second
	// peerConnections, for each protocol, carry one client's pipeline each at a time.
	peerConnections = 64
)

// peers are the other servers that this one has needed, by home.
type peers struct {
	mu    sync.Mutex
	known map[keyspace.Home]*peer
}

type peer struct {
	Contact
	resp2, resp3 *redis.Client
	failed       atomic.Bool // so its Contact may be out of date
}

func (p *peers) find(home keyspace.Home) *peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.known[home]
}

// meet keeps the connections that a home has, unless it is now another process.
func (p *peers) meet(home keyspace.Home, contact Contact, own *tls.Certificate) *peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.known[home]
	if old != nil && old.Password == contact.Password {
		old.failed.Store(false)
		return old
	}
	old.retire()
	if p.known == nil {
		p.known = map[keyspace.Home]*peer{}
	}
	p.known[home] = &peer{Contact: contact, resp2: connect(contact, 2, own), resp3: connect(contact, 3, own)}
	return p.known[home]
}

func (p *peers) forget(home keyspace.Home) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.known[home].retire()
	delete(p.known, home)
}

func (p *peers) close() {
	for _, known := range p.known {
		known.close()
	}
}

// retire lets the requests that are under way finish.
func (p *peer) retire() {
	if p != nil {
		time.AfterFunc(replyTimeout, p.close)
	}
}

func (p *peer) close() { _, _ = p.resp2.Close(), p.resp3.Close() }

var silenceClient = sync.OnceFunc(logging.Disable)

func connect(contact Contact, protocol int, own *tls.Certificate) *redis.Client {
	silenceClient()
	return redis.NewClient(&redis.Options{
		Addr: contact.Address, Protocol: protocol, TLSConfig: pinned(contact.Certificate, own),
		Username: command.PeerUser, Password: contact.Password, ClientName: command.PeerUser,
		MaxRetries: -1, DialerRetries: 1, DialTimeout: dialTimeout, ReadTimeout: replyTimeout, ContextTimeoutEnabled: true,
		PoolSize: peerConnections, PoolTimeout: replyTimeout,
		DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// pinned trusts the one certificate that a server has published, which then needs no name or authority.
func pinned(digest []byte, own *tls.Certificate) *tls.Config {
	if digest == nil {
		return nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if shown := sha256.Sum256(state.PeerCertificates[0].Raw); !bytes.Equal(shown[:], digest) {
			return errors.New("its certificate is not the one that it published")
		}
		return nil
	}}
	if own != nil {
		config.Certificates = []tls.Certificate{*own}
	}
	return config
}

// checkGone fails unless the other process that holds this folder's lease has surely ended.
func (m *Member) checkGone(ctx context.Context, other Contact) error {
	errCopy := fmt.Errorf("the server at %s runs on a copy of this data folder; each needs a --dir of its own", other.Address)
	if m.enrolled { // It came after this one.
		return errCopy
	}
	if other.Address == m.Contact.Address {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	client := connect(other, 2, m.Certificate)
	defer client.Close()
	err := client.Ping(ctx).Err()
	if _, isAnother := errors.AsType[redis.Error](err); isAnother || errors.Is(err, syscall.ECONNREFUSED) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w for the lease of this data folder's last server, which is silent at %s", errNotYet, other.Address)
	}
	return errCopy
}
