package collection

import (
	"context"
	"fmt"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
)

// reservedBytes is the room that each commit of a Transfer leaves for the head and the turn.
const reservedBytes = 4096

// A Transfer copies a single server's collection to a cluster that has never used its own.
//
//   - Each commit but the last marks the head as moving, so no server uses a part of the collection.
//   - Each commit holds only if the head is absent, or is moving from the same Origin. So
//     a Transfer that was cut short can be run again, and none overwrites what a server has written.
//   - The Shift makes the collection's time go on from where it was, whatever the cluster's clock says.
type Transfer struct {
	Name               string
	From, To           engine.Engine
	FromClock, ToClock *clock.Clock
	// Origin names the data folder.
	Origin string
	// Space is the cluster's.
	Space int64
}

// Check fails if Run would.
func (t Transfer) Check(ctx context.Context) error {
	_, _, err := t.plan(ctx)
	return err
}

func (t Transfer) plan(ctx context.Context) (source head, isNeeded bool, err error) {
	source, _, err = engine.Load[head](ctx, t.From, engine.HeadKey(t.Name))
	if err != nil || source.Bytes == 0 && source.Database == "" {
		return source, false, err
	}
	there, exists, err := engine.Load[head](ctx, t.To, engine.HeadKey(t.Name))
	switch {
	case err != nil:
	case source.Moving:
		err = errHalfMoved
	case exists && there.Origin != t.Origin:
		err = t.errInUse()
	case source.Bytes > t.Space:
		err = fmt.Errorf("the %s need %d bytes, which is more than --etcd-%[1]s-space", t.Name, source.Bytes)
	}
	return source, err == nil && (!exists || there.Moving), err
}

func (t Transfer) errInUse() error {
	return fmt.Errorf("the cluster has had %s of its own, and two sets cannot be merged; "+
		"move into a new --etcd-prefix", t.Name)
}

// Run copies the collection, unless that is done already, and returns the number of its items.
func (t Transfer) Run(ctx context.Context) (items int64, err error) {
	h, isNeeded, err := t.plan(ctx)
	if !isNeeded {
		return h.Items, err
	}
	t.FromClock.CatchUp(h.Time - h.Shift)
	h.Shift += t.FromClock.Now() - t.ToClock.Now()
	h.Origin, h.Moving = t.Origin, true

	var batch []engine.Entry
	limits, bytes := t.To.Limits(), 0
	err = engine.Visit(ctx, t.From, engine.Prefix(t.Name+"/"), func(entry engine.Entry) error {
		if entry.Key == engine.HeadKey(t.Name) || entry.Key == engine.TurnKey(t.Name) {
			return nil
		}
		size := engine.Write{Entry: entry}.Size()
		if len(batch)+reservedKeys == limits.Operations || bytes+size+reservedBytes > limits.Bytes {
			if err := t.commit(ctx, h, batch); err != nil {
				return err
			}
			batch, bytes = nil, 0
		}
		batch, bytes = append(batch, entry), bytes+size
		return nil
	})
	if err != nil {
		return 0, err
	}
	h.Moving = false
	return h.Items, t.commit(ctx, h, batch)
}

func (t Transfer) commit(ctx context.Context, h head, entries []engine.Entry) error {
	return t.To.Update(ctx, func(tx *engine.Tx) error {
		stored := tx.Get(engine.HeadKey(t.Name))
		there, err := decodeHead(stored)
		if err != nil {
			return err
		}
		if stored.Exists() && (there.Origin != t.Origin || !there.Moving) {
			return t.errInUse()
		}
		for _, entry := range entries {
			tx.Put(entry.Key, entry.Value)
		}
		tx.Put(engine.HeadKey(t.Name), h.encode())
		return nil
	})
}
