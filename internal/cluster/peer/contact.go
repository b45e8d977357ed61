package peer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/nextid-project/nextid/internal/command"
)

const (
	dialTimeout = time.Second
	// replyTimeout allows for a merge of large filters.
	replyTimeout = 10 * time.Second
	// peerConnections, for each protocol, carry one client's pipeline each at a time.
	peerConnections = 64
)

// Prefix starts the keys of the contact records.
const Prefix = "cluster/homes/"

// Key is the engine's key of a folder's contact record.
func Key(folder uuid.UUID) string { return Prefix + folder.String() }

// A Contact is how the other servers reach one.
type Contact struct {
	// Address is also where clients reach it.
	Address string `json:"address"`
	// ClusterAddress is its cluster port, if it has one. The other servers then connect only there.
	ClusterAddress string `json:"cluster_address,omitempty"`
	// Certificate is the SHA-256 of the one that it shows, if it takes TLS there.
	Certificate []byte `json:"certificate_sha256,omitempty"`
	// Password is new for each process, so another that has its address does not pass for it.
	Password string `json:"password"`
}

// Process names the process that published the Contact, and does not give its password away.
func (c Contact) Process() string {
	digest := sha256.Sum256([]byte(c.Password))
	return hex.EncodeToString(digest[:8])
}

// A Dialer is what a server needs to connect to the others.
type Dialer struct {
	// Certificate, which may be nil, gives the one to show to a server that asks at its Address.
	Certificate func(*tls.CertificateRequestInfo) (*tls.Certificate, error)
	// ClusterPort connects to a ClusterAddress. It is nil in a cluster that has none.
	ClusterPort func(ctx context.Context, address string) (net.Conn, error)
}

// IsRunning asks whether the process that published the Contact is still there. It fails if nothing tells.
func (c Contact) IsRunning(ctx context.Context, dialer Dialer) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	client := c.connect(2, dialer)
	defer client.Close()
	err := client.Ping(ctx).Err()
	if _, isAnother := errors.AsType[redis.Error](err); isAnother || errors.Is(err, syscall.ECONNREFUSED) {
		return false, nil
	}
	return err == nil, err
}

var silenceClient = sync.OnceFunc(logging.Disable)

func (c Contact) connect(protocol int, dialer Dialer) *redis.Client {
	silenceClient()
	options := &redis.Options{
		Addr: c.Address, Protocol: protocol, TLSConfig: pinned(c.Certificate, dialer.Certificate),
		Username: command.PeerUser, Password: c.Password, ClientName: command.PeerUser,
		MaxRetries: -1, DialerRetries: 1, DialTimeout: dialTimeout,
		ReadTimeout: replyTimeout, ContextTimeoutEnabled: true,
		PoolSize: peerConnections, PoolTimeout: replyTimeout,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if dialer.ClusterPort != nil {
		options.Addr, options.TLSConfig = c.ClusterAddress, nil
		options.Dialer = func(ctx context.Context, _, address string) (net.Conn, error) {
			return dialer.ClusterPort(ctx, address)
		}
	}
	return redis.NewClient(options)
}

// pinned trusts the one certificate that a server has published, which then needs no name or authority.
func pinned(digest []byte, own func(*tls.CertificateRequestInfo) (*tls.Certificate, error)) *tls.Config {
	if digest == nil {
		return nil
	}
	verify := func(state tls.ConnectionState) error {
		if shown := sha256.Sum256(state.PeerCertificates[0].Raw); !bytes.Equal(shown[:], digest) {
			return errors.New("its certificate is not the one that it published")
		}
		return nil
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: verify, GetClientCertificate: own,
		// Asked by this name, the server presents the published certificate even after it has reloaded another.
		ServerName: command.PeerUser,
	}
}
