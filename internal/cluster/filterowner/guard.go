package filterowner

import (
	"context"
	"slices"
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
	group         uuid.UUID
	epoch         uint64
	// isRecorded is false for a group whose owner may run the first release, which knows of no groups.
	isRecorded bool
}

// Guard implements [catalog.Owner].
func (o *Owner) Guard(tx *keyspace.Tx, moves []catalog.Move) error {
	untold := mustInvalidate{o, map[uuid.UUID][]invalidation{}}
	isReady := true
	for _, m := range moves {
		old, id := m.Old.Record, groupOf(m.New.Record)
		if old.Exists() {
			id = groupOf(old)
		}
		isExpired := old.Exists() && old.ExpiredAt(tx.Now())
		if isExpired && o.holding(id).served() == nil { // Every server has stopped serving it.
			continue
		}
		tx.Engine.Prefetch(peer.Key(o.view.Load().group(id).owner().Folder))
		g := readGroup(tx.Engine, id)
		tx.Engine.Rely(groupKey(id), engine.OnlyIfWritten) // The owner's contact record changes before the owner does.
		folder := g.owner().Folder
		if folder == o.Folder || !old.Exists() {
			relyOnContact(tx, o.Folder)
			if !isRunning(tx.Engine, o.self) {
				tx.Engine.Fail(errNoLease)
			} else if folder != o.Folder || o.holding(id).serving(g.Epoch) == nil {
				tx.Engine.Fail(passing{o, id})
			}
			continue
		}
		if isExpired {
			tx.Engine.Rely(groupKey(id), engine.InEveryCommit)
			continue
		}
		wanted := invalidation{
			value: string(old.Value), revision: old.Revision, name: m.Old.Name, newName: m.Old.Name,
			group: id, epoch: g.Epoch, isRecorded: g.owner().Process != "",
		}
		if m.New.Exists() {
			wanted.newName = m.New.Name
		}
		contact := relyOnContact(tx, folder)
		toldAt, _ := o.told.Load(wanted)
		switch {
		case old.Revision == engine.Uncommitted:
			// The owner must be told a revision, so the change waits for its own batch.
			isReady = false
		case !contact.Exists() && wanted.newName != wanted.name:
			tx.Engine.Fail(server{o, folder}.explain(peer.ErrDown(folder), id))
		case !contact.Exists():
			tx.Engine.Rely(groupKey(id), engine.InEveryCommit) // A copy may take over while there is no contact record.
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
			requests = append(requests, each.request())
		}
		revision, err := m.self.Peers.Tell(ctx, folder, requests)
		if err != nil && m.self.hasPassed(ctx, all) {
			continue
		}
		if err != nil {
			return server{m.self, folder}.explain(err, all[0].group)
		}
		for _, each := range all {
			m.self.told.Store(each, revision)
		}
	}
	return nil
}

func (i invalidation) request() []string {
	words := []string{"PEER.RECALL", i.value, strconv.FormatInt(i.revision, 10), i.name, i.newName}
	if i.isRecorded {
		words = append(words, "GROUP", i.group.String(), "EPOCH", strconv.FormatUint(i.epoch, 10))
	}
	return words
}

// hasPassed reports whether any of the filters has a new owner, which must be told instead.
func (o *Owner) hasPassed(ctx context.Context, all []invalidation) bool {
	v, err := o.refresh(ctx)
	isOutdated := func(i invalidation) bool { return v.group(i.group).Epoch != i.epoch }
	return err == nil && slices.ContainsFunc(all, isOutdated)
}
