package keyspace

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

const largestBatch = 1024

var errContended = command.TryAgain.Errorf("other servers kept changing the same keys")

// A change is a body to run in a Tx, and its outcome.
type change struct {
	names     []string // the keys that it may use
	sideKeys  []string // and the side records, if they are worth reading ahead
	body      func(*Tx) error
	exclusive bool
	alone     bool // it has a batch to itself
	// beforeCommit is set by a body whose later steps must be durable first. Such a change is alone too.
	beforeCommit func()
	recalled     map[Recall]store.Compare

	tx     *Tx
	ticket *ticket
	err    error
}

func (c *change) attempt(tx *Tx) {
	if c.tx, c.err = tx, nil; tx.err == nil {
		c.guard(func() { c.err = c.body(tx) })
	}
	if c.err = cmp.Or(tx.err, tx.checkHomes(), c.err); c.err == nil {
		c.err = tx.fence(c.recalled)
	}
	if c.err != nil {
		c.beforeCommit = nil
		tx.discard()
	}
}

func (c *change) guard(run func()) {
	defer func() {
		if cause := recover(); cause != nil {
			c.err = command.NewPanic(cause)
		}
	}()
	run()
}

// A batch is changes that share a commit.
type batch struct {
	changes []*change
	// changed has, in a cluster, also the keys that changes rest on.
	changed slots
	sides   sides
	bytes   int

	readSides map[string]store.Entry
	read      map[string]Record // in a cluster, all the changes' keys
	readAt    Time
}

// commitBatch runs the waiting changes one after another, each seeing those before it, and commits them together.
func (k *Keyspace) commitBatch() {
	began := time.Now()
	b, err := k.nextBatch()
	result := commitResult{err: err}
	if err == nil {
		result = k.commit(b)
	}
	if errors.Is(result.err, store.ErrConflict) {
		k.undo(b)
		time.Sleep(rand.N(time.Since(began) + 1)) // so that two servers do not stay in step
		k.queue.RefuseOverdue(errContended)
		return
	}
	if k.finish(b, &result); result.inDoubt != nil && k.shared == nil {
		k.settle(&result)
	}
}

// nextBatch runs the first changes in the queue.
func (k *Keyspace) nextBatch() (*batch, error) {
	b := &batch{changed: slots{}, sides: sides{}, readSides: map[string]store.Entry{}}
	limit := largestBatch
	if k.shared != nil {
		changes, err := k.readAhead(b)
		if limit = len(changes); err != nil {
			b.changes = changes
			return b, err
		}
	}
	for len(b.changes) < limit {
		c, ok := k.queue.At(len(b.changes))
		if !ok {
			break
		}
		c.attempt(k.newTx(b))
		if c.err == nil && (c.beforeCommit != nil && len(b.changes) > 0 || !b.absorb(c.tx)) {
			c.tx.discard()
			break
		}
		if b.changes = append(b.changes, c); c.beforeCommit != nil || !fits(len(b.changed)+len(b.sides), b.bytes) {
			break
		}
	}
	return b, nil
}

// undo forgets a batch of which nothing was committed.
func (k *Keyspace) undo(b *batch) {
	for _, c := range b.changes {
		c.tx.discard()
		c.recalled = nil
	}
	k.thaw()
}

// absorb adds a Tx's changes, unless they would overfill a batch that has others.
func (b *batch) absorb(tx *Tx) bool {
	count, bytes := len(b.changed)+len(b.sides)+len(tx.sides), b.bytes
	for name, s := range tx.footprint {
		bytes += s.size(name)
		count += int(oneIf(b.changed[name] == nil))
	}
	if len(b.changes) > 0 && !fits(count, bytes) {
		return false
	}
	for name, s := range tx.footprint {
		earlier := b.changed[name]
		if earlier == nil || s.changed {
			b.changed[name] = s
		}
		if earlier != nil {
			merged := b.changed[name]
			merged.loose, merged.routine = s.loose && earlier.loose, s.routine && earlier.routine
		}
	}
	b.bytes = bytes
	b.sides.add(tx.sides)
	return true
}

func fits(count, bytes int) bool { return count <= store.MaxOperations && bytes <= store.MaxBytes }

// size bounds what a change adds to a commit, in which its key appears twice.
func (s *slot) size(name string) int { return 2*len(name) + len(s.current.Value) + largestHeader }

// split divides the changes into commits, and those that need none. All that
// are not loose are in the first commit, even if that is too large.
func (b *batch) split() (parts []slots, inMemory slots) {
	inMemory, bytes, writes := slots{}, 0, false
	parts = []slots{{}}
	for _, loose := range []bool{false, true} {
		for name, s := range b.changed {
			if s.loose != loose {
				continue
			}
			if isSame := !s.needsStoring(); isSame && (loose || b.read == nil) {
				inMemory[name] = s
				continue
			} else if !isSame {
				writes = true
			}
			if loose && !fits(len(parts[len(parts)-1])+len(b.sides)+1, bytes+s.size(name)) {
				parts, bytes = append(parts, slots{}), 0
			}
			parts[len(parts)-1][name] = s
			bytes += s.size(name)
		}
	}
	if !writes {
		return nil, b.changed
	}
	return parts, inMemory
}

func (b *batch) txn(part slots, isFirst bool) (txn store.Txn) {
	b.sides.addTo(&txn, isFirst)
	for name, s := range part {
		key := storeKey(name)
		txn.Compares = append(txn.Compares, store.Compare{Key: key, Revision: s.stored.revision})
		switch {
		case !s.needsStoring():
		case s.current.isStored():
			txn.Puts = append(txn.Puts, store.Put{Key: key, Value: s.current.encode()})
		default:
			txn.Deletes = append(txn.Deletes, key)
		}
	}
	return txn
}
