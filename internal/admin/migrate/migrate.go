// Package migrate takes a single server's data into a cluster, or a cluster's from one etcd to another.
//
// The invariants of the first are these.
//
//   - Nothing is copied unless all of it can be.
//   - Before anything is copied, the folder is marked as the cluster's, so it never again serves alone.
//     Until all is copied it is also marked as moving, so no server joins with it.
//   - The cluster's floor is above the folder's IDs before the move ends.
//   - Each step can be repeated, so a move that was cut short is finished by running it again.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/admin/offline"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/cluster/member"
	"github.com/nextid-project/nextid/internal/cluster/nodeid"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/etcd"
	"github.com/nextid-project/nextid/internal/feature/id"
	"github.com/nextid-project/nextid/internal/feature/series"
	"github.com/nextid-project/nextid/internal/feature/worker"
	"github.com/nextid-project/nextid/internal/once"
)

// A Move is of one data folder, which no server is using.
type Move struct {
	Folder   engine.Engine
	FolderID uuid.UUID
	// Format is the folder's version, to which the cluster's is raised.
	Format int
	// Mark is the high-water mark of the folder's generator.
	Mark    generator.Mark
	Machine clock.Machine
	// Collections has the space that the cluster gives each.
	Collections map[string]int64
}

// A transfer copies one part of the data.
type transfer interface {
	Check(ctx context.Context) error
	Run(ctx context.Context) (count int64, err error)
}

// Run returns how many it has moved of "keys", and of what each collection holds.
func (m Move) Run(ctx context.Context, options etcd.Options) (moved map[string]int64, err error) {
	checkpoint, isClusters, err := member.LoadCheckpoint(ctx, m.Folder)
	switch {
	case err != nil:
		return nil, err
	case isClusters && !checkpoint.Moving:
		return nil, errors.New("the data folder belongs to a cluster already; " +
			"start the server with --cluster or --etcd")
	case m.Mark == generator.Mark{}:
		return nil, errors.New("no server has used the data folder, so there is nothing to move")
	}
	layout, err := generator.ParseLayout(m.Mark.Layout)
	if err != nil {
		return nil, err
	}
	layout = layout.WithEpoch(m.Mark.Epoch)

	client := etcd.NewClient(options)
	defer client.Close()
	space := etcd.NewSpace(client)
	_ = space.Measure(ctx) // An etcd that cannot be measured is not limited, as for a server.
	toClock := clock.New(m.Machine)
	collections := slices.Collect(maps.Keys(m.Collections))
	to := etcd.New(client, etcd.EngineOptions{Clock: toClock, Space: space, Collections: collections})
	defer to.Close()
	config, err := cluster.Amend(ctx, to, layout, func(c *cluster.Config) error {
		return errors.Join(c.Suits(layout), c.Blockage(), checkpoint.CheckCluster(options.Prefix, *c))
	})
	if err != nil {
		return nil, err
	}
	parts, err := m.transfers(ctx, to, toClock)
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		if !checkpoint.Moving {
			err = errors.Join(err, part.Check(ctx))
		}
	}
	if err == nil {
		err = member.RaiseFormat(ctx, to, layout, m.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was moved", err)
	}

	checkpoint = member.Checkpoint{
		Prefix: options.Prefix, Generations: config.Generations,
		Node: nodeid.None, Ceiling: m.Mark.Ceiling, Clock: m.Mark.Clock, Moving: true,
	}
	if err := checkpoint.Save(ctx, m.Folder); err != nil {
		return nil, err
	}
	if err := cluster.RaiseFloor(ctx, to, cluster.IDAt(layout, m.Mark.Ceiling)); err != nil {
		return nil, err
	}
	moved = map[string]int64{}
	for name, part := range parts {
		moved[name], err = part.Run(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w; run the command again to finish", err)
		}
	}
	checkpoint.Moving = false
	return moved, checkpoint.Save(ctx, m.Folder)
}

func (m Move) transfers(ctx context.Context, to engine.Engine, toClock *clock.Clock) (map[string]transfer, error) {
	fromClock := clock.New(m.Machine)
	carryToken := func(tx *engine.Tx, entry engine.Entry) error {
		return once.Carry(tx, entry, toClock.Now()-fromClock.Now())
	}
	carryBackfill := func(tx *engine.Tx, entry engine.Entry) error {
		return id.CarryBackfill(tx, entry, nodeid.SetAside)
	}
	carrySeries, err := series.NewCarrier(ctx, m.Folder)
	records := func(check, carry carrier, ranges ...engine.Range) transfer {
		return recordTransfer{from: m.Folder, to: to, ranges: ranges, check: check, carry: carry}
	}
	parts := map[string]transfer{
		"keys":     keyTransfer{from: m.Folder, to: to, fromClock: fromClock, toClock: toClock, folder: m.FolderID},
		"tokens":   records(carryToken, carryToken, once.Range),
		"workers":  records(worker.Carry, worker.Carry, worker.Range),
		"backfill": records(carryBackfill, carryBackfill, id.BackfillRange),
		"series":   records(series.CheckMove, carrySeries, series.MovedRanges...),
	}
	for name, space := range m.Collections {
		parts[name] = collection.Transfer{
			Name: name, From: m.Folder, To: to, FromClock: fromClock, ToClock: toClock,
			Origin: m.FolderID.String(), Space: space,
		}
	}
	return parts, errors.Join(err, offline.ResumeClock(ctx, m.Folder, fromClock), offline.ResumeClock(ctx, to, toClock))
}
