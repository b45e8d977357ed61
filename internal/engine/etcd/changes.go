package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nextid-project/nextid/internal/engine"
)

// For each collection that it rests on, a commit keeps this much room for the head and the turn.
const headOperations, headBytes = 2, 1024

// A read is a key that a commit may have to compare.
type read struct {
	revision int64
	reliance engine.Reliance
}

type readSet map[string]read

// A changeSet is what some updates have written, and what that rests on.
type changeSet struct {
	reads  readSet
	writes engine.Writes
}

// add takes in one update. It keeps only the reads that a commit will have to compare.
func (c *changeSet) add(reads readSet, effects *engine.Effects) {
	if c.reads == nil {
		c.reads = readSet{}
	}
	for w := range effects.Writes.All {
		if effects.MaySplit {
			w.Placement = engine.After
		}
		c.writes.Add(w)
	}
	for key, r := range reads {
		if effects.MaySplit && r.reliance == engine.InAtomicCommit {
			r.reliance = engine.OnlyIfWritten
		}
		_, isWritten := c.writes.Find(key)
		if earlier, isNoted := c.reads[key]; isNoted && earlier.reliance == engine.InEveryCommit {
			continue
		}
		if isWritten || r.reliance != engine.OnlyIfWritten {
			c.reads[key] = r
		}
	}
}

// A commit is one request to etcd.
type commit struct {
	compares []string
	writes   []engine.Entry
	bytes    int
}

// heads are the collections that a changeSet rests on.
func (e *Engine) heads(c *changeSet) (relied []*collection) {
	for _, each := range e.collections {
		if _, isRead := c.reads[each.head]; isRead {
			relied = append(relied, each)
		}
	}
	return relied
}

// spare is the room that each commit keeps for the heads and the turns.
func (e *Engine) spare(c *changeSet) (operations, bytes int) {
	heads := len(e.heads(c))
	return headOperations * heads, headBytes * heads
}

