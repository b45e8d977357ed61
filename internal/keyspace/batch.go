package keyspace

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/workqueue"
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
	giveUp       time.Time

	tx     *Tx
	ticket *ticket
	err    error
}

type job = workqueue.Job[*change]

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

// A line is the jobs that the writer has claimed and not finished.
type line struct {
	jobs  []*job
	queue *workqueue.Queue[*change]
}

// at returns a job, claiming it if it is the next in the queue, or nil.
func (l *line) at(index int) *job {
	if index == len(l.jobs) {
		next := l.queue.Next()
		if next == nil {
			return nil
		}
		l.jobs = append(l.jobs, next)
	}
	return l.jobs[index]
}

// refuse finishes the chosen jobs with an error.
func (l *line) refuse(err error, chosen func(*change) bool) {
	l.jobs = slices.DeleteFunc(l.jobs, func(j *job) bool {
		if !chosen(j.Work) {
			return false
		}
		j.Work.err = err
		j.Finish()
		return true
	})
}

// A batch is changes that share a commit.
type batch struct {
	jobs []*job
	// changed has, in a cluster, also the keys that changes rest on.
	changed slots
	sides   sides
	bytes   int

	readSides map[string]store.Entry
	read      map[string]Record // in a cluster, all the jobs' keys
	readAt    Time
}

// commitBatches runs the waiting changes one after another, each seeing those before it, and commits them together.
func (k *Keyspace) commitBatches(first *job) {
	waiting := &line{[]*job{first}, k.changes}
	for ; len(waiting.jobs) > 0; k.changes.Progress() {
		began := time.Now()
		b, err := k.nextBatch(waiting)
		result := commitResult{err: err}
		if err == nil {
			result = k.commit(b)
		}
		if errors.Is(result.err, store.ErrConflict) {
			k.undo(b)
			time.Sleep(rand.N(time.Since(began) + 1)) // so that two servers do not stay in step
			waiting.refuse(errContended, func(c *change) bool { return time.Now().After(c.giveUp) })
			continue
		}
		waiting.jobs = waiting.jobs[len(b.jobs):]
		if k.finish(b, &result); result.inDoubt != nil && k.shared == nil {
			waiting.refuse(errBehindDoubt(result.err), func(*change) bool { return true })
			k.settle(&result)
		}
		// The callers just answered are queued behind this goroutine, and under load would not run until it was preempted.
		runtime.Gosched()
	}
}

// nextBatch runs the first jobs in the line.
func (k *Keyspace) nextBatch(waiting *line) (b *batch, err error) {
	b = &batch{changed: slots{}, sides: sides{}, readSides: map[string]store.Entry{}}
	limit := largestBatch
	if k.shared != nil {
		if limit, err = k.readAhead(b, waiting); err != nil {
			b.jobs = waiting.jobs[:limit]
			return b, err
		}
	}
	for count := 0; count < limit && waiting.at(count) != nil; count++ {
		c := waiting.at(count).Work
		c.attempt(k.newTx(b))
		if c.err == nil && (c.beforeCommit != nil && count > 0 || !b.absorb(c.tx)) {
			c.tx.discard()
			break
		}
		if b.jobs = waiting.jobs[:count+1]; c.beforeCommit != nil || !fits(len(b.changed)+len(b.sides), b.bytes) {
			break
		}
	}
	return b, nil
}

// undo forgets a batch of which nothing was committed.
func (k *Keyspace) undo(b *batch) {
	for _, j := range b.jobs {
		j.Work.tx.discard()
		j.Work.recalled = nil
	}
	k.thaw()
}

// absorb adds a Tx's changes, unless they would overfill a batch that has others.
func (b *batch) absorb(tx *Tx) bool {
	added := tx.footprint()
	count, bytes := len(b.changed)+len(b.sides)+len(tx.sides), b.bytes
	for name, s := range added {
		bytes += s.size(name)
		count += int(oneIf(b.changed[name] == nil))
	}
	if len(b.jobs) > 0 && !fits(count, bytes) {
		return false
	}
	for name, s := range added {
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
