// Package tlsfiles reads certificates.
package tlsfiles

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// Load reads those of the files that are named. The authorities are trusted for servers and clients alike.
func Load(caFile, certFile, keyFile string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if certFile+keyFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("loading the certificate %s and its key: %w", certFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if caFile == "" {
		return config, nil
	}
	authorities, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("loading the authorities: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	config.RootCAs, config.ClientCAs = pool, pool
	return config, nil
}
