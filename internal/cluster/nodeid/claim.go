package nodeid

import (
	"context"
	"fmt"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

const ownersPrefix = "cluster/owners/"

func ownerKey(node int64) string { return ownersPrefix + strconv.FormatInt(node, 10) }

// An owner holds a node ID. Its record has a lease, unless it is set aside.
type owner struct {
	Address    string `json:"address"`
	IsSetAside bool   `json:"set_aside,omitempty"`
}

// A claim is a node ID that this server has taken, and its ceiling at that moment.
type claim struct {
	node           int64
	created        int64 // the revision at which the owner's key was made
	configRevision int64
	ceiling        cluster.Stored[Ceiling]
}

// holds are the conditions under which the claim's ceiling may be changed.
func (c claim) holds() []clientv3.Cmp {
	return []clientv3.Cmp{
		cluster.CreatedAt(ownerKey(c.node), c.created),
		etcd.AtRevision(CeilingKey(c.node), c.ceiling.Revision),
		etcd.AtRevision(cluster.ConfigKey, c.configRevision),
	}
}

// A nodeTable is the owners and ceilings of node IDs, by their digits.
type nodeTable struct {
	owners   map[string]cluster.Stored[owner]
	ceilings map[string]cluster.Stored[Ceiling]
}

// claimNode takes a node ID under the lease.
func (h *Holder) claimNode(ctx context.Context) (*claim, error) {
	held, client := h.options.Standing(), h.options.Client
	for {
		r, err := cluster.ReplyOf(client.Read(ctx, nil, cluster.GetAll(ownersPrefix), cluster.GetAll(CeilingsPrefix)))
		if err != nil {
			return nil, err
		}
		table := nodeTable{cluster.All[owner](r, 0, ownersPrefix), cluster.All[Ceiling](r, 1, CeilingsPrefix)}
		if r.Err != nil {
			return nil, r.Err
		}
		for digits, o := range table.owners {
			if o.Lease == held.Lease && !o.Value.IsSetAside { // The reply to an earlier try was lost.
				node, err := strconv.ParseInt(digits, 10, 64)
				return &claim{node, o.Created, held.ConfigRevision, table.ceilings[digits]}, err
			}
		}
		node, err := table.choose(h.options, held.LastNode)
		if err != nil {
			return nil, err
		}
		key := ownerKey(node)
		r, err = cluster.ReplyOf(client.Write(ctx, []clientv3.Cmp{cluster.CreatedAt(key, 0)}, []clientv3.Op{
			cluster.Put(key, owner{Address: h.options.Address}, held.Lease), clientv3.OpGet(CeilingKey(node)),
		}))
		if err != nil {
			return nil, err
		}
		if r.Succeeded {
			ceiling := cluster.One[Ceiling](r, 1)
			return &claim{node, r.Header.Revision, held.ConfigRevision, ceiling}, r.Err
		}
	}
}

// choose prefers the node ID that the data folder had last.
func (t nodeTable) choose(options Options, last int64) (int64, error) {
	config := options.Generator
	for _, node := range options.SetAside {
		t.owners[strconv.FormatInt(node, 10)] = cluster.Stored[owner]{Value: owner{IsSetAside: true}}
	}
	if options.IsFixed {
		holder, taken := t.ownerOf(config.Node)
		if holder.IsSetAside {
			return 0, fmt.Errorf("node ID %d is set aside for NEXTID AT; give another --node-id", config.Node)
		}
		if taken {
			return 0, fmt.Errorf("--node-id %d is held by the server at %s; "+
				"if that is dead, its lease will soon end; otherwise leave --node-id out", config.Node, holder.Address)
		}
		return config.Node, nil
	}
	if _, taken := t.ownerOf(last); last != None && !taken {
		return last, nil
	}
	nodes, now := config.Layout.Nodes(), time.Now
	if config.WallClock != nil {
		now = config.WallClock
	}
	node := t.leastAhead(nodes, now())
	if node == None {
		return 0, fmt.Errorf("%w for a free node ID: all %d are held", cluster.ErrNotYet, nodes)
	}
	return node, nil
}

func (t nodeTable) ownerOf(node int64) (owner, bool) {
	o, taken := t.owners[strconv.FormatInt(node, 10)]
	return o.Value, taken
}

// leastAhead is the lowest free node ID whose ceiling has passed, or else the one whose ceiling passes first.
func (t nodeTable) leastAhead(nodes int64, now time.Time) int64 {
	best, bestCeiling := int64(None), time.Time{}
	for node := range nodes {
		if _, taken := t.ownerOf(node); taken {
			continue
		}
		at := t.ceilings[strconv.FormatInt(node, 10)].Value.Time
		if !at.After(now) {
			return node
		}
		if best == None || at.Before(bestCeiling) {
			best, bestCeiling = node, at
		}
	}
	return best
}
