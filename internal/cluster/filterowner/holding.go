package filterowner

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/cluster/replica"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

// staleAfter is how long a replica that is not in sync is kept, in case its owner would bring it up to date.
const staleAfter = 3 * time.Second

// A holding is this server's part in one group. Its goroutine makes that agree with the group's record.
type holding struct {
	o    *Owner
	id   uuid.UUID
	wake syncx.Signal

	replica atomic.Pointer[replica.Replica] // nil if there is none; it changes under mu
	epoch   atomic.Uint64                   // in which the replica was last the owner's
	// isWanted asks for copies of a group that has no filters yet. isStaffed says that no more are being built.
	isWanted, isStaffed atomic.Bool
	isReleased          atomic.Bool // the server is stopping, and need not wait for this group
	handover            atomic.Pointer[handover]

	mu        sync.Mutex
	isWhole   bool
	ownership *ownership // nil unless this server is the owner
	session   session    // the latest that an owner has opened
	heardAt   time.Time
	isDropped bool // the Owner no longer has it, and makes another if it needs one
}

func (o *Owner) newHolding(id uuid.UUID) *holding {
	return &holding{o: o, id: id, wake: syncx.NewSignal(), heardAt: time.Now()}
}

func (h *holding) keep() {
	for {
		select {
		case <-h.wake:
			h.reconcile()
			if h.dropIfIdle() {
				return
			}
		case <-h.o.ctx.Done():
			return
		}
	}
}

// dropIfIdle ends a holding that has no replica, and no place in its group's record. Only the session is forgotten,
// as it is at a restart. Any later view that lists this server brings a new holding, since both are under refreshing.
func (h *holding) dropIfIdle() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.isDropped || h.replica.Load() != nil || time.Since(h.heardAt) <= staleAfter {
		return h.isDropped
	}
	o := h.o
	o.refreshing.Lock()
	defer o.refreshing.Unlock()
	g, isRecorded := o.view.Load().groups[h.id]
	if !isRecorded || g.has(o.Folder) { // A record that this server has just written may not be in the view yet.
		return false
	}
	all := maps.Clone(*o.holdings.Load())
	delete(all, h.id)
	o.holdings.Store(&all)
	h.isDropped = true
	return true
}

func (h *holding) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stepDown()
	if r := h.replica.Load(); r != nil {
		r.Close()
	}
}

// serving is the replica if this server is the owner in an epoch, and is not handing the group over.
func (h *holding) serving(epoch uint64) *replica.Replica {
	if r := h.served(); r != nil && h.epoch.Load() == epoch {
		return r
	}
	return nil
}

// served is serving for any epoch. The holding may be nil.
func (h *holding) served() *replica.Replica {
	if h == nil {
		return nil
	}
	if r := h.replica.Load(); r != nil && r.IsServing() {
		return r
	}
	return nil
}

func (h *holding) placement() catalog.Placement {
	v := h.o.view.Load()
	g := v.group(h.id)
	return catalog.Placement{Owner: v.servers[g.owner().Folder].Address, Copies: h.o.Copies, InSync: len(g.InSync)}
}

// reconcile takes one step. What fails is tried again at the next.
func (h *holding) reconcile() {
	h.mu.Lock()
	defer h.mu.Unlock()
	o, v := h.o, h.o.view.Load()
	if v.number == 0 || o.ctx.Err() != nil || h.isDropped {
		return
	}
	g, isStopping := v.group(h.id), o.isStopping.Load()
	h.stepDownUnless(g)
	if h.ownership == nil && g.owner().is(o.self) {
		h.stepUp(v, g)
	}
	if h.ownership != nil {
		isBusy := h.ownership.reconcile(v)
		h.isReleased.Store(isStopping && !isBusy)
		return
	}
	ownerRuns, isListed := v.isRunning(g.owner()), g.has(o.Folder)
	h.isReleased.Store(isStopping && (!ownerRuns || !isListed))
	r := h.replica.Load()
	if r != nil {
		r.SetDeaf(!ownerRuns || g.owner().is(o.self))
	}
	switch {
	case !ownerRuns && isListed && !isStopping && (r == nil || r.IsFree(len(g.InSync) > 1)):
		h.takeOver(g.Epoch)
	case ownerRuns && !isListed && r != nil && time.Since(h.heardAt) > staleAfter:
		h.discardStale()
	}
}

