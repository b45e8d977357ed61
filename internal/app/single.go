package app

import (
	"context"
	"fmt"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/admin/datadir"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/feature/node"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/store"
)

// A backend is all that differs between a single server and one in a cluster.
type backend struct {
	store        store.Store
	clock        *clock.Clock
	roster       node.Roster
	cluster      keyspace.Cluster // nil for a single server
	peerPassword string
	// mark is above all the IDs issued so far.
	mark func(context.Context) (generator.Mark, error)
}

func (a *app) startAlone(ctx context.Context, dir *datadir.Dir, ids *id.IDs) (backend, error) {
	b := backend{store: dir.Store, clock: clock.New(machine())}
	if err := cluster.RefuseFolder(ctx, dir.Store); err != nil {
		return b, fmt.Errorf("cannot use %s: %w", a.config.Dir, err)
	}
	config := a.generatorConfig()
	config.Store = id.MarkStore(dir.Store)
	b.mark = config.Store.Load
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
		a.log.Warn("--node-id is not set, so it is 0; separate servers need different values, or their IDs will collide")
	}
	b.roster = loneRoster{g, node.Node{ID: config.Node, Address: a.addresses[0], Version: Version(), Folder: dir.ID, IsSelf: true}}
	return b, b.clock.Load(ctx, dir.Store)
}

func (a *app) generatorConfig() generator.Config {
	config := a.config.Generator
	config.Logger, config.WallClock = a.log, machine().Wall
	return config
}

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
