package etcd

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/batching"
)

const (
	largestBatch = 256
	// largestPrefetch is how many keys a batch may ask for before it takes no more updates.
	largestPrefetch = 512
	// longestTurn is how long the others hold back for a server that has the turn, and shows no progress.
	longestTurn = time.Second
	turnPoll    = time.Millisecond
	// longestBackOff keeps a batch that was slow for another reason, such as a silent copy, from being as slow again.
	longestBackOff = 100 * time.Millisecond
)

var (
	errContended = command.TryAgain.Errorf("other servers kept changing the same keys")
	errBehind    = fmt.Errorf("%w: it is not keeping up", engine.ErrUnavailable)
)

func runsAlone(r *batching.Request) bool { return r.Mode == engine.Exclusive || r.IsApart }

func (e *Engine) submit(ctx context.Context, mode engine.Mode, fn engine.Func) error {
	return e.requests.Submit(batching.NewRequest(ctx, mode, fn, Timeout, unavailable))
}

// write is the one goroutine that runs updates.
func (e *Engine) write() {
	defer close(e.stopped)
	var queue []*batching.Request
	for {
		if len(queue) == 0 {
			first := e.requests.Take()
			if first == nil {
				return
			}
			queue = append(queue, first)
		}
		queue = e.commitSome(e.requests.TopUp(queue, largestBatch))
		// The callers that were just answered are queued behind this goroutine.
		// Under load they would not run until it was preempted.
		runtime.Gosched()
	}
}

// commitSome answers the first requests, or after a conflict only those that have had their time. It returns the rest.
func (e *Engine) commitSome(queue []*batching.Request) []*batching.Request {
	began, ctx := time.Now(), context.Background()
	r := e.newReader(ctx)
	r.recent = e.recent.take(began)
	b, err := e.runToEnd(queue, r)
	if err == nil {
		err = b.syncFirst.Persist()
	}
	if err == nil {
		err = e.store(ctx, &b.changeSet, r)
	}
	b.hooks.End(engine.OutcomeOf(err))
	if err == nil && len(e.heads(&b.changeSet)) == 0 { // A collection's turn must be read.
		e.recent.note(r)
	}
	if errors.Is(err, ErrConflict) {
		e.recent.lostRace = time.Now()
		e.backOff(ctx, b, time.Since(began))
		return batching.RefuseOverdue(queue, errContended)
	}
	if errors.Is(err, engine.ErrReadTooLarge) && len(queue) > 1 && !runsAlone(queue[0]) {
		for _, each := range b.requests { // The limit is for each of them, not for all together.
			each.IsApart = true
		}
		return batching.RefuseOverdue(queue, errBehind)
	}
	batching.Answer(b.requests, err)
	e.space.spend(&b.writes)
	return batching.RefuseOverdue(slices.Delete(queue, 0, len(b.requests)), errBehind)
}

// backOff follows a conflict. It claims the next turn of the batch's collections, or else pauses.
func (e *Engine) backOff(ctx context.Context, b *batch, took time.Duration) {
	var turns []engine.Entry
	for _, c := range e.heads(&b.changeSet) {
		turns = append(turns, engine.Entry{Key: c.turn, Value: []byte(e.self)})
	}
	if len(turns) > 0 {
		_, _ = e.send(ctx, nil, turns) // If this fails, so will the next read.
	} else {
		time.Sleep(rand.N(min(took, longestBackOff) + 1)) // so that two servers do not stay in step
	}
}

// A batch is updates that share a commit.
type batch struct {
	changeSet
	requests  []*batching.Request
	hooks     engine.Hooks
	syncFirst engine.Syncers
	missed    bool
}

// runToEnd runs the first requests again and again, until none has missed a key.
func (e *Engine) runToEnd(queue []*batching.Request, r *reader) (*batch, error) {
	for {
		b := e.runOnce(queue, r)
		fetch, isFinal := r.fetch, !b.missed
		if r.hasAssumed && !e.comparesAll(b, r) {
			fetch, isFinal = r.refetch, false
		}
		queue = b.requests
		r.recent = nil // Only the first run may assume entries.
		if isFinal {
			return b, nil
		}
		b.hooks.End(engine.Aborted)
		b.hooks = nil
		if time.Since(queue[0].GiveUp) > Timeout {
			return b, errBehind
		}
		if err := fetch(); err != nil {
			return b, err
		}
		if err := e.awaitTurns(r); err != nil {
			return b, err
		}
	}
}

// runOnce runs as many of the first requests as can share a commit, and at least one.
// The writes of a prefetch stay, since they lead the next update to the keys that it will need.
func (e *Engine) runOnce(queue []*batching.Request, r *reader) *batch {
	b, tx := &batch{changeSet: changeSet{reads: readSet{}}}, new(engine.Tx)
	for len(b.requests) < len(queue) && len(r.missing) < largestPrefetch {
		next, isFirst := queue[len(b.requests)], len(b.requests) == 0
		if !isFirst && (runsAlone(next) || runsAlone(queue[0])) {
			break
		}
		if next.Mode == engine.Exclusive && r.recent != nil { // It may do what cannot be undone.
			*r = *e.newReader(r.ctx)
		}
		s := e.newSource(r, &b.writes)
		result, effects := tx.Run(s, limits, next.Mode, e.clock.Now(), next.Run)
		if !result.Missed && result.Needs > next.Mode {
			next.Mode = result.Needs
			continue
		}
		reads := s.reads
		// An update that only read takes its place at the reads' revision, ahead of the batch.
		if effects.Writes.Len() == 0 && !s.sawEarlier {
			reads = reads.only(engine.InEveryCommit)
		}
		if !isFirst && !e.mayJoin(&b.changeSet, reads, &effects.Writes) {
			effects.Hooks.End(engine.Aborted)
			break
		}
		b.add(reads, effects)
		b.syncFirst.Add(effects.SyncFirst...)
		b.requests, b.hooks = append(b.requests, next), append(b.hooks, effects.Hooks...)
		next.Err, b.missed = result.Err, b.missed || result.Missed
	}
	return b
}

func (all readSet) only(reliance engine.Reliance) readSet {
	kept := readSet{}
	for key, r := range all {
		if r.reliance == reliance {
			kept[key] = r
		}
	}
	return kept
}

func (e *Engine) mustYield(r *reader, turn engine.Entry) bool {
	return turn.Exists() && string(turn.Value) != e.self && !slices.Contains(r.ignoredTurns, turn.Revision)
}

// awaitTurns reads again for as long as another writer has the turn of a collection that was read, and makes progress.
func (e *Engine) awaitTurns(r *reader) error {
	for _, c := range e.collections {
		giveUp, seen, patience := time.Now().Add(Timeout), int64(-1), time.Time{}
		for turn := r.entries[c.turn]; e.mustYield(r, turn); turn = r.entries[c.turn] {
			if head := r.entries[c.head].Revision; head != seen {
				seen, patience = head, time.Now().Add(longestTurn)
			}
			if now := time.Now(); now.After(patience) || now.After(giveUp) {
				r.ignoredTurns = append(r.ignoredTurns, turn.Revision)
				break
			}
			time.Sleep(turnPoll)
			if err := r.refetch(); err != nil {
				return err
			}
		}
	}
	return nil
}
