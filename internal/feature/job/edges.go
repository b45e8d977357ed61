package job

import (
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/ledger"
	"github.com/nextid-project/nextid/internal/store"
)

// A blocked job has an edge from each of its parents. There may be too many for
// one commit, so they are written before the child and removed after it. An edge
// to a job that is not blocked is therefore a leftover, and means nothing.
const (
	waits = "w" // the child has still to hear that the parent is done
	holds = "h" // it has heard, and only keeps the parent from being removed
)

const childrenAtOnce = 24

func edgeKey(parent int64, kind string, child int64) string {
	return edgePrefix + hexOf(parent) + kind + hexOf(child)
}

func (b board) addEdges(child *job, ids []int64) error {
	b.fetchJobs(ids)
	parents := make([]*job, len(ids))
	for i, id := range ids {
		if parents[i] = b.job(id); !parents[i].exists() {
			return command.Errorf("the parent %d is unknown; a job that is done is kept for %v", id, b.jobs.Retention)
		}
		if parents[i].State != done {
			child.Unmet++
		}
	}
	if child.Parents = len(ids); child.Parents > 0 {
		b.Put(parentsPrefix+hexOf(child.id), store.Encode(ids))
	}
	if child.Unmet == 0 {
		return nil
	}
	for _, parent := range parents {
		kind := waits
		if parent.State == done {
			kind = holds
		}
		b.PutEarly(edgeKey(parent.id, kind, child.id), nil)
		if !parent.HasChildren {
			parent.HasChildren = true
			b.PutEarly(jobKey(parent.id), store.Encode(parent))
		}
	}
	return nil
}

func (b board) parentsOf(j *job) (ids []int64) {
	if j.Parents > 0 {
		ids, _ = ledger.Load[[]int64](b.Tx, parentsPrefix+hexOf(j.id))
	}
	return ids
}

func (b board) dropEdges(child *job, kinds ...string) {
	for _, parent := range b.parentsOf(child) {
		for _, kind := range kinds {
			b.DeleteLate(edgeKey(parent, kind, child.id))
		}
	}
}

// children reads the first jobs that a parent has edges of a kind to.
func (b board) children(parent *job, kind string, limit int) (ids []int64) {
	if !parent.HasChildren {
		return nil
	}
	edges := store.Prefix(edgePrefix + hexOf(parent.id) + kind)
	if kind == waits {
		edges = edges.After(edgeKey(parent.id, waits, parent.LastTold))
	}
	for _, edge := range b.Scan(edges, limit) {
		ids = append(ids, lastNumber(edge.Key))
	}
	b.fetchJobs(ids)
	return ids
}

// tellChildren tells as many as there is room for that a parent is done, and reports whether that was all.
// The caller saves the parent.
func (b board) tellChildren(parent *job) (toldAll bool) {
	ids := b.children(parent, waits, childrenAtOnce)
	for _, id := range ids {
		if !b.HasRoom(stepWrites) {
			return false
		}
		b.Delete(edgeKey(parent.id, waits, id))
		parent.LastTold = id
		child := b.job(id)
		if !child.exists() || child.State != blocked {
			continue
		}
		if child.Unmet--; child.Unmet > 0 {
			b.Put(edgeKey(parent.id, holds, id), nil)
			b.save(child)
			continue
		}
		if child.Parents > 1 {
			b.dropEdges(child, holds)
		}
		child.Due = max(child.Due, b.Now())
		b.move(child, waiting, child.Due)
	}
	return len(ids) < childrenAtOnce
}

// blockedChild also clears leftover edges.
func (b board) blockedChild(parent *job) (id int64, has bool) {
	for _, kind := range []string{waits, holds} {
		for ids := b.children(parent, kind, childrenAtOnce); len(ids) > 0 && !b.Failed(); ids = b.children(parent, kind, childrenAtOnce) {
			for _, id := range ids {
				if child := b.job(id); child.exists() && child.State == blocked {
					return id, true
				}
				b.DeleteLate(edgeKey(parent.id, kind, id))
			}
		}
	}
	return 0, false
}
