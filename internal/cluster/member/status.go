package member

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/nodeid"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

// A Node is a running server.
type Node struct {
	ID               int64
	Address, Version string
	Folder           uuid.UUID
	Ceiling          time.Time
	// ClockOffset is how far its wall clock is ahead of this server's.
	ClockOffset time.Duration
	IsSelf      bool
}

// Nodes lists the servers that hold a lease, by node ID.
func (m *Member) Nodes(ctx context.Context) (nodes []Node, err error) {
	reads := []clientv3.Op{cluster.GetAll(heartbeatsPrefix), cluster.GetAll(nodeid.CeilingsPrefix)}
	r, err := cluster.ReplyOf(m.client.Read(ctx, nil, reads...))
	if err != nil {
		return nil, err
	}
	ceilings := cluster.All[nodeid.Ceiling](r, 1, "")
	for _, found := range cluster.All[heartbeat](r, 0, heartbeatsPrefix) {
		b := found.Value
		node := b.node()
		node.IsSelf = b.Folder == m.FolderID
		if ceiling := ceilings[nodeid.CeilingKey(b.Node)]; ceiling.Exists() { // An idle server's heartbeat is older.
			node.Ceiling = ceiling.Value.Time
		}
		if b.Clock != nil && !node.IsSelf {
			node.ClockOffset = time.Duration(m.Clock.Drift()-b.Drift) * time.Millisecond
		}
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes, r.Err
}

// Running returns the servers that hold a lease, by data folder, as of their last heartbeats. It needs no Member.
func Running(ctx context.Context, e engine.Engine) (map[uuid.UUID]Node, error) {
	nodes := map[uuid.UUID]Node{}
	err := engine.Visit(ctx, e, engine.Prefix(heartbeatsPrefix), func(entry engine.Entry) error {
		b, err := engine.Decode[heartbeat](entry)
		nodes[b.Folder] = b.node()
		return err
	})
	return nodes, err
}

// ReachesEtcd reports whether the last round found etcd fit to use.
func (m *Member) ReachesEtcd() bool { return m.current().err == nil }

func (m *Member) leaseLeft() time.Duration { return max(0, time.Until(m.current().epoch.until)) }

// Info is the server's part of INFO.
func (m *Member) Info() []command.InfoField {
	state := "ok"
	if err := m.current().err; err != nil {
		state = command.Printable(err.Error())
	}
	return []command.InfoField{
		command.Field("etcd_status", state),
		command.Field("etcd_errors", m.client.Failures()),
		command.Field("lease_left_ms", m.leaseLeft().Milliseconds()),
		command.Field("leases_lost", m.leaseEnds.Load()),
		command.Field("forwarded_commands", m.peers.Forwarded()),
	}
}

// Metrics is the server's standing in the cluster.
func (m *Member) Metrics() command.Metrics {
	return append(m.spaceMetrics(),
		command.Counter("nextid_etcd_errors_total", "Attempts to call etcd that failed.", m.client.Failures),
		command.Counter("nextid_cluster_leases_lost_total", "Times that the lease in etcd ended while the server ran.",
			m.leaseEnds.Load),
		command.Counter("nextid_cluster_forwarded_total", "Commands sent on to a filter's owner.", m.peers.Forwarded),
		command.Gauge("nextid_cluster_lease_seconds", "The time for which the lease in etcd is sure to last.",
			func() float64 { return m.leaseLeft().Seconds() }),
		command.Alarm("nextid_cluster_blocked", "1 while the cluster waits for a repair.",
			func() bool { return isBlocked(m.current().err) }),
	)
}
