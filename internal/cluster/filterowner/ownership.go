package filterowner

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/cluster/replica"
	"github.com/nextid-project/nextid/internal/engine"
)

const (
	// A server whose copy has failed is passed over for a while: for longer if it lacks memory or is stopping.
	shortRest = time.Second
	longRest  = 10 * time.Second
	// A group takes no more filters once it has this share of maxmemory, so that a copy of it fits elsewhere.
	groupsInMemory = 8
	largestGroup   = 256 << 20
)

var errDeposed = errors.New("another server has become the owner")

// An ownership is one epoch in which this server owns a group. It is used under the holding's mu.
type ownership struct {
	*holding
	r        *replica.Replica
	ownEpoch uint64

	record group // as last written
	// isUnrecorded says that the group has no record, and isUnsure that a write of another may yet land.
	isUnrecorded, isUnsure bool

	links   []*link
	streams sync.WaitGroup
	resting map[holder]time.Time
}

func (h *holding) newOwnership(v *view, g group, inherited []*replica.Copy) *ownership {
	_, isRecorded := v.groups[h.id]
	w := &ownership{
		holding: h, r: h.replica.Load(), ownEpoch: g.Epoch, record: g, isUnrecorded: !isRecorded,
		resting: map[holder]time.Time{},
	}
	for i, c := range inherited {
		to := g.InSync[i+1]
		l := w.startLink(to, v.servers[to.Folder], c)
		l.isListed, l.isAdmitted = true, true
	}
	return w
}

func (w *ownership) end() {
	for _, l := range w.links {
		l.stop()
	}
	w.streams.Wait()
}

// reconcile reports whether a stop should wait for it.
func (w *ownership) reconcile(v *view) (isBusy bool) {
	w.dismissCopies(v)
	if w.updateRecord() != nil {
		return w.o.trustLeft(time.Now()) > 0
	}
	isWanted := w.isWanted.Load()
	isRecruiting := w.recruit(v)
	if to := w.successor(v); to != nil {
		w.handOver(to, v.leaving[w.o.Folder] || w.o.isStopping.Load())
		return true
	}
	isBuilding := slices.ContainsFunc(w.links, func(l *link) bool { return !l.isAdmitted && !l.isDismissed })
	w.isStaffed.Store(!isRecruiting && !isBuilding && (!w.isUnrecorded || isWanted))
	return isRecruiting || len(w.links) > 0
}

// wanted is how many copies there should be on other servers that are staying.
func (w *ownership) wanted(v *view) int {
	others := 0
	for folder := range v.servers {
		if folder != w.o.Folder && !v.leaving[folder] {
			others++
		}
	}
	if v.leaving[w.o.Folder] {
		return min(w.o.Copies, others)
	}
	return min(w.o.Copies-1, others)
}

func (w *ownership) count(v *view, isCounted func(*link) bool) (n int) {
	for _, l := range w.links {
		if !l.isDismissed && !v.leaving[l.Folder] && isCounted(l) {
			n++
		}
	}
	return n
}

func isAdmitted(l *link) bool { return l.isAdmitted }
func anyLink(*link) bool      { return true }

// dismissCopies begins to give up the copies that have failed, or that are no longer needed.
func (w *ownership) dismissCopies(v *view) {
	wanted, asked := w.wanted(v), w.handover.Load()
	for _, l := range w.links {
		isAsked := asked != nil && asked.to == l.Folder
		isSpare := !isAsked && w.count(v, func(other *link) bool { return other != l && other.isAdmitted }) >= wanted
		failure := l.failure.Load()
		switch {
		case l.isDismissed:
			continue
		case failure != nil:
			w.noteFailure(l, *failure)
		case v.isRunning(l.holder) && !isSpare:
			continue
		}
		l.isDismissed = true // Its stream goes on until it is removed, so that adds need not wait for its grant to end.
	}
}

func (w *ownership) noteFailure(l *link, err error) {
	if errors.Is(err, replica.ErrMustRebuild) {
		return
	}
	if asked := w.handover.Load(); asked != nil && asked.to == l.Folder {
		asked.failure.Store(&err)
		w.handover.CompareAndSwap(asked, nil)
	}
	rest, isStopping := shortRest, errors.Is(err, replica.ErrStopping)
	if isStopping || isOutOfMemory(err) {
		rest = longRest
	}
	if _, isKnown := w.resting[l.holder]; !isStopping && (l.isAdmitted || !isKnown) {
		w.o.Logger.Warn("a server cannot keep its copy of some filters", "server", l.address, "error", err)
	}
	w.resting[l.holder] = time.Now().Add(rest)
}

