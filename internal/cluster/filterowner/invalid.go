package filterowner

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/bloom/catalog"
	"github.com/nextid-project/nextid/internal/bloom/wal"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

const (
	// A commit that has not landed by now is fenced off.
	longestCommit keyspace.Time = 3000
	// largestReview bounds how long other updates wait for a review.
	largestReview = 1024
)

// An invalidEntry is one of this server's filters whose record may be about to change.
type invalidEntry struct {
	group *catalog.Group
	// names are where its record may be. Each is added before a commit can put it there.
	names map[string]bool
	// pending is nil once no commit is on its way. It is replaced, never changed.
	pending *pendingCommit
}

type pendingCommit struct {
	since     keyspace.Time
	revision  int64 // the latest of the record that it may rest on
	mayCreate bool
}

// invalidate takes a filter's listing away, or returns nil if this server owns no such filter. It needs mu.
func (o *Owner) invalidate(id wal.ID, names ...string) *invalidEntry {
	listed, g := o.catalog.Load().Invalidate(id)
	if g == nil {
		return nil
	}
	entry := o.invalid[id]
	if entry == nil {
		entry = &invalidEntry{group: g, names: map[string]bool{}}
		o.invalid[id] = entry
	}
	for _, name := range slices.Concat(listed, names) {
		entry.names[name] = true
	}
	return entry
}

// expect notes that a commit of the filter's record may be on its way. It needs mu.
func (o *Owner) expect(entry *invalidEntry, commit pendingCommit) {
	if earlier := entry.pending; earlier != nil {
		commit.revision = max(commit.revision, earlier.revision)
		commit.mayCreate = commit.mayCreate || earlier.mayCreate
	}
	commit.since = o.Keys.Clock.Now()
	entry.pending = &commit
}

// Invalidate is another server's word that it is about to change the record of a filter, whose group is in an epoch.
// It makes what is in the filter durable, and waits for the copies to give up its listing.
func (o *Owner) Invalidate(
	ctx context.Context, id uuid.UUID, epoch uint64, value []byte, revision int64, names ...string,
) error {
	if id == uuid.Nil {
		id = o.Folder
	}
	if o.holding(id).serving(epoch) == nil {
		if err := (passing{o, id}).Meet(ctx); err != nil {
			return err
		}
	}
	var entry *invalidEntry
	o.mu.Lock()
	r := o.holding(id).serving(epoch)
	if r != nil {
		entry = o.invalidate(catalog.IDOf(keyspace.Record{Kind: keyspace.Filter, Value: value}), names...)
	}
	if entry != nil {
		o.expect(entry, pendingCommit{revision: revision})
	}
	o.mu.Unlock()
	switch {
	case r == nil:
		return errPassing
	case entry == nil:
		return nil
	}
	return r.Group.Log.Persist()
}

// disown forgets a group's invalid filters. The commits that they expected have been fenced off.
func (o *Owner) disown(g *catalog.Group) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.invalid, func(_ wal.ID, entry *invalidEntry) bool { return entry.group == g })
	o.catalog.Load().Disown(g)
}

// Ended implements [catalog.Owner].
func (o *Owner) Ended(moves []catalog.Move, outcome engine.Outcome) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, m := range moves {
		o.routes.Delete(m.Old.Name)
		o.routes.Delete(m.New.Name)
		if outcome == engine.Committed && o.invalid[m.ID] == nil {
			continue
		}
		entry := o.invalidate(m.ID, m.Old.Name, m.New.Name)
		if entry != nil && outcome == engine.Unknown {
			// Where the record was new or had already changed in the batch, only the fence can resolve it.
			revision := m.Old.Revision
			if revision <= 0 {
				revision = math.MaxInt64
			}
			o.expect(entry, pendingCommit{revision: revision, mayCreate: revision == math.MaxInt64})
		}
	}
}

// review lists filters again once no commit can change their records, and drops those that have none.
func (o *Owner) review() error {
	if err := o.fenceOverdue(); err != nil {
		return err
	}
	ids := o.someInvalid()
	if len(ids) == 0 {
		return nil
	}
	// No other update of this server comes between an exclusive one's reads and its end.
	return o.Keys.Update(o.ctx, func(tx *keyspace.Tx) error {
		if err := tx.Engine.Exclusive(); err != nil {
			return err
		}
		for _, id := range ids {
			found := o.findRecord(tx, id)
			tx.Engine.OnCommit(func() { o.resolve(id, found) })
		}
		tx.Engine.AllowSplit()
		return nil
	})
}

func (o *Owner) someInvalid() []wal.ID {
	o.mu.Lock()
	defer o.mu.Unlock()
	ids := slices.Collect(maps.Keys(o.invalid))
	return ids[:min(len(ids), largestReview)]
}

// findRecord takes the names after the Tx's reads were made, so the record was then under one of them, if anywhere.
func (o *Owner) findRecord(tx *keyspace.Tx, id wal.ID) (found catalog.Key) {
	o.mu.Lock()
	var names []string
	if entry := o.invalid[id]; entry != nil {
		names = slices.Collect(maps.Keys(entry.names))
	}
	o.mu.Unlock()
	for _, name := range names {
		if record := tx.Get([]byte(name)); catalog.IDOf(record) == id {
			found = catalog.Key{Name: name, Record: record}
		}
	}
	return found
}

// resolve lists or drops an invalid filter by the record that was found, unless a pending commit may still change that.
func (o *Owner) resolve(id wal.ID, found catalog.Key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry := o.invalid[id]
	if entry == nil { // Its group has passed to another server.
		return
	}
	switch pending := entry.pending; {
	case found.Exists() && (pending == nil || found.Revision > pending.revision):
		o.catalog.Load().Revalidate(found)
	case !found.Exists() && (pending == nil || !pending.mayCreate):
		o.catalog.Load().Drop(id)
	default:
		return
	}
	delete(o.invalid, id)
}

// fenceOverdue ends the commits that were pending before it began. One that is announced meanwhile
// may rest on the new fence.
func (o *Owner) fenceOverdue() error {
	pending, isOverdue, now := map[*invalidEntry]*pendingCommit{}, false, o.Keys.Clock.Now()
	o.mu.Lock()
	for _, entry := range o.invalid {
		if entry.pending != nil {
			pending[entry], isOverdue = entry.pending, isOverdue || now-entry.pending.since > longestCommit
		}
	}
	o.mu.Unlock()
	if !isOverdue {
		return nil
	}
	if err := o.fence(); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for entry, commit := range pending {
		if entry.pending == commit {
			entry.pending = nil
		}
	}
	return nil
}

// fence makes one at a time, since of two that rest on the same revision one would fail.
func (o *Owner) fence() error {
	o.fencing.Lock()
	defer o.fencing.Unlock()
	return o.Member.Fence(o.ctx)
}
