package generator

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// runLife bounds how stale a lane's run can be, and so how far lanes can be out of order.
const runLife = millisecond

// A Lane issues strictly increasing IDs. It is safe for concurrent use, and
// fastest when each core keeps to a lane of its own.
type Lane struct {
	g *Generator

	// The run is next up to end. Writers raise next before they store the other
	// words, and readers load it after them. So a reader that mixes the words of
	// two runs finds the run empty or stale, never someone else's positions.
	next, end atomic.Int64
	expiry    atomic.Int64 // on the monotonic clock
	wallMs    atomic.Int64 // the millisecond in which the run was taken

	runLength atomic.Int64
	issued    atomic.Uint64
	_         cacheLinePad
}

// Next returns an ID. It waits as [Lane.Fill] does.
func (l *Lane) Next(ctx context.Context) (int64, error) {
	var id [1]int64
	err := l.Fill(ctx, id[:])
	return id[0], err
}

// TryFill fills ids with increasing IDs, or returns [ErrWouldWait] and uses none up.
func (l *Lane) TryFill(ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	_, _, err := l.take(ids, len(ids))
	return err
}

// Fill fills ids with increasing IDs. It waits while the Generator has borrowed
// all it may, or for a ceiling that is being saved. After an error, use none of ids.
func (l *Lane) Fill(ctx context.Context, ids []int64) error {
	if err := l.TryFill(ids); err == nil || !errors.Is(err, ErrWouldWait) {
		return err
	}
	for len(ids) > 0 {
		n, err := l.takeInTurn(ctx, ids)
		if err != nil {
			return err
		}
		ids = ids[n:]
	}
	return nil
}

// takeInTurn queues behind other waiting callers and then fills some of ids,
// so that a large batch cannot starve a small one.
func (l *Lane) takeInTurn(ctx context.Context, ids []int64) (int, error) {
	select {
	case l.g.turn <- struct{}{}:
		defer func() { <-l.g.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	for {
		n, wait, err := l.take(ids, 1)
		if !errors.Is(err, ErrWouldWait) {
			return n, err
		}
		var paused <-chan time.Time
		if wait.until == nil {
			paused = time.After(wait.pause)
		}
		select {
		case <-paused:
		case <-wait.until:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// take fills as much of ids as it can at once, provided that is atLeast.
func (l *Lane) take(ids []int64, atLeast int) (int, delay, error) {
	g, wanted := l.g, int64(len(ids))
	now := g.clock.read()
	wallMs := int64(now.wall / millisecond)

	// A busy lane doubles its runs and a quiet one takes only what it needs, so little is wasted.
	runLength := int64(1)
	if int64(now.mono) < l.expiry.Load() && wallMs == l.wallMs.Load() {
		if start, ok := l.takeFromRun(wanted); ok {
			return l.issue(ids, start), delay{}, nil
		}
		runLength = min(2*l.runLength.Load(), g.longestRun)
	}

	taken, wait, err := g.reserve(int64(atLeast), max(1, runLength/wanted)*wanted)
	if err != nil {
		return 0, wait, err
	}
	used := min(wanted, taken.end-taken.start)
	if raise(&l.next, taken.start+used) {
		l.end.Store(taken.end)
		l.runLength.Store(runLength)
		l.wallMs.Store(wallMs)
		l.expiry.Store(int64(now.mono + runLife))
	}
	return l.issue(ids[:used], taken.start), delay{}, nil
}

func (l *Lane) takeFromRun(count int64) (start position, ok bool) {
	end := l.end.Load()
	for {
		start = l.next.Load()
		if end-start < count {
			return 0, false
		}
		if l.next.CompareAndSwap(start, start+count) {
			return start, true
		}
	}
}

func (l *Lane) issue(ids []int64, start position) int {
	l.g.spell(ids, start)
	l.issued.Add(uint64(len(ids)))
	return len(ids)
}
