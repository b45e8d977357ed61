package filterowner

import (
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/nextid-project/nextid/internal/cluster/peer"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/transact"
)

const (
	groupsPrefix = "cluster/groups/"
	// leavingPrefix starts the keys that ask for a folder's filters to be moved off it.
	leavingPrefix = "cluster/leaving/"
	// mostRecords is more than there are groups or servers.
	mostRecords = 1 << 16
)

func groupKey(id uuid.UUID) string { return groupsPrefix + id.String() }

// A holder is a data folder, and the process that ran on it when it was last known to be in sync.
type holder struct {
	Folder uuid.UUID `json:"folder"`
	// Process is empty where any will do.
	Process string `json:"process"`
}

// is reports whether a holder names a process.
func (h holder) is(process holder) bool {
	return h.Folder == process.Folder && (h.Process == "" || h.Process == process.Process)
}

// A group is the record of some filters that have the same owner and copies.
type group struct {
	// Epoch rises with each new owner.
	Epoch uint64 `json:"epoch"`
	// InSync have all that was acknowledged. The first is the owner.
	InSync []holder `json:"in_sync"`
	// HandedOver says that the last owner had stopped serving, and that the others had all its changes.
	HandedOver bool `json:"handed_over,omitempty"`
	// IsFull keeps new filters out.
	IsFull bool `json:"full,omitempty"`
}

// unrecorded is a group that has no record, as in the first release: it is on the folder that it is named after.
func unrecorded(id uuid.UUID) group { return group{InSync: []holder{{Folder: id}}} }

func (g group) owner() holder { return g.InSync[0] }

func (g group) has(folder uuid.UUID) bool {
	return slices.ContainsFunc(g.InSync, func(h holder) bool { return h.Folder == folder })
}

// lists reports whether this very process is in sync, and not only an earlier one on its folder.
func (g group) lists(process holder) bool { return slices.Contains(g.InSync, process) }

// writeGroup is allowed while etcd is short of space, since adds and failovers wait for it.
func writeGroup(tx *engine.Tx, id uuid.UUID, g group) {
	before := tx.Savepoint()
	tx.Put(groupKey(id), engine.Encode(g))
	tx.FreesSince(before)
}

// groupOf returns the group that a filter's record names.
func groupOf(record keyspace.Record) (id uuid.UUID) {
	copy(id[:], record.Sharing)
	return id
}

func readGroup(tx *engine.Tx, id uuid.UUID) group {
	g := engine.Read[group](tx, groupKey(id))
	if len(g.InSync) == 0 {
		return unrecorded(id)
	}
	return g
}

// A view is the groups and the servers, as etcd had them at one moment.
type view struct {
	groups  map[uuid.UUID]group
	servers map[uuid.UUID]peer.Contact // those that have a lease
	leaving map[uuid.UUID]bool

	// An Owner sets these. number counts its views, and others are the servers that it can forward to.
	number uint64
	others map[uuid.UUID]transact.Server
}

func readView(ctx context.Context, e engine.Engine) (v *view, err error) {
	err = e.View(ctx, func(tx *engine.Tx) error {
		v = &view{
			groups: scan[group](tx, groupsPrefix), servers: scan[peer.Contact](tx, peer.Prefix),
			leaving: scan[bool](tx, leavingPrefix),
		}
		return nil
	})
	return v, err
}

// scan reads the records whose keys are a prefix and a UUID.
func scan[T any](tx *engine.Tx, prefix string) map[uuid.UUID]T {
	records := map[uuid.UUID]T{}
	for _, entry := range tx.Scan(engine.Prefix(prefix), mostRecords) {
		id, err := uuid.Parse(strings.TrimPrefix(entry.Key, prefix))
		tx.Fail(err)
		records[id], err = engine.Decode[T](entry)
		tx.Fail(err)
	}
	return records
}

func (v *view) group(id uuid.UUID) group {
	if g := v.groups[id]; len(g.InSync) > 0 {
		return g
	}
	return unrecorded(id)
}

func (v *view) isUp(folder uuid.UUID) bool {
	_, isUp := v.servers[folder]
	return isUp
}

// isAvailable reports whether any server that has a group in sync is up.
func (v *view) isAvailable(id uuid.UUID) bool {
	return slices.ContainsFunc(v.group(id).InSync, func(h holder) bool { return v.isUp(h.Folder) })
}

// holder is the process that has a folder's lease.
func (v *view) holder(folder uuid.UUID) holder { return holder{folder, v.servers[folder].Process()} }

func (v *view) isRunning(h holder) bool { return v.isUp(h.Folder) && h.is(v.holder(h.Folder)) }

// load counts the groups that list a folder.
func (v *view) load(folder uuid.UUID) (groups int) {
	for _, g := range v.groups {
		if g.has(folder) {
			groups++
		}
	}
	return groups
}
