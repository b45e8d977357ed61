package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/store/etcdstore"
)

// A Move takes a single server's data into a cluster. One that is cut short can be run again.
type Move struct {
	Folder   store.Store
	FolderID uuid.UUID
	// Mark is the folder's generator's.
	Mark generator.Mark
}

// Run returns the number of keys moved.
func (m Move) Run(ctx context.Context, etcd etcdstore.Options) (keys int, err error) {
	w, isClusters, err := loadWitness(ctx, m.Folder)
	switch {
	case err != nil:
		return 0, err
	case isClusters && !w.Moving:
		return 0, errors.New("the data folder belongs to a cluster already; start the server with --etcd")
	case m.Mark == generator.Mark{}:
		return 0, errors.New("no server has used the data folder, so there is nothing to move")
	}
	layout, err := generator.ParseLayout(m.Mark.Layout)
	if err != nil {
		return 0, err
	}
	layout = layout.WithEpoch(m.Mark.Epoch)

	client := etcdstore.NewClient(etcd)
	defer client.Close()
	s := etcdstore.New(client, nil)
	c, err := amend(ctx, s, layout, func(c *charter) error {
		return errors.Join(c.suits(layout), c.blockage(), w.mistakes(etcd.Prefix, *c))
	})
	if err != nil {
		return 0, err
	}
	transfer := keyspace.Transfer{From: m.Folder, To: s, Home: m.FolderID, FromClock: clock.New(clock.Machine{}), ToClock: clock.New(clock.Machine{})}
	if err := errors.Join(transfer.FromClock.Load(ctx, m.Folder), transfer.ToClock.Load(ctx, s)); err != nil {
		return 0, err
	}
	if !w.Moving {
		if err := transfer.Check(ctx); err != nil {
			return 0, fmt.Errorf("%w; nothing was moved", err)
		}
	}

	// From here on the cluster may go on from the folder's marks, so the folder must never serve alone.
	w = witness{Prefix: etcd.Prefix, Eras: c.Eras, Node: noNode, Ceiling: m.Mark.Ceiling, Clock: m.Mark.Clock, Moving: true}
	if err := w.save(ctx, m.Folder); err != nil {
		return 0, err
	}
	if err := raiseFloor(ctx, s, idAt(layout, m.Mark.Ceiling)); err != nil {
		return 0, err
	}
	if keys, err = transfer.Run(ctx); err != nil {
		return 0, fmt.Errorf("%w; run the command again to finish", err)
	}
	w.Moving = false
	return keys, w.save(ctx, m.Folder)
}
