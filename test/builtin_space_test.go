//go:build unix

package test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/cluster/builtin"
	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestBuiltInEtcdClearsItsOwnAlarm(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	cluster := newBuiltIn(t, "--etcd-keys-space", "1mb", "--etcd-links-space", "1mb", "--etcd-jobs-space", "1mb")
	startTogether(cluster.servers...)
	settings := builtin.Settings{List: cluster.list, Secret: clusterSecret, Prefix: "/nextid/"}
	admin, err := builtin.Connect(t.Context(), settings)
	testkit.Must(t, err)
	defer admin.Close()
	client := etcd.NewClient(admin.Etcd())
	defer client.Close()

	// The servers' own writes stop short of the quota, so another client fills it.
	ballast := strings.Repeat("x", 1<<20)
	for i, name := 0, "ballast"; !errors.Is(err, rpctypes.ErrNoSpace); i, name = i+1, name+"+" {
		if i == 200 {
			t.Fatalf("etcd is not full: %v", err)
		}
		err = client.Ask(t.Context(), cluster.list[0], func(ctx context.Context, conn *etcd.Conn) error {
			return errorOf(conn.Put(ctx, name, ballast))
		})
	}
	c := cluster.servers[1].dial()
	awaitReply(t, c, "-OOM", "SET", "k", "v")
	testkit.Must(t, client.Retry(t.Context(), func(ctx context.Context, conn *etcd.Conn) error {
		return errorOf(conn.Delete(ctx, "ballast", clientv3.WithPrefix()))
	}))

	awaitReply(t, c, "+OK", "SET", "k", "v")
	testkit.Eventually(t, "every member's file has shrunk", func() bool {
		servers, err := admin.Servers(t.Context())
		return err == nil && !slices.ContainsFunc(servers, func(s builtin.Server) bool {
			return s.Usage.HasAlarm || s.Usage.Size == 0 || s.Usage.Size > s.Usage.Quota/2
		})
	})
}
