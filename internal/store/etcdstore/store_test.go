package etcdstore

import (
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/store/storetest"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
	"github.com/nextid-project/nextid/test/harness"
)

func startEtcd(t *testing.T) *testetcd.Server {
	etcd := testetcd.New(t.TempDir())
	testkit.Must(t, etcd.Start())
	t.Cleanup(etcd.Stop)
	return etcd
}

// open uses the longest prefix that the settings allow, for which the limits must leave room.
func open(t *testing.T, endpoints ...string) *Store {
	client := NewClient(Options{Endpoints: endpoints, Prefix: (t.Name() + strings.Repeat("/", 96))[:96]})
	t.Cleanup(func() { testkit.Must(t, client.Close()) })
	return New(client, nil)
}

func TestSuite(t *testing.T) {
	etcd := startEtcd(t)
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, etcd.Address) })
}

func TestSuiteOnInstalledEtcd(t *testing.T) {
	address := testetcd.StartInstalled(t).Address
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, address) })
}

func TestDeadAndSilentMembersAreLeft(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer silent.Close()
	s := open(t, harness.Loopback(harness.FreePort()), silent.Addr().String(), startEtcd(t).Address)
	s.client.turn.Load().member = 0

	_, err = s.Get(t.Context(), "a")
	testkit.Must(t, err)
	failures := s.client.Failures()
	for range 10 {
		_, err := s.Commit(t.Context(), storetest.Puts("a", "1"))
		testkit.Must(t, err)
	}
	if now := s.client.Failures(); failures != 2 || now != 2 {
		t.Fatalf("%d attempts failed, and then %d; want one for each bad member", failures, now)
	}
}

func TestCommitThatWasNeverSentIsNotInDoubt(t *testing.T) {
	s := open(t, harness.Loopback(harness.FreePort()))
	if _, err := s.Commit(t.Context(), storetest.Puts("a", "1")); !errors.Is(err, store.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
}

func TestRevisionsThatGoBackAreNotBelieved(t *testing.T) {
	etcd := startEtcd(t)
	s := open(t, etcd.Address)
	_, err := s.Commit(t.Context(), storetest.Puts("a", "1"))
	testkit.Must(t, err)

	etcd.Stop()
	etcd.Config.Dir = t.TempDir()
	testkit.Must(t, etcd.Start())
	testkit.Eventually(t, "a read is refused", func() bool {
		entries, err := s.Get(t.Context(), "a")
		if err == nil {
			t.Fatalf("read %v from an empty etcd", entries)
		}
		return errors.Is(err, errUntrusted)
	})
}
