package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/node"
)

// Nodes lists the servers that hold a lease, by node ID.
func (m *Member) Nodes(ctx context.Context) (nodes []node.Node, err error) {
	r, err := m.read(ctx, getAll(beatsPrefix))
	if err != nil {
		return nil, err
	}
	for _, found := range all[beat](r, 0, beatsPrefix) {
		b := found.value
		node := node.Node{ID: b.Node, Address: b.Address, Version: b.Version, Folder: b.Home, Ceiling: b.Ceiling, IsSelf: b.Home == m.FolderID}
		if b.Clock != nil && !node.IsSelf {
			node.ClockOffset = time.Duration(m.Clock.Drift()-b.Drift) * time.Millisecond
		}
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, func(a, b node.Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes, r.err
}

func (m *Member) leaseLeft() time.Duration { return max(0, time.Until(m.Tenure().Until)) }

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
		command.Field("forwarded_commands", m.forwarded.Load()),
	}
}

// Metrics is the server's standing in the cluster.
func (m *Member) Metrics() command.Metrics {
	return command.Metrics{
		command.Counter("nextid_etcd_errors_total", "Attempts to call etcd that failed.", m.client.Failures),
		command.Counter("nextid_cluster_leases_lost_total", "Times that the lease in etcd ended while the server ran.", m.leaseEnds.Load),
		command.Counter("nextid_cluster_forwarded_total", "Commands sent on to a filter's home.", m.forwarded.Load),
		command.Gauge("nextid_cluster_lease_seconds", "The time for which the lease in etcd is sure to last.", func() float64 { return m.leaseLeft().Seconds() }),
		command.Alarm("nextid_cluster_blocked", "1 while the cluster waits for a repair.", func() bool { return errors.Is(m.current().err, errBlocked) }),
	}
}
