package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/store"
)

// formatVersion is that of the records in etcd.
const formatVersion = 1

var errBlocked = errors.New("the cluster is blocked until `nextid cluster repair` is run")

func newCharter(layout generator.Layout) charter {
	return charter{Format: formatVersion, Layout: layout.String(), Epoch: layout.Epoch(), Eras: []era{newEra()}}
}

func newEra() era { return era(time.Now().UnixMicro()) }

func (c charter) era() era { return last(c.Eras) }

func last(eras []era) era {
	if len(eras) == 0 {
		return 0
	}
	return eras[len(eras)-1]
}

// suits returns why a server with a layout may not use the cluster.
func (c charter) suits(layout generator.Layout) error {
	switch {
	case c.Format > formatVersion:
		return fmt.Errorf("the cluster has format %d, from a newer nextid; this one reads up to format %d", c.Format, formatVersion)
	case c.Layout != layout.String() || !c.Epoch.Equal(layout.Epoch()):
		return fmt.Errorf("the cluster has --layout %s --epoch %s, and IDs with layout %v and epoch %s could repeat its own",
			c.Layout, c.Epoch.Format(time.RFC3339Nano), layout, layout.Epoch().Format(time.RFC3339Nano))
	}
	return nil
}

func (c charter) blockage() error {
	if c.Blocked == "" {
		return nil
	}
	return fmt.Errorf("%w: %s", errBlocked, c.Blocked)
}

// amend changes the charter, founding the cluster if there is none.
func amend(ctx context.Context, s store.Store, layout generator.Layout, change func(*charter) error) (charter, error) {
	return update(ctx, s, charterKey, func(c *charter) error {
		if len(c.Eras) == 0 {
			*c = newCharter(layout)
		}
		return change(c)
	})
}

// raiseFloor makes all IDs from now on larger than one.
func raiseFloor(ctx context.Context, s store.Store, minID int64) error {
	_, err := update(ctx, s, floorKey, func(f *floor) error {
		f.MinID = max(f.MinID, minID)
		return nil
	})
	return err
}

// idAt is an ID in the tick of a moment, which may be outside the layout's time.
func idAt(layout generator.Layout, t time.Time) int64 {
	if !t.Before(layout.End()) {
		t = layout.End().Add(-1)
	}
	id, _ := layout.FirstID(t) // Before the epoch, 0 is right.
	return id
}

// update changes a record, and writes it unless it is then as before.
func update[T any](ctx context.Context, s store.Store, key string, change func(*T) error) (T, error) {
	for {
		record, revision, err := store.GetJSON[T](ctx, s, key)
		if err != nil {
			return record, err
		}
		before := string(store.Encode(record))
		if err := change(&record); err != nil || string(store.Encode(record)) == before {
			return record, err
		}
		if err := store.PutJSON(ctx, s, key, record, store.Compare{Key: key, Revision: revision}); !errors.Is(err, store.ErrConflict) {
			return record, err
		}
	}
}
