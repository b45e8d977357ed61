package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/store/etcdstore"
)

// maxServers bounds the beats, which every server hears.
const maxServers = 256

// keepLease renews the lease, or takes a new one. home is the folder's record, as just read.
func (m *Member) keepLease(ctx context.Context, home stored[Contact]) error {
	if lease := m.current().lease; lease != clientv3.NoLease && home.lease == lease {
		if err := m.renew(ctx, lease, home.revision); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
	}
	if m.endTenure() {
		m.leaseEnds.Add(1)
		m.Logger.Warn("the lease in etcd has ended; taking another")
	}
	if home.exists() && home.value.Password != m.Contact.Password {
		if err := m.checkGone(ctx, home.value); err != nil {
			return err
		}
	}
	// Any lease that the folder still has is from an earlier process, or an earlier try.
	if err := m.revoke(ctx, home.lease); err != nil {
		return err
	}
	return m.enrol(ctx)
}

func (m *Member) renew(ctx context.Context, lease clientv3.LeaseID, homeRevision int64) error {
	asked := time.Now()
	return m.client.Retry(ctx, func(ctx context.Context, conn *etcdstore.Conn) error {
		renewed, err := conn.KeepAliveOnce(ctx, lease)
		if err == nil {
			m.change(func(s *standing) {
				s.tenure.Until, s.tenure.Fence.Revision = surelyHeld(asked, renewed.TTL), max(s.tenure.Fence.Revision, homeRevision)
			})
		}
		return err
	})
}

// surelyHeld allows for a clock in etcd that runs faster than ours.
func surelyHeld(asked time.Time, grantedSeconds int64) time.Time {
	return asked.Add(time.Duration(grantedSeconds) * time.Second * 9 / 10)
}

// enrol starts a tenure.
func (m *Member) enrol(ctx context.Context) error {
	asked, key := time.Now(), homeKey(m.FolderID)
	var granted *clientv3.LeaseGrantResponse
	err := m.client.Retry(ctx, func(ctx context.Context, conn *etcdstore.Conn) (err error) {
		granted, err = conn.Grant(ctx, int64(m.Lease.Seconds()))
		return err
	})
	if err != nil {
		return err
	}
	response, err := m.client.Write(ctx, []clientv3.Cmp{createdAt(key, 0)},
		[]clientv3.Op{put(key, m.Contact, granted.ID), clientv3.OpGet(homesPrefix, clientv3.WithPrefix(), clientv3.WithCountOnly())})
	switch {
	case err != nil:
		return err
	case !response.Succeeded:
		return fmt.Errorf("%w: the data folder still has another lease", errNotYet)
	case response.Responses[1].GetResponseRange().Count > maxServers:
		return errors.Join(fmt.Errorf("a cluster may have at most %d servers", maxServers), m.revoke(ctx, granted.ID))
	}
	m.enrolled = true
	m.change(func(s *standing) {
		s.lease, s.tenure = granted.ID, keyspace.Tenure{
			Number: s.tenure.Number + 1, Until: surelyHeld(asked, granted.TTL), Fence: store.Compare{Key: key, Revision: response.Header.Revision},
		}
	})
	return nil
}

// endTenure stops relying on the lease, and reports whether there was one. IDs go on, up to their ceiling.
func (m *Member) endTenure() (had bool) {
	m.change(func(s *standing) {
		had, s.lease, s.tenure.Until = s.lease != clientv3.NoLease, clientv3.NoLease, time.Time{}
	})
	if m.claim = nil; m.issuing != nil {
		m.issuing.ceilings.disown()
	}
	return had
}

func (m *Member) revoke(ctx context.Context, lease clientv3.LeaseID) error {
	if lease == clientv3.NoLease {
		return nil
	}
	err := m.client.Retry(ctx, func(ctx context.Context, conn *etcdstore.Conn) error {
		_, err := conn.Revoke(ctx, lease)
		return err
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return nil
	}
	return err
}

// Home implements [keyspace.Cluster].
func (m *Member) Home() keyspace.Home { return m.FolderID }

// Tenure implements [keyspace.Cluster].
func (m *Member) Tenure() keyspace.Tenure { return m.current().tenure }

// Fence implements [keyspace.Cluster].
func (m *Member) Fence(ctx context.Context) error {
	held := m.current()
	key := held.tenure.Fence.Key
	response, err := m.client.Write(ctx, []clientv3.Cmp{etcdstore.AtRevision(key, held.tenure.Fence.Revision)},
		[]clientv3.Op{clientv3.OpPut(key, "", clientv3.WithIgnoreValue(), clientv3.WithIgnoreLease())})
	if err != nil {
		return err
	}
	if !response.Succeeded {
		return store.ErrConflict
	}
	m.change(func(s *standing) { s.tenure.Fence.Revision = max(s.tenure.Fence.Revision, response.Header.Revision) })
	return nil
}