// updateRecord lists the copies that are ready, and takes off those that are dismissed and can answer no more lookups.
func (w *ownership) updateRecord() error {
	next := group{Epoch: w.ownEpoch, InSync: []holder{w.o.self}, HandedOver: w.record.HandedOver, IsFull: w.isFull()}
	var gone []*link
	for _, l := range slices.Clone(w.links) {
		switch {
		case l.isDismissed && !l.isListed:
			w.remove(l)
		case l.isDismissed && l.Dismiss():
			gone = append(gone, l)
		case l.isListed || l.IsReady():
			l.isListed, next.InSync = true, append(next.InSync, l.holder)
		}
	}
	isSame := len(gone) == 0 && next.IsFull == w.record.IsFull && slices.Equal(next.InSync[1:], w.record.InSync[1:])
	if !isSame || w.isUnsure {
		if err := w.write(next); err != nil {
			return err
		}
	}
	for _, l := range gone {
		w.remove(l)
	}
	for _, l := range w.links {
		if l.isListed && !l.isAdmitted && !l.isDismissed {
			l.isAdmitted = true
			l.Admit()
		}
	}
	w.r.Resume() // Any handover whose outcome was unknown has now been fenced off.
	return nil
}

func (w *ownership) remove(l *link) {
	l.stop()
	l.Remove()
	w.links = slices.DeleteFunc(w.links, func(each *link) bool { return each == l })
}

// isFull needs the format in which there can be more groups.
func (w *ownership) isFull() bool {
	held, _ := w.r.Group.WAL.Memory()
	limit := min(w.o.store.options.MaxMemory/groupsInMemory, largestGroup)
	if w.record.IsFull {
		limit /= 2
	}
	isFull := held > limit && w.o.Member.Format() >= engine.SecondFormat
	if isFull {
		w.o.open.CompareAndSwap(w.holding, nil)
	}
	return isFull
}

// write always changes the record's revision, so no earlier write can land once it has succeeded.
func (w *ownership) write(next group) error {
	o := w.o
	w.isUnsure = true
	err := o.Engine.Update(o.ctx, func(tx *engine.Tx) error {
		g := readGroup(tx, w.id)
		if !isRunning(tx, next.owner()) || g.Epoch != w.ownEpoch || !g.owner().is(o.self) {
			return errDeposed
		}
		writeGroup(tx, w.id, next)
		return nil
	})
	if err != nil {
		return err
	}
	w.record, w.isUnrecorded, w.isUnsure = next, false, false
	_, _ = o.refresh(o.ctx) // The next one will do.
	return nil
}

// recruit starts a copy if one is needed, and reports whether it has.
func (w *ownership) recruit(v *view) bool {
	to, isNeeded := w.candidate(v)
	if !isNeeded {
		return false
	}
	if w.isUnrecorded {
		hasFilters := w.r.Group.WAL.Status().Filters > 0
		if !hasFilters && !w.isWanted.Load() && w.handover.Load() == nil || w.o.raiseFormat(w.o.ctx) != nil {
			return false
		}
		if w.write(group{InSync: []holder{w.o.self}}) != nil {
			return false
		}
	}
	w.startLink(to, v.servers[to.Folder], w.r.AddCopy())
	w.wake.Send()
	return true
}

// candidate prefers the server that has the fewest groups.
func (w *ownership) candidate(v *view) (to holder, isNeeded bool) {
	isLinked := func(folder uuid.UUID) bool {
		return slices.ContainsFunc(w.links, func(l *link) bool { return l.Folder == folder })
	}
	if asked := w.handover.Load(); asked != nil && !v.isUp(asked.to) {
		w.handover.CompareAndSwap(asked, nil)
	} else if asked != nil && !isLinked(asked.to) {
		return v.holder(asked.to), true
	}
	if w.count(v, anyLink) >= w.wanted(v) {
		return to, false
	}
	var all []holder
	for folder := range v.servers {
		each := v.holder(folder)
		if folder != w.o.Folder && !v.leaving[folder] && !isLinked(folder) && time.Now().After(w.resting[each]) {
			all = append(all, each)
		}
	}
	if len(all) == 0 {
		return to, false
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return slices.MinFunc(all, func(a, b holder) int { return cmp.Compare(v.load(a.Folder), v.load(b.Folder)) }), true
}
