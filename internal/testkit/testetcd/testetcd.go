// Package testetcd runs etcd's embedded server, so that tests need only Go.
package testetcd

import (
	"errors"
	"net/url"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// A Server is a cluster of one member.
type Server struct {
	// Address is where clients reach it.
	Address string
	Config  *embed.Config
	etcd    *embed.Etcd
}

// New sets a server up, with its data in dir.
func New(dir string) *Server {
	s := &Server{Address: harness.Loopback(harness.FreePort()), Config: embed.NewConfig()}
	clients := []url.URL{{Scheme: "http", Host: s.Address}}
	peers := []url.URL{{Scheme: "http", Host: harness.Loopback(harness.FreePort())}}
	c := s.Config
	c.Dir = dir
	c.ListenClientUrls, c.AdvertiseClientUrls = clients, clients
	c.ListenPeerUrls, c.AdvertisePeerUrls = peers, peers
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	c.TickMs, c.ElectionMs = 20, 200
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	return s
}

// Start runs a server until the test ends. It skips fsync, so it is for tests that cut no power.
func Start(t testing.TB, configure ...func(*embed.Config)) *Server {
	t.Helper()
	s := New(t.TempDir())
	s.Config.UnsafeNoFsync = true
	for _, change := range configure {
		change(s.Config)
	}
	testkit.Must(t, s.Start())
	t.Cleanup(s.Stop)
	return s
}

// Start returns once the server answers. It may follow a Stop.
func (s *Server) Start() (err error) {
	if s.etcd, err = embed.StartEtcd(s.Config); err != nil {
		return err
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
		return nil
	case <-time.After(time.Minute):
		return errors.New("etcd did not become ready")
	}
}

// Stop does nothing if the server is not running.
func (s *Server) Stop() {
	if s.etcd != nil {
		s.etcd.Server.Stop() // Close alone would wait for the clients' streams.
		s.etcd.Close()
		s.etcd = nil
	}
}
