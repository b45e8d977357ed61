package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/nodeid"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
)

// These are why the two etcds of a relocation are blocked. They also identify a relocation that may be run again.
const (
	movingIn = "a move from another etcd has begun, and not ended; run `nextid cluster move` again, not a repair"
	movedOut = "it has been moved to servers with --cluster; " +
		"a repair would make two clusters that repeat each other's values"
)

// An etcdStore is one of a relocation's two etcds.
type etcdStore struct {
	etcd.Standalone
	config cluster.Config
}

func openEtcdStore(options etcd.Options) *etcdStore {
	return &etcdStore{Standalone: etcd.Open(options, etcd.EngineOptions{})}
}

// Relocate copies a cluster whose servers are stopped to an etcd that has no data, and returns the number of records.
// The old etcd is blocked for good before anything is read, and the new one until all is there.
func Relocate(
	ctx context.Context, fromOptions, toOptions etcd.Options, layout generator.Layout,
) (records int, err error) {
	from, to := openEtcdStore(fromOptions), openEtcdStore(toOptions)
	defer from.Close()
	defer to.Close()
	if err := checkRelocation(ctx, from, to, layout); err != nil {
		return 0, fmt.Errorf("%w; nothing was moved", err)
	}
	records, err = relocate(ctx, from, to, layout)
	if err != nil {
		return 0, fmt.Errorf("%w; run the command again to finish", err)
	}
	return records, nil
}

func checkRelocation(ctx context.Context, from, to *etcdStore, layout generator.Layout) (err error) {
	for _, s := range []*etcdStore{from, to} {
		s.config, _, err = engine.Load[cluster.Config](ctx, s.Engine, cluster.ConfigKey)
		if err != nil {
			return err
		}
	}
	isResumed := to.config.Blocked == movingIn
	switch {
	case len(from.config.Generations) == 0:
		return errors.New("there is no cluster at --etcd and --etcd-prefix")
	case from.config.Blocked == movedOut && !isResumed:
		return errors.New("the cluster at --etcd has been moved already")
	case from.config.Blocked != movedOut && from.config.Blocked != "":
		return from.config.Blockage()
	}
	if err := cmp.Or(from.config.Suits(layout), from.checkStopped(ctx)); err != nil || isResumed {
		return err
	}
	return engine.Visit(ctx, to.Engine, engine.Everything, func(entry engine.Entry) error {
		if cluster.Owns(entry.Key) || entry.Key == clock.Key {
			return nil
		}
		return errors.New("the cluster at --cluster has data of its own, and two clusters cannot be merged")
	})
}

func (s *etcdStore) checkStopped(ctx context.Context) error {
	return engine.Visit(ctx, s.Engine, engine.Prefix(peer.Prefix), func(entry engine.Entry) error {
		contact, err := engine.Decode[peer.Contact](entry)
		return cmp.Or(err, fmt.Errorf("the server at %s still uses --etcd; "+
			"stop it, or if it is dead, wait for its lease to end", contact.Address))
	})
}

func relocate(ctx context.Context, from, to *etcdStore, layout generator.Layout) (records int, err error) {
	if err := to.block(ctx, layout, movingIn); err != nil {
		return 0, err
	}
	if err := from.block(ctx, layout, movedOut); err != nil {
		return 0, err
	}
	if err := from.checkStopped(ctx); err != nil { // One may have started since the check.
		return 0, err
	}
	if records, err = copyRecords(ctx, from, to); err != nil {
		return 0, err
	}
	for _, s := range []*etcdStore{from, to} {
		mark, err := nodeid.HighWaterMark(ctx, s.Client, layout)
		if err == nil {
			err = cluster.RaiseFloor(ctx, to.Engine, cluster.IDAt(layout, mark.Ceiling))
		}
		if err != nil {
			return 0, err
		}
	}
	// The data folders know the old etcd's revisions. A new generation tells them that those no longer count.
	_, err = cluster.Amend(ctx, to.Engine, layout, func(c *cluster.Config) error {
		latest := max(c.LatestSeen, c.Generations.Last(), from.config.LatestSeen)
		*c = from.config
		c.LatestSeen = latest
		c.Unblock()
		return nil
	})
	return records, err
}

func (s *etcdStore) block(ctx context.Context, layout generator.Layout, reason string) (err error) {
	s.config, err = cluster.Amend(ctx, s.Engine, layout, func(c *cluster.Config) error {
		c.Blocked = reason
		return nil
	})
	return err
}

// copyRecords leaves out the config, and the high-water marks of IDs, which the floor replaces.
func copyRecords(ctx context.Context, from, to *etcdStore) (records int, err error) {
	var page []clientv3.Op
	size := 0
	flush := func() error {
		_, err := to.Client.Write(ctx, nil, page)
		records, page, size = records+len(page), nil, 0
		return err
	}
	err = engine.Visit(ctx, from.Engine, engine.Everything, func(entry engine.Entry) (err error) {
		isCeiling := strings.HasPrefix(entry.Key, nodeid.CeilingsPrefix)
		if entry.Key == cluster.ConfigKey || entry.Key == cluster.FloorKey || isCeiling {
			return nil
		}
		length := len(entry.Key) + len(entry.Value)
		if len(page) == pageRecords || size+length > pageBytes {
			err = flush()
		}
		page, size = append(page, clientv3.OpPut(entry.Key, string(entry.Value))), size+length
		return err
	})
	if err == nil {
		err = flush()
	}
	return records, err
}
