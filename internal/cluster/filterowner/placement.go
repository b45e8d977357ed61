package filterowner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/syncx"
)

const movePoll = 100 * time.Millisecond

// ErrOnlyCopy means that some filters are on no server that is up.
var ErrOnlyCopy = errors.New("no server that is up has a copy in sync")

// A Placement is where one filter or bitmap is. Servers are named by their data folders.
type Placement struct {
	Name  string
	Owner uuid.UUID
	// InSync has the Owner too.
	InSync []uuid.UUID

	group uuid.UUID
}

// Placements lists all the filters of a cluster. It reads every key.
func Placements(ctx context.Context, e engine.Engine) (all []Placement, err error) {
	v, err := readView(ctx, e)
	if err != nil {
		return nil, err
	}
	err = engine.Visit(ctx, e, keyspace.Range, func(entry engine.Entry) error {
		record, err := keyspace.Decode(entry)
		if record.Kind == keyspace.Filter {
			g := v.group(groupOf(record))
			p := Placement{Name: keyspace.NameOf(entry.Key), Owner: g.owner().Folder, group: groupOf(record)}
			for _, h := range g.InSync {
				p.InSync = append(p.InSync, h.Folder)
			}
			all = append(all, p)
		}
		return err
	})
	return all, err
}

// MoveOff has the servers move all filters and copies off a folder, and waits until they have. The folder is then
// given no more. If it fails, as with [ErrOnlyCopy] or at the end of the context, the folder is used as before.
func MoveOff(ctx context.Context, e engine.Engine, folder uuid.UUID) error {
	key := leavingPrefix + folder.String()
	err := engine.Save(ctx, e, key, true)
	if err == nil {
		err = awaitEmpty(ctx, e, folder)
	}
	if err == nil {
		return nil
	}
	return errors.Join(err, e.Update(context.WithoutCancel(ctx), func(tx *engine.Tx) error {
		tx.Delete(key)
		return nil
	}))
}

func awaitEmpty(ctx context.Context, e engine.Engine, folder uuid.UUID) error {
	for {
		all, err := Placements(ctx, e)
		left := slices.DeleteFunc(all, func(p Placement) bool { return !slices.Contains(p.InSync, folder) })
		if err != nil || len(left) == 0 {
			return err
		}
		for len(left) > 0 { // The groups are far cheaper to read than the keys.
			if !syncx.Sleep(ctx, movePoll) {
				return fmt.Errorf("%s not been moved, such as %.80q; the other servers may lack the memory: %w",
					command.Counted(len(left), "filter has", "filters have"), left[0].Name, ctx.Err())
			}
			left, err = stillOn(ctx, e, folder, left)
			if err != nil {
				return err
			}
		}
	}
}

func stillOn(ctx context.Context, e engine.Engine, folder uuid.UUID, all []Placement) ([]Placement, error) {
	v, err := readView(context.WithoutCancel(ctx), e)
	if err != nil {
		return nil, err
	}
	left := slices.DeleteFunc(all, func(p Placement) bool { return !v.group(p.group).has(folder) })
	for _, p := range left {
		if !v.isAvailable(p.group) {
			return nil, fmt.Errorf("the filter %.80q cannot be moved: %w", p.Name, ErrOnlyCopy)
		}
	}
	return left, nil
}
