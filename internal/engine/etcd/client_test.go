package etcd

import (
	"context"
	"errors"
	"net"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
	"github.com/nextid-project/nextid/test/harness"
)

func TestDeadAndSilentMembersAreLeft(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer silent.Close()
	e := open(t, nil, harness.Loopback(harness.FreePort()), silent.Addr().String(), testetcd.Start(t).Address)
	e.client.turn.Load().member = e.client.options.Endpoints[0]

	s := enginetest.Subject{Engine: e, T: t}
	s.Get("a")
	failures := e.client.Failures()
	for range 10 {
		s.Put("a", "1")
	}
	if now := e.client.Failures(); failures != 2 || now != 2 {
		t.Fatalf("%d attempts failed, and then %d; want one for each bad member", failures, now)
	}
}

func TestCommitThatWasNeverSentIsNotUncertain(t *testing.T) {
	e := open(t, nil, harness.Loopback(harness.FreePort()))
	testkit.Is(t, e.Update(t.Context(), enginetest.Puts("a", "1")), engine.ErrUnavailable)
}

func TestRevisionsThatGoBackAreNotBelieved(t *testing.T) {
	etcd := testetcd.Start(t)
	e := open(t, nil, etcd.Address)
	testkit.Must(t, e.Update(t.Context(), enginetest.Puts("a", "1")))

	etcd.Stop()
	etcd.Config.Dir = t.TempDir()
	testkit.Must(t, etcd.Start())
	testkit.Eventually(t, "a read is refused", func() bool {
		entry, err := engine.Get(t.Context(), e, "a")
		if err == nil {
			t.Fatalf("read %v from an empty etcd", entry)
		}
		return errors.Is(err, errUntrusted)
	})
}

func TestMemberIsKeptAfterAnErrorThatAnyWouldGive(t *testing.T) {
	client := open(t, nil, testetcd.Start(t).Address).client
	before := client.turn.Load()
	err := client.Retry(t.Context(), func(ctx context.Context, conn *Conn) error {
		_, err := conn.Revoke(ctx, 1)
		return err
	})
	testkit.Is(t, err, rpctypes.ErrLeaseNotFound)
	testkit.Equal(t, client.turn.Load(), before)
}
