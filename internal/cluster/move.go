package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/store/etcdstore"
)

// A Move takes a single server's data into a cluster. One that is cut short can be run again.
type Move struct {
	Folder   store.Store
	FolderID uuid.UUID
	// Mark is the folder's generator's.
	Mark    generator.Mark
	Machine clock.Machine
	// Ledgers has the space that the cluster gives each.
	Ledgers map[ledger.Name]int64
}

// A cargo is one part of the data.
type cargo interface {
	Check(ctx context.Context) error
	Run(ctx context.Context) (count int64, err error)
}

// Run returns how many it has moved of keys, and of what each ledger holds.
func (m Move) Run(ctx context.Context, etcd etcdstore.Options) (moved map[string]int64, err error) {
	w, isClusters, err := loadWitness(ctx, m.Folder)
	switch {
	case err != nil:
		return nil, err
	case isClusters && !w.Moving:
		return nil, errors.New("the data folder belongs to a cluster already; start the server with --etcd")
	case m.Mark == generator.Mark{}:
		return nil, errors.New("no server has used the data folder, so there is nothing to move")
	}
	layout, err := generator.ParseLayout(m.Mark.Layout)
	if err != nil {
		return nil, err
	}
	layout = layout.WithEpoch(m.Mark.Epoch)

	client := etcdstore.NewClient(etcd)
	defer client.Close()
	s := etcdstore.New(client, nil)
	c, err := amend(ctx, s, layout, func(c *charter) error {
		return errors.Join(c.suits(layout), c.blockage(), w.mistakes(etcd.Prefix, *c))
	})
	if err != nil {
		return nil, err
	}
	from, to := clock.New(m.Machine), clock.New(m.Machine)
	if err := errors.Join(from.Load(ctx, m.Folder), to.Load(ctx, s)); err != nil {
		return nil, err
	}
	parts := map[string]cargo{"keys": keyspace.Transfer{From: m.Folder, To: s, Home: m.FolderID, FromClock: from, ToClock: to}}
	for name, space := range m.Ledgers {
		parts[string(name)] = ledger.Transfer{Name: name, From: m.Folder, To: s, FromClock: from, ToClock: to, Origin: m.FolderID.String(), Space: space}
	}
	for _, part := range parts {
		if !w.Moving {
			err = errors.Join(err, part.Check(ctx))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was moved", err)
	}

	// From here on the cluster may go on from the folder's marks, so the folder must never serve alone.
	w = witness{Prefix: etcd.Prefix, Eras: c.Eras, Node: noNode, Ceiling: m.Mark.Ceiling, Clock: m.Mark.Clock, Moving: true}
	if err := w.save(ctx, m.Folder); err != nil {
		return nil, err
	}
	if err := raiseFloor(ctx, s, idAt(layout, m.Mark.Ceiling)); err != nil {
		return nil, err
	}
	moved = map[string]int64{}
	for name, part := range parts {
		if moved[name], err = part.Run(ctx); err != nil {
			return nil, fmt.Errorf("%w; run the command again to finish", err)
		}
	}
	w.Moving = false
	return moved, w.save(ctx, m.Folder)
}
