package transport

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func newKey(t *testing.T, secret string) *Key {
	key, err := NewKey(secret)
	testkit.Must(t, err)
	return key
}

// greeter is a Port of the cluster "ours" that answers with the name of the protocol.
func greeter(t *testing.T, key *Key, served *atomic.Int64) (*Port, string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	port := Serve(listener, key)
	port.SetCluster("ours")
	for _, protocol := range []Protocol{Raft, Etcd, Hello} {
		port.Handle(protocol, func(conn *tls.Conn) {
			defer conn.Close()
			served.Add(1)
			_, _ = io.WriteString(conn, "<"+string(protocol)+">")
		})
	}
	return port, listener.Addr().String()
}

func greeting(t *testing.T, key *Key, address, cluster string, protocol Protocol) (string, error) {
	conn, err := key.Dial(t.Context(), address, cluster, protocol)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	text, err := io.ReadAll(conn)
	return string(text), err
}

func TestEachProtocolReachesItsHandler(t *testing.T) {
	key, same := newKey(t, "one secret"), newKey(t, "one secret")
	_, inner := greeter(t, key, new(atomic.Int64))
	port, outer := greeter(t, key, new(atomic.Int64))
	port.Handle(Peer, key.Relay(inner, "ours", Etcd))
	wanted := map[Protocol]string{Raft: "<>", Etcd: "<nextid-etcd>", Hello: "<nextid-hello>", Peer: "<nextid-etcd>"}
	for protocol, want := range wanted {
		got, err := greeting(t, same, outer, "ours", protocol)
		testkit.Must(t, err)
		testkit.Equal(t, got, want)
	}
}

func TestWhatIsNotServedFailsAsADial(t *testing.T) {
	key, served := newKey(t, "one secret"), new(atomic.Int64)
	_, address := greeter(t, key, served)
	for cluster, protocol := range map[string]Protocol{"ours": Peer, "theirs": Etcd, "others": Raft} {
		_, err := greeting(t, key, address, cluster, protocol)
		if network, isNetwork := errors.AsType[*net.OpError](err); !isNetwork || network.Op != "dial" {
			t.Errorf("%q for the cluster %s gave %v", protocol, cluster, err)
		}
	}
	testkit.Equal(t, served.Load(), 0)
	_, err := greeting(t, key, address, "theirs", Hello)
	testkit.Must(t, err)
}

func TestPortIsClosedWithoutTheSecret(t *testing.T) {
	served, other := new(atomic.Int64), newKey(t, "another secret")
	_, address := greeter(t, newKey(t, "one secret"), served)
	_, err := greeting(t, other, address, "ours", Hello)
	testkit.Is(t, err, ErrOtherSecret)

	// A client that does not check the server still has to prove itself.
	for _, certificates := range [][]tls.Certificate{nil, {other.pair}} {
		config := &tls.Config{InsecureSkipVerify: true, ServerName: ServerName("ours"), Certificates: certificates}
		conn, err := tls.Dial("tcp", address, config)
		testkit.Must(t, err)
		if text, err := io.ReadAll(conn); err == nil {
			t.Errorf("with %d certificates, it got %q", len(certificates), text)
		}
		_ = conn.Close()
	}
	testkit.Equal(t, served.Load(), 0)
}
