package generator

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// A Lane issues strictly increasing IDs. It is safe for concurrent use, and
// fastest when each core keeps to a lane of its own.
type Lane struct {
	g *Generator

	// The run is next up to end. Writers raise next before they store the other
	// words, and readers load it after them. So a reader that mixes the words of
	// two runs finds the run empty or stale, never someone else's positions.
	next, end atomic.Int64
	// A run expires with the millisecond in which it was taken, which bounds how
	// far lanes can be out of order. This is that moment on the monotonic clock.
	expiry atomic.Int64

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
//
// Reading the clock costs more than making an ID, so the caller passes in a
// result of [time.Now], which may serve all the requests that had arrived by
// then. Only the order between lanes rests on it, never uniqueness.
func (l *Lane) TryFill(now time.Time, ids []int64) error {
	_, _, err := l.take(now.Sub(l.g.clock.started), ids, len(ids))
	return err
}

// Fill fills ids with increasing IDs. It waits while the Generator has borrowed
// all it may, or for a ceiling that is being saved. After an error, use none of ids.
func (l *Lane) Fill(ctx context.Context, ids []int64) error {
	_, _, err := l.take(time.Since(l.g.clock.started), ids, len(ids))
	if err == nil || !errors.Is(err, ErrWouldWait) {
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
		n, wait, err := l.take(time.Since(l.g.clock.started), ids, 1)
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
func (l *Lane) take(uptime time.Duration, ids []int64, atLeast int) (int, delay, error) {
	if len(ids) == 0 {
		return 0, delay{}, nil
	}
	// A busy lane doubles its runs and a quiet one takes only what it needs, so little is wasted.
	runLength := int64(1)
	if uptime < time.Duration(l.expiry.Load()) {
		if start, ok := l.takeFromRun(int64(len(ids))); ok {
			return l.issue(ids, start), delay{}, nil
		}
		runLength = l.nextRunLength()
	}
	return l.takeNewRun(runLength, ids, atLeast)
}

// nextRunLength starts to double at a random moment. While IDs lead the clock, nothing else is random,
// and regular bursts would leave the same remainders of id % n unused each time.
func (l *Lane) nextRunLength() int64 {
	last := l.runLength.Load()
	if last == 1 && rand.IntN(2) == 0 {
		return 1
	}
	return min(2*last, l.g.longestRun)
}

func (l *Lane) takeNewRun(runLength int64, ids []int64, atLeast int) (int, delay, error) {
	now, behind := l.g.clock.observe()
	wanted := int64(len(ids))
	taken, wait, err := l.g.reserve(now, behind, int64(atLeast), max(1, runLength/wanted)*wanted)
	if err != nil {
		return 0, wait, err
	}
	used := min(wanted, taken.end-taken.start)
	if raise(&l.next, taken.start+used) {
		l.end.Store(taken.end)
		l.runLength.Store(runLength)
		l.expiry.Store(int64((now.mono + millisecond - max(0, now.wall%millisecond)).duration()))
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
