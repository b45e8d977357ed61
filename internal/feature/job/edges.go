package job

import (
	"strings"
	"time"

	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
)

// A blocked job has an edge from each of its parents. The invariants are these.
//
//   - There may be too many edges for one commit, so they are written before the child and removed after it.
//   - An edge to a job that is not blocked is therefore a leftover, and means nothing.
//   - A child's Unmet counts the parents from which it still has an edge of the kind [waits].
//   - A parent is not removed while it has an edge of either kind to a blocked child.
const (
	waits = "w" // the child has still to hear that the parent is done
	holds = "h" // it has heard, and only keeps the parent from being removed
)

const (
	childrenAtOnce = 24
	// Work on more parents than this is lengthy.
	fewParents = 64
)

func edgeKey(parent int64, kind string, child int64) string {
	return edgePrefix + hexOf(parent) + kind + hexOf(child)
}

// prefetchParents asks for the jobs that a request names. Many of them make the work lengthy.
func (tx *jobTx) prefetchParents(ids []int64) error {
	if len(ids) > fewParents {
		if err := tx.Lengthy(); err != nil {
			return err
		}
	}
	tx.prefetchJobs(ids)
	return nil
}

func (tx *jobTx) addEdges(child *job, ids []int64) error {
	if err := tx.prefetchParents(ids); err != nil {
		return err
	}
	parents := make([]*job, len(ids))
	for i, id := range ids {
		parents[i] = tx.job(id)
		if !parents[i].exists() {
			return command.Errorf("the parent %d is unknown; a job that is done is kept for %s",
				id, briefly(tx.jobs.Retention))
		}
		if parents[i].State != done {
			child.Unmet++
		}
	}
	child.Parents = int64(len(ids))
	if child.Parents > 0 {
		tx.Put(parentsPrefix+hexOf(child.id), engine.Encode(ids))
	}
	if child.Unmet == 0 {
		return nil
	}
	for _, parent := range parents {
		kind := waits
		if parent.State == done {
			kind = holds
		}
		tx.Write(edgeKey(parent.id, kind, child.id), nil, engine.Before)
		if !parent.HasChildren {
			parent.HasChildren = true
			tx.Write(jobKey(parent.id), parent.encode(), engine.Before)
		}
	}
	return nil
}

func (tx *jobTx) parentsOf(j *job) (ids []int64) {
	if j.Parents > fewParents {
		tx.Fail(tx.Lengthy())
	}
	if j.Parents > 0 {
		ids, _ = collection.Load[[]int64](tx.Tx, parentsPrefix+hexOf(j.id))
	}
	return ids
}

func (tx *jobTx) dropEdges(child *job, kinds ...string) {
	for _, parent := range tx.parentsOf(child) {
		for _, kind := range kinds {
			tx.Remove(edgeKey(parent, kind, child.id), engine.After)
		}
	}
}

// children reads the first jobs that a parent has edges of a kind to.
func (tx *jobTx) children(parent *job, kind string, limit int) (ids []int64) {
	if !parent.HasChildren {
		return nil
	}
	edges := engine.Prefix(edgePrefix + hexOf(parent.id) + kind)
	if kind == waits {
		edges = edges.After(edgeKey(parent.id, waits, parent.LastTold))
	}
	for _, edge := range tx.Scan(edges, limit) {
		ids = append(ids, lastNumber(edge.Key))
	}
	tx.prefetchJobs(ids)
	return ids
}

// tellChildren tells as many children as there is room for that a parent is done, and reports whether that was all
// of them.
// The caller saves the parent.
func (tx *jobTx) tellChildren(parent *job) (toldAll bool) {
	ids := tx.children(parent, waits, childrenAtOnce)
	for _, id := range ids {
		if !tx.mayStep() {
			return false
		}
		tx.Delete(edgeKey(parent.id, waits, id))
		parent.LastTold = id
		child := tx.job(id)
		if !child.exists() || child.State != blocked {
			continue
		}
		child.Unmet--
		if child.Unmet > 0 {
			tx.Put(edgeKey(parent.id, holds, id), nil)
			tx.save(child)
			continue
		}
		if child.Parents > 1 {
			tx.dropEdges(child, holds)
		}
		child.Due = max(child.Due, tx.Now())
		tx.move(child, waiting, child.Due)
	}
	return len(ids) < childrenAtOnce
}

// blockedChild finds a child that keeps a parent from being removed. It clears the leftover edges that it meets.
func (tx *jobTx) blockedChild(parent *job) (id int64, has bool) {
	for _, kind := range []string{waits, holds} {
		for {
			ids := tx.children(parent, kind, childrenAtOnce)
			if len(ids) == 0 || tx.Failed() {
				break
			}
			for _, id := range ids {
				if child := tx.job(id); child.exists() && child.State == blocked {
					return id, true
				}
				tx.Remove(edgeKey(parent.id, kind, id), engine.After)
			}
		}
	}
	return 0, false
}

// briefly writes a duration as one would for a flag: 24h, and not 24h0m0s.
func briefly(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}
