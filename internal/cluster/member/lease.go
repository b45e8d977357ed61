package member

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// A lease epoch is the time during which a server holds one lease. Its invariants are these.
//
//   - A data folder has at most one lease, since an epoch begins by creating the folder's contact record.
//   - A server revokes another process's lease on its folder only once that process has surely ended.
//   - Until the epoch's time is up, the lease cannot have expired. It may have been revoked, so an epoch also begins
//     by writing the folder's [peer.Term]. Its time is up within that term of when its contact record was last there.
//   - Each epoch and each Fence changes the contact record's revision. So a commit that compares
//     an earlier one can never land afterwards, however long it has been on its way.
type leaseEpoch struct {
	number          uint64
	until           time.Time
	contactRevision int64
}

// maxServers bounds the heartbeats, which every server hears.
const maxServers = 256

// keepLease renews the lease, or takes a new one. contact is the folder's record, as read just after asked.
func (m *Member) keepLease(ctx context.Context, contact cluster.Stored[peer.Contact], asked time.Time) error {
	if lease := m.current().lease; lease != clientv3.NoLease && contact.Lease == lease {
		err := m.renew(ctx, lease, contact.Revision, asked)
		if !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
	}
	hadLease := m.endEpoch()
	if hadLease {
		m.leaseEnds.Add(1)
		m.Logger.Warn("the lease in etcd has ended; taking another")
	}
	if contact.Exists() && contact.Value.Password != m.Contact.Password {
		if err := m.checkGone(ctx, contact.Value); err != nil {
			return err
		}
	}
	// Any lease that the folder still has is from an earlier process, or an earlier try.
	if err := m.revoke(ctx, contact.Lease); err != nil {
		return err
	}
	return m.enrol(ctx)
}

// checkGone fails unless the other process that holds this folder's lease has surely ended.
func (m *Member) checkGone(ctx context.Context, other peer.Contact) error {
	errCopy := fmt.Errorf("the server at %s runs on a copy of this data folder; each needs a --dir of its own",
		other.Address)
	if m.enrolled { // It came after this one.
		return errCopy
	}
	if other.Address == m.Contact.Address {
		return nil
	}
	isRunning, err := other.IsRunning(ctx, m.Dialer)
	switch {
	case err != nil:
		return fmt.Errorf("%w for the lease of this data folder's last server, which is silent at %s",
			cluster.ErrNotYet, other.Address)
	case isRunning:
		return errCopy
	}
	return nil
}

func (m *Member) renew(ctx context.Context, lease clientv3.LeaseID, contactRevision int64, asked time.Time) error {
	return m.client.Retry(ctx, func(ctx context.Context, conn *etcd.Conn) error {
		renewed, err := conn.KeepAliveOnce(ctx, lease)
		if err == nil {
			m.change(func(s *standing) {
				s.epoch.until = surelyHeld(asked, renewed.TTL)
				s.epoch.contactRevision = max(s.epoch.contactRevision, contactRevision)
			})
		}
		return err
	})
}

// surelyHeld allows for a clock in etcd that runs faster than ours.
func surelyHeld(asked time.Time, grantedSeconds int64) time.Time {
	return asked.Add(time.Duration(grantedSeconds) * time.Second * 9 / 10)
}

// enrol starts a lease epoch.
func (m *Member) enrol(ctx context.Context) error {
	asked, key := time.Now(), peer.Key(m.FolderID)
	var granted *clientv3.LeaseGrantResponse
	err := m.client.Retry(ctx, func(ctx context.Context, conn *etcd.Conn) (err error) {
		granted, err = conn.Grant(ctx, int64(m.Lease.Seconds()))
		return err
	})
	if err != nil {
		return err
	}
	response, err := m.client.Write(ctx, []clientv3.Cmp{cluster.CreatedAt(key, 0)}, []clientv3.Op{
		cluster.Put(key, m.Contact, granted.ID),
		clientv3.OpGet(peer.Prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()),
		cluster.Put(peer.TermKey(m.FolderID), peer.Term{Seconds: granted.TTL}, clientv3.NoLease),
	})
	switch {
	case err != nil:
		return err
	case !response.Succeeded:
		return fmt.Errorf("%w: the data folder still has another lease", cluster.ErrNotYet)
	case response.Responses[1].GetResponseRange().Count > maxServers:
		return errors.Join(fmt.Errorf("a cluster may have at most %d servers", maxServers), m.revoke(ctx, granted.ID))
	}
	m.enrolled = true
	m.change(func(s *standing) {
		s.lease = granted.ID
		s.epoch = leaseEpoch{s.epoch.number + 1, surelyHeld(asked, granted.TTL), response.Header.Revision}
	})
	return nil
}

// endEpoch stops relying on the lease, and reports whether there was one. IDs go on, up to their ceiling.
func (m *Member) endEpoch() (had bool) {
	m.change(func(s *standing) {
		had, s.lease, s.epoch.until = s.lease != clientv3.NoLease, clientv3.NoLease, time.Time{}
	})
	m.node.Disown()
	return had
}

// dropTerm tells the others that this server serves no more, so that they need not wait its term out.
func (m *Member) dropTerm(ctx context.Context) {
	lease := m.current().lease
	if lease == clientv3.NoLease {
		return
	}
	isHeld := clientv3.Compare(clientv3.LeaseValue(peer.Key(m.FolderID)), "=", lease)
	drop := clientv3.OpDelete(peer.TermKey(m.FolderID))
	_, _ = m.client.Write(ctx, []clientv3.Cmp{isHeld}, []clientv3.Op{drop}) // If this fails, they wait.
}

func (m *Member) revoke(ctx context.Context, lease clientv3.LeaseID) error {
	if lease == clientv3.NoLease {
		return nil
	}
	err := m.client.Retry(ctx, func(ctx context.Context, conn *etcd.Conn) error {
		_, err := conn.Revoke(ctx, lease)
		return err
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return nil
	}
	return err
}

// Epoch is the number of the lease epoch, and the time until which its lease is surely held.
func (m *Member) Epoch() (number uint64, until time.Time) {
	epoch := m.current().epoch
	return epoch.number, epoch.until
}

// Fence changes the revision of this folder's contact record. It fails
// with [etcd.ErrConflict] if that is no longer as this server last saw it.
func (m *Member) Fence(ctx context.Context) error {
	key := peer.Key(m.FolderID)
	response, err := m.client.Write(ctx, []clientv3.Cmp{etcd.AtRevision(key, m.current().epoch.contactRevision)},
		[]clientv3.Op{clientv3.OpPut(key, "", clientv3.WithIgnoreValue(), clientv3.WithIgnoreLease())})
	if err != nil {
		return err
	}
	if !response.Succeeded {
		return etcd.ErrConflict
	}
	m.change(func(s *standing) { s.epoch.contactRevision = max(s.epoch.contactRevision, response.Header.Revision) })
	return nil
}
