package cluster

import (
	"context"
	"fmt"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/store/etcdstore"
)

// A claim is a node ID that this server has taken, and its ceiling at that moment.
type claim struct {
	node    int64
	created int64 // the revision at which the owner's key was made
	charter int64
	ceiling stored[ceiling]
}

// A nodeTable is the owners and ceilings of node IDs, by their digits.
type nodeTable struct {
	owners   map[string]stored[owner]
	ceilings map[string]stored[ceiling]
}

// claimNode takes a node ID under the lease.
func (m *Member) claimNode(ctx context.Context) (*claim, error) {
	held := m.current()
	for {
		r, err := m.read(ctx, getAll(ownersPrefix), getAll(ceilingsPrefix))
		if err != nil {
			return nil, err
		}
		table := nodeTable{all[owner](r, 0, ownersPrefix), all[ceiling](r, 1, ceilingsPrefix)}
		if r.err != nil {
			return nil, r.err
		}
		for digits, o := range table.owners {
			if o.lease == held.lease { // The reply to an earlier try was lost.
				node, err := strconv.ParseInt(digits, 10, 64)
				return &claim{node, o.created, held.charter, table.ceilings[digits]}, err
			}
		}
		node, err := m.choose(table, held.witness.Node)
		if err != nil {
			return nil, err
		}
		r.TxnResponse, err = m.client.Write(ctx, []clientv3.Cmp{createdAt(ownerKey(node), 0)},
			[]clientv3.Op{put(ownerKey(node), owner{m.Contact.Address}, held.lease), clientv3.OpGet(ceilingKey(node))})
		if err != nil {
			return nil, err
		}
		if r.Succeeded {
			return &claim{node, r.Header.Revision, held.charter, one[ceiling](r, 1)}, r.err
		}
	}
}

func (m *Member) choose(table nodeTable, last int64) (int64, error) {
	if node := m.Generator.Node; m.NodeIsFixed {
		if holder, taken := table.ownerOf(node); taken {
			return 0, fmt.Errorf("--node-id %d is held by the server at %s; if that is dead, its lease will soon end", node, holder.Address)
		}
		return node, nil
	}
	if _, taken := table.ownerOf(last); last != noNode && !taken {
		return last, nil
	}
	nodes, now := m.Generator.Layout.Nodes(), time.Now
	if m.Generator.WallClock != nil {
		now = m.Generator.WallClock
	}
	if node := table.leastAhead(nodes, now()); node != noNode {
		return node, nil
	}
	return 0, fmt.Errorf("%w for a free node ID: all %d are held", errNotYet, nodes)
}

func (t nodeTable) ownerOf(node int64) (owner, bool) {
	o, taken := t.owners[strconv.FormatInt(node, 10)]
	return o.value, taken
}

// leastAhead is the lowest free node ID whose ceiling has passed, or else the one whose ceiling passes first.
func (t nodeTable) leastAhead(nodes int64, now time.Time) int64 {
	best, bestCeiling := int64(noNode), time.Time{}
	for node := range nodes {
		if _, taken := t.ownerOf(node); taken {
			continue
		}
		at := t.ceilings[strconv.FormatInt(node, 10)].value.Time
		if !at.After(now) {
			return node
		}
		if best == noNode || at.Before(bestCeiling) {
			best, bestCeiling = node, at
		}
	}
	return best
}

// holds are the conditions under which the claim's ceiling may be changed.
func (c claim) holds() []clientv3.Cmp {
	return []clientv3.Cmp{
		createdAt(ownerKey(c.node), c.created),
		etcdstore.AtRevision(ceilingKey(c.node), c.ceiling.revision),
		etcdstore.AtRevision(charterKey, c.charter),
	}
}
