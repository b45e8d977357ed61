package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/store/etcdstore"
)

// A floor further than this beyond all that etcd knows is more likely a slip than a wild clock.
const farAhead = 24 * time.Hour

// A Repair moves a cluster's marks past all that etcd may have forgotten. It lowers nothing, so it can be run again.
type Repair struct {
	// Generator is the servers' settings. IDs go on above its MinID, and beyond its Window from now.
	Generator generator.Config
	keyspace.Raise
	// RaiseMore raises the marks that are not the keyspace's.
	RaiseMore func(context.Context, store.Store) error
	// Force allows what looks like a mistake, and cannot be undone.
	Force bool
}

// Run returns the ID that all new ones are above, and the number of sequences raised.
func (r Repair) Run(ctx context.Context, etcd etcdstore.Options) (minID int64, sequences int, err error) {
	client := etcdstore.NewClient(etcd)
	defer client.Close()
	if minID, err = r.plan(ctx, client, etcd.Prefix); err != nil {
		return 0, 0, fmt.Errorf("%w; nothing was changed", err)
	}
	s, layout := etcdstore.New(client, nil), r.Generator.Layout
	_, err = amend(ctx, s, layout, func(c *charter) error {
		if c.Blocked == "" {
			c.Blocked = "a repair has begun, and not ended"
		}
		return c.suits(layout)
	})
	if err == nil {
		sequences, err = r.Apply(ctx, s)
	}
	if err == nil {
		err = r.RaiseMore(ctx, s)
	}
	if err == nil {
		err = raiseFloor(ctx, s, minID)
	}
	if err == nil {
		_, err = amend(ctx, s, layout, func(c *charter) error {
			c.Blocked, c.Eras = "", append(c.Eras, max(newEra(), c.era()+1, c.LatestSeen+1))
			return nil
		})
	}
	if err != nil {
		return 0, 0, fmt.Errorf("%w; the cluster may be blocked until this command has run to its end", err)
	}
	return minID, sequences, nil
}

// plan checks the repair, and returns the floor that it will set.
func (r Repair) plan(ctx context.Context, client *etcdstore.Client, prefix string) (minID int64, err error) {
	response, err := client.Read(ctx, nil, clientv3.OpGet(charterKey), clientv3.OpGet(floorKey), getAll(ceilingsPrefix))
	if err != nil {
		return 0, err
	}
	seen, layout := &reply{TxnResponse: response}, r.Generator.Layout
	c, known := one[charter](seen, 0), time.Now().Add(r.Generator.Window)
	for _, each := range all[ceiling](seen, 2, ceilingsPrefix) {
		known = latest(known, latest(each.value.Time, time.Now().Add(each.value.Window)))
	}
	minID = max(one[floor](seen, 1).value.MinID, idAt(layout, known))
	if c.exists() {
		seen.err = errors.Join(seen.err, c.value.suits(layout))
	}
	if seen.err != nil {
		return 0, seen.err
	}
	exhausted, err := r.Check(ctx, etcdstore.New(client, nil))
	var doubt string
	switch {
	case err != nil || r.Force:
	case !c.exists():
		doubt = fmt.Sprintf("etcd has no cluster under %s; if it was wiped, this would found one with layout %v and epoch %s",
			prefix, layout, layout.Epoch().Format(time.RFC3339Nano))
	case len(exhausted) > 0:
		doubt = fmt.Sprintf("the skip would use up %d sequences, such as %.80q, unless --past gives their values", len(exhausted), exhausted[0])
	case r.Generator.MinID > max(minID, idAt(layout, known.Add(farAhead))):
		doubt = "--min-id would date all IDs more than a day ahead, for good"
	}
	if doubt != "" {
		err = errors.New(doubt + ". If that is right, add --force")
	}
	return max(minID, r.Generator.MinID), err
}
