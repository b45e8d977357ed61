package filterowner

import (
	"context"
	"strconv"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

var errNoLease = command.TryAgain.Errorf("this server's lease in etcd has ended, so it cannot change its filters' keys")

// An invalidation tells an owner that a filter's record, as it is at a revision, is about to change.
type invalidation struct {
	value    string
	revision int64
	// newName differs from name only if the filter is to be renamed.
	name, newName string
}

// Guard implements [catalog.Owner].
func (o *Owner) Guard(tx *keyspace.Tx, moves []catalog.Move) error {
	untold := mustInvalidate{o, map[uuid.UUID][]invalidation{}}
	isReady := true
	for _, m := range moves {
		old := m.Old.Record
		if !old.Exists() || o.catalog.Load().IsOwn(old) {
			if !o.Member.IsSelf(relyOnContact(tx, o.Folder)) {
				tx.Engine.Fail(errNoLease)
			}
			continue
		}
		if old.ExpiredAt(tx.Now()) { // Its owner has stopped serving it.
			continue
		}
		folder, wanted := folderOf(old), invalidation{string(old.Value), old.Revision, m.Old.Name, m.Old.Name}
		if m.New.Exists() {
			wanted.newName = m.New.Name
		}
		contact := relyOnContact(tx, folder)
		toldAt, _ := o.told.Load(wanted)
		switch {
		case old.Revision == engine.Uncommitted: // The owner must be told a revision, so the change waits for its own batch.
			isReady = false
		case !contact.Exists() && wanted.newName != wanted.name:
			tx.Engine.Fail(peer.ErrDown(folder))
		case !contact.Exists():
			refuseDuringTerm(tx, folder)
		case toldAt != contact.Revision:
			isReady, untold.owners[folder] = false, append(untold.owners[folder], wanted)
		}
	}
	if !isReady {
		return untold
	}
	return nil
}

func relyOnContact(tx *keyspace.Tx, folder uuid.UUID) engine.Entry {
	contact := tx.Engine.Get(peer.Key(folder))
	tx.Engine.Rely(peer.Key(folder), engine.InEveryCommit)
	return contact
}

// refuseDuringTerm is for an owner that has no contact record, and so cannot be told.
func refuseDuringTerm(tx *keyspace.Tx, folder uuid.UUID) {
	entry := tx.Engine.Get(peer.TermKey(folder))
	tx.Engine.Rely(peer.TermKey(folder), engine.InEveryCommit)
	if !entry.Exists() {
		return
	}
	term, err := engine.Decode[peer.Term](entry)
	if err == nil {
		err = command.TryAgain.Errorf("the filter's owner has lost its lease in etcd, but may still be serving; "+
			"the key can be changed once that server is back, or in about %d s", term.Seconds)
	}
	tx.Engine.Fail(err)
}

// mustInvalidate is the [transact.Precondition] of a change to other servers' filters.
type mustInvalidate struct {
	self   *Owner
	owners map[uuid.UUID][]invalidation
}

func (mustInvalidate) Error() string { return "the owners of some filters must first invalidate them" }

func (m mustInvalidate) Meet(ctx context.Context) error {
	for folder, all := range m.owners {
		var requests [][]string
		for _, each := range all {
			requests = append(requests, []string{"PEER.RECALL", each.value, strconv.FormatInt(each.revision, 10), each.name, each.newName})
		}
		revision, err := m.self.Peers.Tell(ctx, folder, requests)
		if err != nil {
			return err
		}
		for _, each := range all {
			m.self.told.Store(each, revision)
		}
	}
	return nil
}
