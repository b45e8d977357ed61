package keyspace

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/workqueue"
)

const largestBatch = 1024

// A change is a body to run in a Tx, and its outcome.
type change struct {
	body      func(*Tx) error
	exclusive bool
	// beforeCommit is set by a body whose later steps must be durable first. Such a change has a batch to itself.
	beforeCommit func()

	tx       *Tx
	ticket   *ticket
	err      error
	panicked string
}

func (c *change) attempt(tx *Tx) {
	if c.tx, c.err = tx, nil; tx.err == nil {
		c.guard(func() { c.err = c.body(tx) })
	}
	if c.err = cmp.Or(tx.err, c.err); c.err != nil {
		c.beforeCommit = nil
		tx.discard()
	}
}

func (c *change) guard(run func()) {
	defer func() {
		if cause := recover(); cause != nil {
			c.panicked, c.err = fmt.Sprintf("%v\n%s", cause, debug.Stack()), errors.New("panicked")
		}
	}()
	run()
}

// outcome passes a panic on to the caller's goroutine, where it ends only one connection.
func (c *change) outcome() error {
	if c.panicked != "" {
		panic(c.panicked)
	}
	return c.err
}

// A batch is changes that share a commit.
type batch struct {
	jobs    []*workqueue.Job[*change]
	changed slots
	bytes   int
}

// commitBatches runs the waiting changes one after another, each seeing those before it, and commits them together.
func (k *Keyspace) commitBatches(job *workqueue.Job[*change]) {
	b := &batch{changed: slots{}}
	for job != nil {
		c := job.Work
		if c.attempt(k.newTx(b.changed)); c.err == nil && (c.beforeCommit != nil && len(b.jobs) > 0 || !b.absorb(c.tx)) {
			c.tx.discard()
			k.commit(b)
			k.changes.Progress()
			b = &batch{changed: slots{}}
			continue
		}
		if b.jobs = append(b.jobs, job); len(b.jobs) == largestBatch || c.beforeCommit != nil || !fits(len(b.changed), b.bytes) {
			break
		}
		job = k.changes.Next()
	}
	k.commit(b)
}

// absorb adds a Tx's changes, unless they would overfill a batch that has others.
func (b *batch) absorb(tx *Tx) bool {
	count, bytes := len(b.changed), b.bytes
	for name, s := range tx.slots {
		if s.changed {
			bytes += s.size(name)
			count += int(oneIf(b.changed[name] == nil))
		}
	}
	if len(b.jobs) > 0 && !fits(count, bytes) {
		return false
	}
	for name, s := range tx.slots {
		if s.changed {
			b.changed[name] = s
		}
	}
	b.bytes = bytes
	return true
}

func fits(count, bytes int) bool { return count <= store.MaxOperations && bytes <= store.MaxBytes }

// size bounds what a change adds to a commit, in which its key appears twice.
func (s *slot) size(name string) int {
	const overhead = 32
	return 2*len(name) + len(s.current.Value) + overhead
}

// takeUnstored removes the changes that leave the store as it is.
func (b *batch) takeUnstored() slots {
	taken := slots{}
	for name, s := range b.changed {
		if s.current.storesAs(s.stored) {
			s.current.revision, taken[name] = s.stored.revision, s
			delete(b.changed, name)
		}
	}
	return taken
}

// split divides the changes into commits. All that are not loose are in the first, even if that is too large.
func (b *batch) split() []slots {
	if len(b.changed) == 0 {
		return nil
	}
	parts, bytes := []slots{{}}, 0
	for _, loose := range []bool{false, true} {
		for name, s := range b.changed {
			if s.loose != loose {
				continue
			}
			if loose && !fits(len(parts[len(parts)-1])+1, bytes+s.size(name)) {
				parts, bytes = append(parts, slots{}), 0
			}
			parts[len(parts)-1][name] = s
			bytes += s.size(name)
		}
	}
	return parts
}
