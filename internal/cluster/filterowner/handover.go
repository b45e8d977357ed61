package filterowner

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/cluster/replica"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/syncx"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	// gatherPatience is less than a server waits for another's reply.
	gatherPatience = 8 * time.Second
	// lastRequests is how long the others' requests that were sent before they heard of a handover take to arrive.
	lastRequests = 50 * time.Millisecond
)

var errGathering = command.TryAgain.Errorf("the filters are on different servers, and are still being copied to one")

// A handover asks the owner to give a group to a server, which it first makes a copy.
type handover struct {
	to      uuid.UUID
	failure atomic.Pointer[error]
}

// successor is the copy that should now become the owner, or nil.
func (w *ownership) successor(v *view) *link {
	asked, isLeaving := w.handover.Load(), v.leaving[w.o.Folder]
	if slices.ContainsFunc(w.links, func(l *link) bool { return l.isListed && l.failure.Load() != nil }) {
		return nil
	}
	mustGo := w.o.isStopping.Load() || isLeaving && w.count(v, isAdmitted) >= w.wanted(v)
	for _, l := range w.links {
		if l.isAdmitted && !l.isDismissed && (asked != nil && asked.to == l.Folder || mustGo && !v.leaving[l.Folder]) {
			return l
		}
	}
	return nil
}

// handOver leaves the replica paused unless it has surely failed, since its write may yet land.
// The fence ends the commits that this owner has allowed, and a paused one allows no more.
func (w *ownership) handOver(to *link, isGoing bool) {
	if !w.r.Pause() {
		w.r.Resume()
		return
	}
	if err := w.o.fence(); err != nil {
		w.r.Resume()
		return
	}
	next := group{Epoch: w.ownEpoch + 1, InSync: []holder{to.holder}, HandedOver: true, IsFull: w.record.IsFull}
	for _, l := range w.links {
		if l.isListed && l != to {
			next.InSync = append(next.InSync, l.holder)
		}
	}
	if !isGoing {
		next.InSync = append(next.InSync, w.o.self)
	}
	if w.write(next) == nil {
		w.isUnsure = true // So an old view cannot make it resume: its next write will find that it is not the owner.
	}
}

// HandOver makes another server the owner of a group. It does nothing if this one is not.
func (o *Owner) HandOver(ctx context.Context, id, to uuid.UUID) error {
	if _, err := o.refresh(ctx); err != nil {
		return err
	}
	h, asked := o.holding(id), &handover{to: to}
	isElsewhere := func() bool { return o.view.Load().group(id).owner().Folder != o.Folder }
	if h == nil || to == o.Folder || isElsewhere() {
		return nil
	}
	if earlier := h.handover.Load(); earlier != nil && earlier.to == to {
		asked = earlier
	}
	h.handover.Store(asked)
	h.wake.Send()
	if !await(ctx, gatherPatience, func() bool { return isElsewhere() || h.handover.Load() != asked }) {
		return errGathering
	}
	switch failure := asked.failure.Load(); {
	case failure == nil:
		h.handover.CompareAndSwap(asked, nil)
		return nil
	case isOutOfMemory(*failure):
		return command.OutOfMemory.Errorf("the filters are on different servers, and do not fit on one: %v", *failure)
	default:
		return command.TryAgain.Errorf("the filters are on different servers, and one does not take the others: %v",
			*failure)
	}
}

// Gather implements [transact.Router]. It tries the owners in one fixed order, so that groups do not go back and forth.
func (o *Owner) Gather(ctx context.Context, places []transact.Place) error {
	if err := o.raiseFormat(ctx); err != nil {
		if command.CodeOf(err) != command.Generic {
			return command.TryAgain.Errorf("%v", err)
		}
		return command.Code("CROSSHOME").Errorf(
			"the filters live on different servers, and cannot be brought together: %v", err)
	}
	v, err := o.refresh(ctx)
	if err != nil {
		return err
	}
	var targets []uuid.UUID
	for _, place := range places {
		folder := v.group(place.Group).owner().Folder
		if !v.isUp(folder) {
			return server{o, folder}.explain(peer.ErrDown(folder), place.Group)
		}
		if !v.leaving[folder] {
			targets = append(targets, folder)
		}
	}
	slices.SortFunc(targets, func(a, b uuid.UUID) int { return bytes.Compare(a[:], b[:]) })
	err = errGathering
	for _, to := range slices.Compact(targets) {
		err = o.gatherAt(ctx, places, to)
		if !isOutOfMemory(err) {
			break
		}
	}
	return err
}

func (o *Owner) gatherAt(ctx context.Context, places []transact.Place, to uuid.UUID) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, place := range places {
		v, err := o.refresh(ctx)
		if err != nil {
			return err
		}
		switch from := v.group(place.Group).owner().Folder; from {
		case to:
		case o.Folder:
			err = o.HandOver(ctx, place.Group, to)
		default:
			owner := o.Peers.Connect(ctx, v.servers[from])
			_, err = owner.Ask(ctx, []byte("PEER.HANDOVER"), []byte(place.Group.String()), []byte(to.String()))
		}
		if isOutOfMemory(err) {
			return err
		}
		if err != nil { // Whatever became of the handover, the command has not run.
			return command.TryAgain.Errorf("%v", err)
		}
	}
	return nil
}

// Resign comes before a clean stop. It hands the groups over, first building a copy of any that has none, and gives up
// this server's copies. It stops trying when the context ends.
func (o *Owner) Resign(ctx context.Context) {
	v := o.view.Load()
	o.isStopping.Store(true)
	o.wakeAll()
	began := time.Now()
	await(ctx, time.Hour, func() bool {
		for _, h := range *o.holdings.Load() {
			r := h.replica.Load()
			isOwner := r != nil && r.IsOwner()
			if !h.isReleased.Load() && (isOwner || time.Since(began) < replica.Lease) {
				return o.trustLeft(time.Now()) <= 0 // It could change nothing in etcd.
			}
		}
		return true
	})
	if v.load(o.Folder)+o.view.Load().load(o.Folder) > 0 {
		o.announce(ctx)
	}
}

// announce has the others look at the groups again, so that they send this server no more commands.
func (o *Owner) announce(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var told sync.WaitGroup
	for folder, contact := range o.view.Load().servers {
		if folder != o.Folder {
			// If the request fails, that server's watch will tell it.
			told.Go(func() { _, _ = o.Peers.Connect(ctx, contact).Ask(ctx, []byte("PEER.REFRESH")) })
		}
	}
	told.Wait()
	syncx.Sleep(ctx, lastRequests)
}

// Refresh reads the groups' records again.
func (o *Owner) Refresh(ctx context.Context) error {
	_, err := o.refresh(ctx)
	return err
}
