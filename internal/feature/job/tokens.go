package job

import (
	"context"
	"sync"

	"github.com/nextid-project/nextid/internal/engine"
)

// Tokens counts the tokens of jobs that are in a database. The counter stays in the server's own
// engine, so that a database which is restored, or loses commits, cannot give one again.
type Tokens struct {
	Own engine.Engine
	// Ahead is how many more tokens are reserved than are needed. It must be 0 where several servers count, or
	// their tokens would not rise together.
	Ahead int64

	mu              sync.Mutex
	last, highWater int64
}

// take gives out count tokens in a row, and returns the first.
func (t *Tokens) take(ctx context.Context, count int64) (first int64, err error) {
	if t.Ahead == 0 {
		highWater, err := raiseTokens(ctx, t.Own, func(last int64) int64 { return last + count })
		return highWater - count + 1, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last+count > t.highWater {
		highWater, err := raiseTokens(ctx, t.Own, func(last int64) int64 { return last + count + t.Ahead })
		if err != nil {
			return 0, err
		}
		t.last, t.highWater = highWater-count-t.Ahead, highWater
	}
	t.last += count
	return t.last - count + 1, nil
}

// raiseTokens changes the stored counter, and returns its new value. It works wherever the jobs are.
func raiseTokens(ctx context.Context, e engine.Engine, raise func(last int64) int64) (highWater int64, err error) {
	err = e.Update(ctx, func(tx *engine.Tx) error {
		t := engine.Read[totals](tx, totalsKey)
		t.Token = raise(t.Token)
		tx.Put(totalsKey, engine.Encode(t))
		highWater = t.Token
		return nil
	})
	return highWater, err
}