// stepDownUnless needs mu.
func (h *holding) stepDownUnless(g group) {
	if h.ownership != nil && (!g.owner().is(h.o.self) || g.Epoch != h.epoch.Load()) {
		h.stepDown()
	}
}

// stepDown needs mu.
func (h *holding) stepDown() {
	if h.ownership == nil {
		return
	}
	o, r := h.o, h.replica.Load()
	h.ownership.end()
	r.Follow()
	o.open.CompareAndSwap(h, nil)
	o.disown(r.Group)
	h.ownership, h.heardAt = nil, time.Now()
	h.isStaffed.Store(false)
	h.handover.Store(nil)
}

// stepUp needs mu. It follows etcd's word that this process is the owner.
func (h *holding) stepUp(v *view, g group) {
	o := h.o
	if !h.isWhole { // The group is new, or its filters are lost, and commands on those then say so.
		if err := h.begin(); err != nil {
			o.Logger.Debug("cannot make a folder for filters", "group", h.id, "error", err)
			return
		}
	}
	r := h.replica.Load()
	r.SetDeaf(true)
	isRecent := !r.IsFree(false)
	if isRecent && !g.HandedOver { // It has acknowledged since it asked to take over.
		return
	}
	var inherited []*replica.Copy
	err := o.inTurn(func() {
		h.epoch.Store(g.Epoch)
		inherited = r.Lead(len(g.InSync) - 1)
		o.catalog.Load().ForgetKeys(r.Group, !isRecent)
		r.Resume()
	})
	if err != nil {
		return
	}
	o.mustRelist.Send()
	h.ownership = h.newOwnership(v, g, inherited)
	if filters := r.Group.WAL.Status().Filters; g.Epoch > 0 && filters > 0 {
		o.Logger.Info("this server is now the owner of some filters", "filters", filters, "handed_over", g.HandedOver)
	}
}

func (h *holding) begin() error {
	if err := h.renew(); err != nil {
		return err
	}
	return h.seal()
}

// takeOver needs mu. The replica is deaf, and its promises have run out.
func (h *holding) takeOver(epoch uint64) {
	o, isWritten := h.o, false
	err := o.Engine.Update(o.ctx, func(tx *engine.Tx) error {
		g := readGroup(tx, h.id)
		running := slices.DeleteFunc(slices.Clone(g.InSync), func(each holder) bool { return !isRunning(tx, each) })
		isWritten = false
		if !isRunning(tx, o.self) || g.Epoch != epoch || slices.Contains(running, g.owner()) {
			return nil
		}
		if next, ok := g.after(o.self, running, h.isWhole); ok {
			writeGroup(tx, h.id, next)
			isWritten = true
		}
		return nil
	})
	if err == nil && isWritten {
		_, _ = o.refresh(o.ctx) // The next one will do.
	}
}

// after returns the record that self should write once the owner has gone, if it should write one. running are the
// listed processes that have a lease.
func (g group) after(self holder, running []holder, isWhole bool) (next group, ok bool) {
	isSelf := func(each holder) bool { return each.Folder == self.Folder }
	next = group{Epoch: g.Epoch + 1, IsFull: g.IsFull}
	switch {
	case !g.has(self.Folder):
		return next, false
	case !isWhole && len(g.InSync) > 1: // It has lost its replica, and must not stand in the others' way.
		next.InSync = slices.DeleteFunc(slices.Clone(g.InSync), isSelf)
	case len(running) > 0 && !slices.Contains(running, self):
		return next, false
	default:
		next.InSync = append([]holder{self}, slices.DeleteFunc(slices.Clone(running), isSelf)...)
	}
	return next, true
}

// isRunning makes the Tx rest on whether a holder's process has a lease.
func isRunning(tx *engine.Tx, h holder) bool {
	entry := tx.Get(peer.Key(h.Folder))
	contact, err := engine.Decode[peer.Contact](entry)
	tx.Fail(err)
	return entry.Exists() && h.is(holder{h.Folder, contact.Process()})
}

// discardStale needs mu. It reads etcd again, since this process may have been frozen.
func (h *holding) discardStale() {
	v, err := h.o.refresh(h.o.ctx)
	if err != nil {
		return
	}
	if g := v.group(h.id); g.has(h.o.Folder) || !v.isRunning(g.owner()) {
		return
	}
	if err := h.discard(); err != nil {
		h.heardAt = time.Now()
		h.o.Logger.Error("cannot remove a copy of filters that is not needed", "error", err)
	}
}
