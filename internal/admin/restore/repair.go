package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/nodeid"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// A floor further than this beyond all that etcd knows is more likely a slip than a wild clock.
const farAhead = 24 * time.Hour

// A Repair moves a cluster's high-water marks past all that etcd may have forgotten.
// It lowers nothing, so it can be run again.
type Repair struct {
	// Generator is the servers' settings. IDs go on above its MinID, and beyond its Window from now.
	Generator generator.Config
	Raise
	// Collections are those of the servers' engine.
	Collections []string
	// RaiseMore raises the high-water marks that a Raise does not.
	RaiseMore func(context.Context, engine.Engine) error
	// Force allows what looks like a mistake, and cannot be undone.
	Force bool
}

// A Refusal is the error of a Repair that has not begun.
type Refusal struct{ Cause error }

func (r Refusal) Error() string { return r.Cause.Error() + "; nothing was changed" }
func (r Refusal) Unwrap() error { return r.Cause }

// Run returns the ID that all new ones are above, and the number of sequences raised.
func (r Repair) Run(ctx context.Context, options etcd.Options) (minID int64, sequences int, err error) {
	e := etcd.Open(options, etcd.EngineOptions{Collections: r.Collections})
	defer e.Close()
	minID, err = r.plan(ctx, e.Client, e, options.Prefix)
	if err != nil {
		return 0, 0, Refusal{err}
	}
	layout := r.Generator.Layout
	_, err = cluster.Amend(ctx, e, layout, func(c *cluster.Config) error {
		if c.Blocked == "" {
			c.Blocked = "a repair has begun, and not ended"
		}
		return c.Suits(layout)
	})
	if err == nil {
		sequences, err = r.Apply(ctx, e)
	}
	if err == nil {
		err = r.raiseSeries(ctx, e, minID)
	}
	if err == nil {
		err = r.RaiseMore(ctx, e)
	}
	if err == nil {
		err = cluster.RaiseFloor(ctx, e, minID)
	}
	if err == nil {
		_, err = cluster.Amend(ctx, e, layout, func(c *cluster.Config) error {
			c.Unblock()
			return nil
		})
	}
	if err != nil {
		return 0, 0, fmt.Errorf("%w; the cluster may be blocked until this command has run to its end", err)
	}
	return minID, sequences, nil
}

// raiseSeries takes the date of the floor, which is above all IDs, as the latest that any server's clock has shown.
func (r Repair) raiseSeries(ctx context.Context, e engine.Engine, minID int64) error {
	floor, err := r.Generator.Layout.Decode(minID)
	if err != nil {
		return err
	}
	return r.series(time.Now(), time.Until(floor.Time)).Apply(ctx, e)
}

// plan checks the repair, and returns the floor that it will set.
func (r Repair) plan(
	ctx context.Context, client *etcd.Client, e engine.Engine, prefix string,
) (minID int64, err error) {
	seen, err := cluster.ReplyOf(client.Read(ctx, nil,
		clientv3.OpGet(cluster.ConfigKey), clientv3.OpGet(cluster.FloorKey), cluster.GetAll(nodeid.CeilingsPrefix)))
	if err != nil {
		return 0, err
	}
	layout := r.Generator.Layout
	c, known := cluster.One[cluster.Config](seen, 0), time.Now().Add(r.Generator.Window)
	for _, each := range cluster.All[nodeid.Ceiling](seen, 2, nodeid.CeilingsPrefix) {
		known = cluster.Later(known, cluster.Later(each.Value.Time, time.Now().Add(each.Value.Window)))
	}
	minID = max(cluster.One[cluster.Floor](seen, 1).Value.MinID, cluster.IDAt(layout, known))
	if c.Exists() {
		seen.Err = errors.Join(seen.Err, c.Value.Suits(layout))
	}
	if seen.Err != nil {
		return 0, seen.Err
	}
	exhausted, err := r.Check(ctx, e)
	effects, seriesErr := r.series(time.Now(), 0).Check(ctx, e)
	err = errors.Join(err, seriesErr)
	var objection string
	switch {
	case err != nil || r.Force:
	case !c.Exists():
		objection = fmt.Sprintf("etcd has no cluster under %s; "+
			"if it was wiped, this would found one with layout %v and epoch %s",
			prefix, layout, layout.Epoch().Format(time.RFC3339Nano))
	case len(exhausted) > 0:
		objection = fmt.Sprintf("the skip would use up %s, such as %.80q, unless --past gives their values",
			command.Counted(len(exhausted), "sequence", "sequences"), exhausted[0])
	case len(effects.Exhausted) > 0:
		objection = fmt.Sprintf("the skip would use up %d series, such as %.80q, "+
			"unless --series-skip gives them a smaller one",
			len(effects.Exhausted), effects.Exhausted[0])
	case r.Generator.MinID > max(minID, cluster.IDAt(layout, known.Add(farAhead))):
		objection = "--min-id would date all IDs more than a day ahead, for good"
	}
	if objection != "" {
		err = errors.New(objection + ". If that is right, add --force")
	}
	return max(minID, r.Generator.MinID), err
}
