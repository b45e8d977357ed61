package job

import (
	"context"
	"sync"

	"github.com/nextid-project/nextid/internal/engine"
)

// Tokens counts the tokens of jobs that are in a database. The counter stays in the server's own
// engine, so that a database which is restored, or loses commits, cannot give one again.
type Tokens struct {
	Home engine.Engine
	// Ahead is how many more are reserved than are needed. It must be 0 where several servers count, or their tokens would not rise together.
	Ahead int64

	mu         sync.Mutex
	last, mark int64
}

// take returns the first of some tokens in a row.
func (t *Tokens) take(ctx context.Context, count int64) (first int64, err error) {
	if t.Ahead == 0 {
		mark, err := raiseTokens(ctx, t.Home, func(last int64) int64 { return last + count })
		return mark - count + 1, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last+count > t.mark {
		mark, err := raiseTokens(ctx, t.Home, func(last int64) int64 { return last + count + t.Ahead })
		if err != nil {
			return 0, err
		}
		t.last, t.mark = mark-count-t.Ahead, mark
	}
	t.last += count
	return t.last - count + 1, nil
}

// raiseTokens works on the counter wherever the jobs are.
func raiseTokens(ctx context.Context, e engine.Engine, raise func(last int64) int64) (mark int64, err error) {
	err = e.Update(ctx, func(tx *engine.Tx) error {
		t := engine.Read[totals](tx, totalsKey)
		t.Token = raise(t.Token)
		tx.Put(totalsKey, engine.Encode(t))
		mark = t.Token
		return nil
	})
	return mark, err
}
