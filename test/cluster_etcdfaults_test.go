package test

import (
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
	"github.com/nextid-project/nextid/test/harness"
)

func TestRevokedLeaseDoesNotFreeAFiltersKey(t *testing.T) {
	t.Parallel()
	const prefix = "/revoked/"
	toEtcd, admin := harness.NewProxy(t, sharedEtcd().Address), dialSharedEtcd(t)
	owner := startNode(t, "--etcd", toEtcd.Address, "--etcd-prefix", prefix, "--etcd-lease=10m")
	contacts, err := admin.Get(t.Context(), prefix+"cluster/homes/", clientv3.WithPrefix())
	testkit.Must(t, err)
	// The owner's lease counts, and not this shorter one.
	own := owner.dial()
	away := startNode(t, "--etcd", sharedEtcd().Address, "--etcd-prefix", prefix, "--etcd-lease=2s").dial()
	own.Script("BF.ADD f x -> :1\nBF.ADD g x -> :1")

	toEtcd.Set(harness.Stall)
	testkit.Must(t, errorOf(admin.Revoke(t.Context(), clientv3.LeaseID(contacts.Kvs[0].Lease))))
	own.Script("BF.EXISTS f x -> :1")
	away.Script(`
		DEL f           -> -TRYAGAIN the filter's owner has lost its lease…
		PEXPIRE f 1     -> -TRYAGAIN the filter's owner has lost its lease…
		BF.ADD new y    -> :1
		RENAME new f    -> -TRYAGAIN the filter's owner has lost its lease…`)

	toEtcd.Set(harness.None)
	awaitReply(t, away, ":1", "DEL", "f")
	own.Script("BF.EXISTS f x -> :0")

	owner.stop()
	away.Script("DEL g -> :1") // A clean stop leaves nothing to wait for.
}

func TestStaleReadsDoNotBlockTheCluster(t *testing.T) {
	t.Parallel()
	server := testetcd.New(t.TempDir())
	server.Config.UnsafeNoFsync = true
	stale := server.AllowStaleReads()
	testkit.Must(t, server.Start())
	t.Cleanup(server.Stop)
	n := clusterAt(t, server.Address, "--etcd-lease=2s").start()
	c := n.dial()
	c.Script("SET k v -> +OK")

	stale.From(1)
	testkit.Eventually(t, "a round reads", func() bool { return stale.Served.Load() > 0 })
	c.Script("GET k -> $v")
	stale.From(0)
	n.stop()

	// A server that starts has seen no revision yet, and has only its checkpoint.
	stale.From(1)
	n.start().dial().Script("GET k -> $v\nNEXTID -> $…")
	if strings.Contains(n.Output(), "known fault") {
		t.Errorf("a mended etcd is warned of:\n%s", n.Output())
	}
}

func TestStartWarnsOfKnownFaultsInInstalledEtcd(t *testing.T) {
	t.Parallel()
	address := testetcd.StartInstalled(t).Address
	client := etcd.NewClient(etcd.Options{Endpoints: []string{address}})
	defer client.Close()
	version, err := client.Version(t.Context(), address)
	testkit.Must(t, err)
	_, mendedIn := etcd.KnownFaults(version)
	if mendedIn == "" {
		t.Skipf("etcd %s has no known faults", version)
	}
	clusterAt(t, address).start().logged("has known faults; upgrade it to " + mendedIn)
}