// plan divides the writes among commits, if they do not fit in one.
// The atomic ones stay together, even if that is too large.
func (e *Engine) plan(c *changeSet) []*commit {
	spareOperations, spareBytes := e.spare(c)
	var fences []string
	atomic := &commit{}
	for key, r := range c.reads {
		w, isWritten := c.writes.Find(key)
		if r.reliance == engine.InEveryCommit {
			fences = append(fences, key)
		} else if !isWritten || w.Placement == engine.Atomic {
			atomic.compares = append(atomic.compares, key)
			if !isWritten { // A write's Size counts its compare already.
				atomic.bytes += len(key)
			}
		}
	}
	atomic.compares = append(atomic.compares, fences...)
	for w := range c.writes.All {
		if w.Placement == engine.Atomic {
			atomic.writes, atomic.bytes = append(atomic.writes, w.Entry), atomic.bytes+w.Size()
		}
	}
	commits := []*commit{atomic}
	for w := range c.writes.All {
		if w.Placement == engine.Atomic {
			continue
		}
		place, next := len(commits)-1, len(commits)
		if w.Placement == engine.Before {
			place, next = 0, 0
		}
		r, isRead := c.reads[w.Key]
		isCompared := isRead && r.reliance != engine.InEveryCommit
		part := commits[place]
		if len(part.compares)+oneIf(isCompared) > maxOperations ||
			len(part.writes)+1+spareOperations > maxOperations || part.bytes+w.Size()+spareBytes > maxBytes {
			part = &commit{compares: slices.Clone(fences)}
			commits = slices.Insert(commits, next, part)
		}
		part.writes, part.bytes = append(part.writes, w.Entry), part.bytes+w.Size()
		if isCompared {
			part.compares = append(part.compares, w.Key)
		}
	}
	return commits
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (e *Engine) checkSize(c *changeSet) error {
	spareOperations, spareBytes := e.spare(c)
	for _, part := range e.plan(c) {
		if count := max(len(part.compares), len(part.writes)+spareOperations); count > maxOperations {
			return fmt.Errorf("%w: it has %d operations, and the limit is %d", engine.ErrTooLarge, count, maxOperations)
		}
		if size := part.bytes + spareBytes; size > maxBytes {
			return fmt.Errorf("%w: it has %d bytes, and the limit is %d", engine.ErrTooLarge, size, maxBytes)
		}
	}
	return nil
}

// mayJoin reports whether a changeSet is sure to be one commit still, with another update's reads and writes.
func (e *Engine) mayJoin(c *changeSet, reads readSet, writes *engine.Writes) bool {
	compares := len(c.reads)
	operations := c.writes.Len() + headOperations*len(e.collections)
	bytes := c.writes.Bytes() + writes.Bytes() + headBytes*len(e.collections)
	for key := range c.reads {
		bytes += len(key)
	}
	for key := range reads {
		_, isNoted := c.reads[key]
		compares, bytes = compares+oneIf(!isNoted), bytes+len(key)
	}
	for w := range writes.All {
		_, isWritten := c.writes.Find(w.Key)
		operations += oneIf(!isWritten)
	}
	return max(compares, operations) <= maxOperations && bytes <= maxBytes
}

// store commits a changeSet. After ErrConflict it can be run again.
func (e *Engine) store(ctx context.Context, c *changeSet, r *reader) error {
	if c.writes.Len() == 0 {
		e.endTurns(ctx, c, r)
		return nil
	}
	commits := e.plan(c)
	for i, part := range commits {
		compares, err := r.guardOfCommit()
		if err != nil {
			return err
		}
		for _, key := range part.compares {
			compares = append(compares, AtRevision(key, c.reads[key].revision))
		}
		writes := e.withHeads(part.writes, c, r, i == len(commits)-1)
		revision, err := e.send(ctx, compares, writes)
		if err != nil && i > 0 && !errors.Is(err, engine.ErrUncertain) && !allBefore(commits[:i], c) {
			return fmt.Errorf("%w: only some of the keys were changed: %s", engine.ErrUncertain, err.Error())
		}
		if err != nil {
			return err
		}
		for _, w := range writes { // The next commit compares a head as this one has left it.
			w.Revision = revision
			if w.Deleted {
				w.Revision = 0
			}
			r.entries[w.Key] = w
			if c.reads[w.Key].reliance == engine.InEveryCommit {
				c.reads[w.Key] = read{w.Revision, engine.InEveryCommit}
			}
		}
	}
	return nil
}

// allBefore reports whether some commits hold only what does no harm if the rest is lost.
func allBefore(commits []*commit, c *changeSet) bool {
	for _, part := range commits {
		for _, entry := range part.writes {
			if w, _ := c.writes.Find(entry.Key); w.Placement != engine.Before {
				return false
			}
		}
	}
	return true
}

// withHeads adds the heads of the collections that a commit changes.
// It keeps the turn until the last commit, and then ends it.
func (e *Engine) withHeads(writes []engine.Entry, c *changeSet, r *reader, isLast bool) []engine.Entry {
	for _, each := range e.heads(c) {
		changes, hasHead := false, false
		for _, w := range writes {
			changes, hasHead = changes || e.collectionOf(w.Key) == each, hasHead || w.Key == each.head
		}
		head := r.entries[each.head]
		if changes && !hasHead {
			if !head.Exists() {
				head.Value = []byte("{}")
			}
			writes = append(writes, engine.Entry{Key: each.head, Value: head.Value})
		}
		if !isLast {
			writes = append(writes, engine.Entry{Key: each.turn, Value: []byte(e.self)})
		} else if r.entries[each.turn].Exists() {
			writes = append(writes, engine.Entry{Key: each.turn, Deleted: true})
		}
	}
	return writes
}

// endTurns is for a batch that had the turn, and has turned out to write nothing.
func (e *Engine) endTurns(ctx context.Context, c *changeSet, r *reader) {
	if deletions := e.withHeads(nil, c, r, true); len(deletions) > 0 {
		_, _ = e.send(ctx, nil, deletions) // If it fails, the others wait for a second.
	}
}
