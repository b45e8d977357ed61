// Package transport carries all traffic between the servers of a cluster over one port.
//
// Its invariants are these.
//
//   - Every connection is TLS 1.3, and both ends show a certificate whose key is derived from the cluster's secret.
//   - The handshake names the protocol and the cluster. Two clusters that share a secret can only exchange a Hello.
//   - A connection that would not be served fails in its handshake, so the caller knows that it has sent nothing.
package transport

import (
	"context"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"time"
)

// A Protocol is what a connection carries. It is sent as TLS's application protocol.
type Protocol string

const (
	// Raft is etcd's traffic between its members. etcd makes those connections itself, and names no protocol.
	Raft Protocol = ""
	// Etcd is gRPC from a client of etcd.
	Etcd Protocol = "nextid-etcd"
	// Peer is the Redis protocol between servers.
	Peer Protocol = "nextid-peer"
	// Hello asks a server who it is. It needs no cluster's name.
	Hello Protocol = "nextid-hello"
)

const (
	// domain ends the name of every cluster in a handshake. It is never looked up.
	domain = ".cluster.nextid"
	// Anyone who connects sees the public key, and can test guesses against it. These iterations make each guess dear.
	iterations = 100_000
)

// ErrOtherSecret means that the other end's certificate is not from this secret.
var ErrOtherSecret = errors.New("it has another secret, or is not a cluster port")

// A Key proves that its holder has the secret.
type Key struct {
	// These are in PEM, for etcd, which reads them only from files.
	Authority, Certificate, PrivateKey []byte

	pair  tls.Certificate
	roots *x509.CertPool
}

// NewKey gives the same Key for the same secret. Its certificates are valid whatever a clock says.
func NewKey(secret string) (*Key, error) {
	seed, err := pbkdf2.Key(sha256.New, secret, []byte(domain), iterations, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	first, last := time.Unix(0, 0), time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)
	authority := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "nextid cluster"}, NotBefore: first, NotAfter: last,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	server := &x509.Certificate{
		SerialNumber: big.NewInt(2), Subject: pkix.Name{CommonName: "nextid server"}, NotBefore: first, NotAfter: last,
		DNSNames: []string{"*" + domain}, KeyUsage: x509.KeyUsageDigitalSignature,
	}
	authorityDER, authorityErr := x509.CreateCertificate(rand.Reader, authority, authority, private.Public(), private)
	serverDER, serverErr := x509.CreateCertificate(rand.Reader, server, authority, private.Public(), private)
	privateDER, privateErr := x509.MarshalPKCS8PrivateKey(private)
	k := &Key{
		Authority:   pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authorityDER}),
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: serverDER}),
		PrivateKey:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateDER}),
		pair:        tls.Certificate{Certificate: [][]byte{serverDER}, PrivateKey: private},
		roots:       x509.NewCertPool(),
	}
	k.roots.AppendCertsFromPEM(k.Authority)
	return k, errors.Join(authorityErr, serverErr, privateErr)
}

// ServerName is how a handshake names a cluster.
func ServerName(cluster string) string { return cluster + domain }

// config serves for both ends of a connection.
func (k *Key) config(protocol Protocol) *tls.Config {
	config := &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{k.pair}, SessionTicketsDisabled: true,
		RootCAs: k.roots, ClientCAs: k.roots, ClientAuth: tls.RequireAndVerifyClientCert,
	}
	if protocol != Raft {
		config.NextProtos = []string{string(protocol)}
	}
	return config
}

// Dial connects to a Port. Its error is that of a dial, even if it was the handshake that failed.
func (k *Key) Dial(ctx context.Context, address, cluster string, protocol Protocol) (net.Conn, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: handshakeTimeout}, Config: k.config(protocol)}
	dialer.Config.ServerName = ServerName(cluster)
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if network, isNetwork := errors.AsType[*net.OpError](err); err == nil || isNetwork && network.Op == "dial" {
		return conn, err
	}
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, isNotTLS := errors.AsType[tls.RecordHeaderError](err)
	if isUntrusted || isNotTLS {
		err = ErrOtherSecret
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
}
