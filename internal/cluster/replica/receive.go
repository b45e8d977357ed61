package replica

import (
	"errors"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/command"
)

var (
	errDeaf       = errors.New("this server follows that owner no more")
	errOutOfOrder = errors.New("the changes do not follow those that this copy has")
)

// Build says that the replica is empty, and is to be filled from a snapshot.
func (r *Replica) Build() {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	r.isNew = true
}

// SetDeaf stops the replica from acknowledging anything, so that its promises run out, or undoes that.
func (r *Replica) SetDeaf(isDeaf bool) {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	r.isDeaf = isDeaf
}

// IsFree reports whether the replica's promises have all run out. Those of an earlier process count too, if there
// can have been any. It stays so while the replica is deaf.
func (r *Replica) IsFree(hadOwner bool) bool {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	return r.now() >= r.heardAt+Lease && (!hadOwner || r.now() >= Lease)
}

// GiveUpGrant ends a copy's lookups, until it receives more changes.
func (r *Replica) GiveUpGrant() {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	if r.is(following) {
		r.trustedUntil.Store(0)
	}
}

// Receipt says where the replica is.
func (r *Replica) Receipt() Receipt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Receipt{History: r.history, Position: r.head.Load(), Token: r.now()}
}

// Receive applies and logs a Snapshot or Changes.
func (r *Replica) Receive(m Message) error {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	if r.isDeaf || r.IsOwner() {
		return errDeaf
	}
	r.heardAt = r.now()
	log := r.Group.WAL.Log()
	if err := log.Refusal(); err != nil {
		return err
	}
	if err := r.checkRoom(m.Memory); err != nil {
		return err
	}
	if m.Kind == Changes {
		return r.receiveChanges(m)
	}
	if !r.isNew {
		return errOutOfOrder
	}
	if _, err := r.apply(m.Entries, 0); err != nil {
		return err
	}
	return log.Flush(log.Position())
}

// checkRoom comes before the changes, since applying them cannot be refused.
func (r *Replica) checkRoom(needed int64) error {
	held, free := r.Group.WAL.Memory()
	if more := needed - held; more > max(free, 0) {
		return command.OutOfMemory.Errorf("a copy of the filters needs %d more bytes, and %d of maxmemory are free",
			more, max(free, 0))
	}
	return nil
}

func (r *Replica) receiveChanges(m Message) error {
	if err := r.extend(m); err != nil {
		return err
	}
	end := m.From + uint64(len(m.Entries))
	mustSync, err := r.apply(m.Entries, end)
	log := r.Group.WAL.Log()
	if err == nil && mustSync {
		err = log.Persist()
	} else if err == nil {
		err = log.Flush(log.Position())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.history == 0 {
		err = errOutOfOrder
	}
	if err != nil {
		r.diverge()
		return err
	}
	r.written.Store(end)
	r.commit(min(m.Committed, end))
	if m.Grant > 0 {
		r.trustedUntil.Store(max(r.trustedUntil.Load(), int64(m.Token+m.Grant)))
	}
	return nil
}

// extend adds changes to the backlog, from which this server can serve other copies if it becomes the owner.
func (r *Replica) extend(m Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isNew {
		r.isNew, r.backlog = false, backlog{start: m.From}
	} else if r.history == 0 || m.From != r.backlog.end() {
		return errOutOfOrder
	}
	if r.backlog.isFull(len(m.Entries)) {
		r.trim()
	}
	r.history, r.backlog.data = m.History, append(r.backlog.data, m.Entries...)
	r.head.Store(r.backlog.end())
	return nil
}

// apply makes the changes in some entries, and stamps the filters that it changes with a position.
func (r *Replica) apply(stream []byte, position uint64) (mustSync bool, err error) {
	follower := catalog.Follower{Catalog: r.options.Catalog, Group: r.Group}
	for len(stream) > 0 && err == nil {
		var e entry
		e, stream, err = cutEntry(stream)
		if err != nil {
			break
		}
		switch e.kind {
		case recordsEntry:
			e.data, stream = r.joinRecords(e, stream)
			err = follower.Apply(e.id, e.data, position)
		case listEntry:
			var l catalog.Listing
			l, err = decodeListing(e)
			if err == nil {
				follower.List(l)
			}
		case unlistEntry:
			follower.Unlist(e.id)
		case dropEntry:
			follower.Drop(e.id)
		case syncEntry:
			mustSync = true
		default:
			err = errMalformed
		}
	}
	return mustSync, err
}
