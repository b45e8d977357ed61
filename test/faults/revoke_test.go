//go:build unix

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// revokeLease ends a server's lease while it cannot hear of that.
// Once another has deleted one of its filters, it must not answer from it.
func revokeLease(w *world, random *rand.Rand, s, other *server) {
	owner, away := testkit.Dial(w.t, s.address), testkit.Dial(w.t, other.address)
	defer owner.Close()
	defer away.Close()
	var name string
	testkit.Eventually(w.t, "a filter is made", func() bool {
		name = fmt.Sprint("revoked", time.Since(began))
		return owner.Do("BF.ADD", name, "x").Text == "1"
	})
	heal := during(harness.Stall, s.toEtcd...)
	testkit.Eventually(w.t, "the lease is revoked", func() bool { return w.revoke(s) == nil })
	if away.Do("DEL", name).Text == "1" && owner.Do("BF.EXISTS", name, "x").Text == "1" {
		w.t.Errorf("%s still answers from the deleted filter %s", s.address, name)
	}
	time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
	heal()
}

func (w *world) revoke(s *server) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), lease)
	defer cancel()
	contacts, err := w.admin.Get(ctx, "/nextid/cluster/homes/", clientv3.WithPrefix())
	if err != nil {
		return err
	}
	for _, contact := range contacts.Kvs {
		if !bytes.Contains(contact.Value, []byte(strconv.Quote(s.fromPeers.Address))) {
			continue
		}
		_, err := w.admin.Revoke(ctx, clientv3.LeaseID(contact.Lease))
		if err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
	}
	return nil
}
