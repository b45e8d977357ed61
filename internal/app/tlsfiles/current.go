package tlsfiles

import (
	"crypto/tls"
	"sync/atomic"
)

// Current is the certificates in force, which a reload replaces. Connections that are open keep theirs.
type Current struct{ config atomic.Pointer[tls.Config] }

// Get returns nil before the first Set.
func (c *Current) Get() *tls.Config { return c.config.Load() }

// Set takes effect at the next handshake.
func (c *Current) Set(config *tls.Config) { c.config.Store(config) }

// ForListener returns a server's configuration that follows each Set. A client that asks for pinnedName has
// been given the digest of the certificate that is in force now, so it goes on being shown that one.
func (c *Current) ForListener(pinnedName string) *tls.Config {
	pinned := c.Get().Certificates
	choose := func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config := c.Get()
		if hello.ServerName == pinnedName {
			config = config.Clone()
			config.Certificates = pinned
		}
		return config, nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: choose}
}

// ClientCertificate is a [tls.Config.GetClientCertificate] that follows each Set.
func (c *Current) ClientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if config := c.Get(); config != nil && len(config.Certificates) > 0 {
		return &config.Certificates[0], nil
	}
	return new(tls.Certificate), nil
}
