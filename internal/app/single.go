package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/admin/offline"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/postgres"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/feature/node"
	"github.com/nextid-project/nextid/internal/feature/publish"
	"github.com/nextid-project/nextid/internal/transact"
)

// A backend is all that differs between a single server and one in a cluster.
type backend struct {
	engine engine.Engine
	// engines is by collection. In a cluster each has an engine with a writer of its own.
	engines map[string]engine.Engine
	// database, if set, is the engine of each collection.
	database *postgres.Engine
	shifts   *collection.Shifts
	clock    *clock.Clock
	// isShared says that other servers write to the engine too. If not, member is nil.
	isShared     bool
	member       *member.Member
	roster       node.Roster
	peerPassword string
	relay        publish.Relay
	// format is the version of the stored records: the folder's, or the cluster's.
	format transact.Format
	// setAside keeps the other servers from a node ID.
	setAside func(tx *engine.Tx, node int64) error
	// highWaterMark is above all the IDs issued so far.
	highWaterMark func(context.Context) (generator.Mark, error)
}

func (a *app) startAlone(ctx context.Context, dir *datadir.Dir, ids *id.IDs) (backend, error) {
	b := backend{
		engine: dir.Engine, clock: a.clock, format: dir,
		setAside: func(*engine.Tx, int64) error { return nil },
	}
	if err := member.RefuseFolder(ctx, dir.Engine); err != nil {
		return b, fmt.Errorf("cannot use %s: %w", a.config.Dir, err)
	}
	config := a.generatorConfig()
	if err := id.NoteNode(ctx, dir.Engine.Urgent(), config.Node); err != nil {
		return b, fmt.Errorf("cannot issue IDs from %s: %w", a.config.Dir, err)
	}
	config.Store = id.MarkStore(dir.Engine.Urgent())
	b.highWaterMark = config.Store.Load
	g, err := generator.New(ctx, config)
	if err != nil {
		return b, fmt.Errorf("cannot issue IDs from %s: %w", a.config.Dir, err)
	}
	a.onStop(g.Close)
	ids.Use(g, config.Node)
	switch {
	case g.Layout().Nodes() == 1:
		a.log.Warn("the layout has no node field, so this must be the only server that uses it")
	case !a.config.IsGiven("node-id"):
		a.log.Warn("--node-id is not set, so it is 0; " +
			"separate servers need different values, or their IDs will collide")
	}
	self := node.Node{ID: config.Node, Address: a.addresses[0], Version: Version(), Folder: dir.ID, IsSelf: true}
	b.roster = loneRoster{g, self}
	return b, a.keepTime(ctx, dir.Engine)
}

// keepTime sets a single server's clock, and stores it now and at the stop,
// so that the next start can tell how long it was down.
func (a *app) keepTime(ctx context.Context, e engine.Engine) error {
	if err := offline.ResumeClock(ctx, e, a.clock); err != nil {
		return err
	}
	if err := a.saveClock(ctx, e); err != nil {
		return err
	}
	a.onStop(func() error {
		err := a.saveClock(context.Background(), e)
		if errors.Is(err, engine.ErrUnavailable) {
			return nil
		}
		return err
	})
	return nil
}

func (a *app) saveClock(ctx context.Context, e engine.Engine) error {
	reading := a.clock.Read()
	err := engine.Save(ctx, e, clock.Key, reading)
	if err == nil {
		a.clock.Stored(reading)
	}
	return err
}

func (a *app) generatorConfig() generator.Config {
	config := a.config.Generator
	config.Logger, config.WallClock = a.log, a.wall.Now
	return config
}

// A loneRoster is what NODES lists on a single server.
type loneRoster struct {
	generator *generator.Generator
	self      node.Node
}

func (r loneRoster) Nodes(context.Context) ([]node.Node, error) {
	r.self.Ceiling = r.generator.Status().Ceiling
	return []node.Node{r.self}, nil
}

func (loneRoster) Info() []command.InfoField {
	return []command.InfoField{command.Field("etcd_status", "off")}
}
