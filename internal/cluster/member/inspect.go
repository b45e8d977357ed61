package member

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/nodeid"
	"github.com/nextid-project/nextid/internal/cluster/peer"
)

var errNotCreated = errors.New("a new cluster cannot begin yet")

// An inspection is what a round reads first.
type inspection struct {
	config  cluster.Stored[cluster.Config]
	floor   cluster.Floor
	contact cluster.Stored[peer.Contact]
	// asked is a time before the read. If the read found the lease, then that had not ended by this time.
	asked time.Time
	// saves are the folder's, as etcd has them.
	saves int64
	// lost is how etcd is behind the local checkpoint, or nil.
	lost error
}

// A readFunc is [etcd.Client.Read] or [etcd.Client.ReadConfirmed].
type readFunc func(context.Context, []clientv3.Cmp, ...clientv3.Op) (*clientv3.TxnResponse, error)

func (m *Member) look(ctx context.Context, local Checkpoint, read readFunc) (inspection, error) {
	asked := time.Now()
	r, err := cluster.ReplyOf(read(ctx, nil,
		clientv3.OpGet(cluster.ConfigKey), clientv3.OpGet(cluster.FloorKey), clientv3.OpGet(peer.Key(m.FolderID)),
		clientv3.OpGet(nodeid.CeilingKey(local.Node)), clientv3.OpGet(savesKey(m.FolderID))))
	if err != nil {
		return inspection{}, err
	}
	seen := inspection{
		config:  cluster.One[cluster.Config](r, 0),
		floor:   cluster.One[cluster.Floor](r, 1).Value,
		contact: cluster.One[peer.Contact](r, 2),
		saves:   cluster.One[int64](r, 4).Value,
		asked:   asked,
	}
	c := seen.config.Value
	seen.lost = local.judge(c, cluster.One[nodeid.Ceiling](r, 3).Revision)
	if seen.lost == nil && c.Generations.Last() == local.Generations.Last() && m.client.WentBack() {
		seen.lost = lostError("etcd has gone back to an earlier revision, as after a restore")
	}
	return seen, r.Err
}

// inspect fails unless the cluster is fit to use. It blocks one whose etcd has lost data.
func (m *Member) inspect(ctx context.Context) (inspection, error) {
	local := m.current().checkpoint
	seen, err := m.look(ctx, local, m.client.Read)
	if err == nil && seen.lost != nil && local.Revision != neverReached { // One low reading may be only stale.
		seen, err = m.look(ctx, local, m.client.ReadConfirmed)
	}
	if err == nil && !m.joined {
		err = m.checkStart(local, seen.config, seen.saves)
	}
	c := seen.config.Value
	switch {
	case err != nil:
		return seen, err
	case seen.lost != nil:
		return seen, m.block(ctx, local, seen.lost)
	case !seen.config.Exists():
		if err := m.createCluster(ctx); err != nil {
			return seen, err
		}
		return m.inspect(ctx)
	}
	if err := errors.Join(c.Suits(m.Generator.Layout), c.Blockage()); err != nil {
		return seen, err
	}
	return seen, m.enterGeneration(ctx, local, seen.config)
}

func (m *Member) createCluster(ctx context.Context) error {
	if m.BeforeCreate != nil {
		if err := m.BeforeCreate(ctx); err != nil {
			return fmt.Errorf("%w: %w", errNotCreated, err)
		}
	}
	_, err := cluster.Amend(ctx, m.unguarded, m.Generator.Layout, func(*cluster.Config) error { return nil })
	if err != nil {
		return err
	}
	m.Logger.Warn("the cluster is new, so all sequences begin again; "+
		"if it has run before, stop it and restore a backup; --require-data refuses such a start",
		"prefix", m.Etcd.Prefix)
	return nil
}

// checkStart refuses a start that is a mistake, and so is no reason to block the cluster.
func (m *Member) checkStart(local Checkpoint, c cluster.Stored[cluster.Config], savesInEtcd int64) error {
	if savesInEtcd > local.Saves {
		return errors.New("the data folder is an old copy of one that has been used since, " +
			"so its filters may lack items; " +
			"use the original, or use a new --dir, and DEL its filters and fill them again")
	}
	if m.OnlyJoins && !c.Exists() && local.Prefix == "" { // A folder that has been in the cluster blocks it instead.
		return fmt.Errorf("etcd has no cluster under %s, and --require-data is set; check --etcd and --etcd-prefix, "+
			"or if this is a new cluster, leave --require-data out for its first start", m.Etcd.Prefix)
	}
	if err := local.CheckCluster(m.Etcd.Prefix, c.Value); err != nil || !c.Exists() {
		return err
	}
	return c.Value.Suits(m.Generator.Layout)
}

// block stops every server, and returns a [cluster.ErrBlocked] even if it cannot tell them yet.
func (m *Member) block(ctx context.Context, local Checkpoint, lost error) error {
	m.client.ForgetRevisions()
	// The checkpoint may be the only proof, so it keeps the accusation until there is a repair.
	m.change(func(s *standing) { s.checkpoint.Revision = neverReached })
	c, err := cluster.Amend(ctx, m.unguarded, m.Generator.Layout, func(c *cluster.Config) error {
		if c.Generations.Last() < local.Generations.Last() {
			c.LatestSeen = max(c.LatestSeen, local.Generations.Last())
		}
		// The config may be newer than the inspection's, if a repair has just ended.
		isStillLost := c.Generations.Last() == local.Generations.Last() || local.judge(*c, 0) != nil
		if c.Blocked == "" && isStillLost {
			now := time.Now().UTC().Format(time.RFC3339)
			c.Blocked = fmt.Sprintf("at %s, %s found that %v", now, m.Contact.Address, lost)
		}
		return nil
	})
	if err == nil {
		err = cluster.RaiseFloor(ctx, m.unguarded, cluster.IDAt(m.Generator.Layout, local.Ceiling))
	}
	if err != nil || c.Blocked == "" {
		return errors.Join(fmt.Errorf("%w: %w", cluster.ErrBlocked, lost), err)
	}
	return c.Blockage()
}

// enterGeneration starts afresh if the cluster is new to this server, or has been repaired.
func (m *Member) enterGeneration(ctx context.Context, local Checkpoint, c cluster.Stored[cluster.Config]) error {
	if c.Value.Generations.Last() != local.Generations.Last() {
		m.endEpoch()
		_ = m.node.Stop(errors.New("the cluster has been repaired, and this server is joining it again"))
		m.enrolled = false
		m.client.ForgetRevisions()
		// The repair may not have heard from this server, whose node ID another can now take.
		minID := cluster.IDAt(m.Generator.Layout, m.node.HighWater())
		if err := cluster.RaiseFloor(ctx, m.unguarded, minID); err != nil {
			return err
		}
		m.change(func(s *standing) {
			s.checkpoint.Prefix, s.checkpoint.Generations, s.checkpoint.Revision = m.Etcd.Prefix, c.Value.Generations, 0
		})
	}
	if m.joined && c.Value.Format > max(1, m.Format()) {
		m.Logger.Info("the cluster's format has risen, so earlier releases cannot join it", "format", c.Value.Format)
	}
	m.change(func(s *standing) { s.configRevision, s.format = c.Revision, c.Value.Format })
	return nil
}
