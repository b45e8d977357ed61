package filterowner

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	// staffingPatience is how long a server's first filter waits for its group to have copies.
	staffingPatience = 2 * time.Second
	raisePause       = time.Second
)

var errStopping = command.TryAgain.Errorf("this server is stopping, and has handed its filters over")

// Place implements [catalog.Owner].
func (o *Owner) Place(tx *transact.Tx) (*catalog.Group, error) {
	v := o.view.Load()
	if r := o.open.Load().served(); r != nil && !v.leaving[o.Folder] {
		return r.Group, nil
	}
	if id, exists := o.spareGroup(v); exists {
		return nil, tx.RunAt(transact.Place{Server: server{o, v.group(id).owner().Folder}, Group: id})
	}
	return nil, needsGroup{o}
}

// spareGroup is another server's group in which to make this one's filters. A server that has lost its own would
// otherwise start another, and their number would grow with each restart.
func (o *Owner) spareGroup(v *view) (id uuid.UUID, exists bool) {
	if o.roomyGroup(v) != nil && !v.leaving[o.Folder] {
		return id, false
	}
	roomy := map[uuid.UUID]bool{}
	for id, g := range v.groups {
		folder := g.owner().Folder
		if g.IsFull || folder == o.Folder || v.leaving[folder] || !v.isRunning(g.owner()) {
			continue
		}
		if roomy[folder] || v.leaving[o.Folder] {
			return id, true
		}
		roomy[folder] = true
	}
	return id, false
}

// roomyGroup is one that etcd gives to this server, and that takes more filters, or nil.
func (o *Owner) roomyGroup(v *view) *holding {
	for id, h := range *o.holdings.Load() {
		if g := v.group(id); g.owner().Folder == o.Folder && !g.IsFull {
			return h
		}
	}
	return nil
}

// needsGroup is the [transact.Precondition] of a new filter, on a server that has not chosen a group for those.
type needsGroup struct{ self *Owner }

func (needsGroup) Error() string { return "the server has no place for a new filter yet" }

func (n needsGroup) Meet(ctx context.Context) error {
	o := n.self
	o.opening.Lock()
	defer o.opening.Unlock()
	if o.open.Load().served() != nil && !o.view.Load().leaving[o.Folder] {
		return nil
	}
	v, err := o.refresh(ctx)
	if err != nil {
		return err
	}
	if _, exists := o.spareGroup(v); exists {
		return nil
	}
	h := o.roomyGroup(v)
	switch {
	case v.leaving[o.Folder] || h == nil && o.isStopping.Load():
		return errStopping
	case h == nil:
		h, err = o.startGroup(ctx)
		if err != nil {
			return err
		}
	}
	if err := (passing{o, h.id}).Meet(ctx); err != nil {
		return err
	}
	h.isWanted.Store(true)
	h.wake.Send()
	await(ctx, staffingPatience, func() bool { return h.isStaffed.Load() || h.served() == nil })
	o.open.Store(h)
	return nil
}

func (o *Owner) startGroup(ctx context.Context) (*holding, error) {
	id := uuid.New()
	err := o.Engine.Update(ctx, func(tx *engine.Tx) error {
		tx.Put(groupKey(id), engine.Encode(group{Epoch: 1, InSync: []holder{o.self}}))
		return nil
	})
	if err != nil {
		return nil, command.TryAgain.Errorf("%v", err) // Even if it lands, no filter has been made.
	}
	return o.hold(id), nil
}

// A failedRaise spares etcd a try for each group at each tick, while an older release is running.
type failedRaise struct {
	at  time.Time
	err error
}

// raiseFormat comes before a group's first record.
func (o *Owner) raiseFormat(ctx context.Context) error {
	if o.Member.Format() >= engine.SecondFormat {
		return nil
	}
	if last := o.lastRaise.Load(); last != nil && time.Since(last.at) < raisePause {
		return last.err
	}
	err := o.Member.RaiseFormat(ctx, engine.SecondFormat)
	if err != nil && o.lastRaise.Swap(&failedRaise{time.Now(), err}) == nil {
		o.Logger.Warn("filters have no copies yet", "reason", err)
	}
	return err
}
