// Package batching brings transactions to the workers of an engine that runs them in batches.
//
// A worker answers every Request that it takes, exactly once. Its caller waits for that even if its context ends,
// since only the worker knows whether the transaction was applied.
package batching

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/engine"
)

var errClosed = fmt.Errorf("%w: it is closed", engine.ErrUnavailable)

// A Request is a function that a worker must answer.
type Request struct {
	Mode   engine.Mode
	GiveUp time.Time
	// Err is the function's own.
	Err error
	// IsApart is for a worker to set once the Request should share no more batches.
	IsApart bool

	ctx       context.Context
	fn        engine.Func
	abandoned func(cause error) error
	outcome   chan error
}

// NewRequest starts the timeout. If the context ends while a worker has the Request, abandoned makes its error.
func NewRequest(
	ctx context.Context, mode engine.Mode, fn engine.Func, timeout time.Duration, abandoned func(cause error) error,
) *Request {
	return &Request{
		Mode: mode, GiveUp: time.Now().Add(timeout),
		ctx: ctx, fn: fn, abandoned: abandoned, outcome: make(chan error, 1),
	}
}

// Run does nothing for a client that has gone, since nobody would release a lock or finish a job that it took.
func (r *Request) Run(tx *engine.Tx) error {
	if err := r.ctx.Err(); err != nil {
		return r.abandoned(err)
	}
	return r.fn(tx)
}

// Wait returns the answer.
func (r *Request) Wait() error { return <-r.outcome }

// Answer gives each Request its own error, or else the batch's, since even a refusal may rest on an earlier update.
func Answer(requests []*Request, err error) {
	for _, r := range requests {
		if err != nil {
			r.Err = err
		}
		r.outcome <- r.Err
	}
}

// RefuseOverdue answers the requests that have had their time with an error, and returns the rest.
func RefuseOverdue(requests []*Request, err error) []*Request {
	now := time.Now()
	return slices.DeleteFunc(requests, func(r *Request) bool {
		isOverdue := now.After(r.GiveUp)
		if isOverdue {
			r.outcome <- err
		}
		return isOverdue
	})
}

// A Queue holds no Request itself, so one that no worker has taken can still be refused.
type Queue struct {
	open        context.Context
	requests    chan *Request
	errBehind   error
	unavailable func(cause error) error
}

// NewQueue returns a Queue that closes when the context ends. A Request that no worker has taken
// gets errBehind once it has had its time, or an error from unavailable once its own context ends.
func NewQueue(open context.Context, errBehind error, unavailable func(cause error) error) *Queue {
	return &Queue{open: open, requests: make(chan *Request), errBehind: errBehind, unavailable: unavailable}
}

// Submit hands a Request to a worker, and returns the answer.
func (q *Queue) Submit(r *Request) error {
	select {
	case q.requests <- r:
		return r.Wait()
	case <-r.ctx.Done():
		return q.unavailable(r.ctx.Err())
	case <-time.After(time.Until(r.GiveUp)):
		return q.errBehind
	case <-q.open.Done():
		return errClosed
	}
}

// Take waits for a Request. It returns nil once the Queue is closed.
func (q *Queue) Take() *Request {
	select {
	case r := <-q.requests:
		return r
	case <-q.open.Done():
		return nil
	}
}

// TopUp adds the requests that are waiting, until there are so many.
func (q *Queue) TopUp(requests []*Request, most int) []*Request {
	for len(requests) < most && q.open.Err() == nil {
		select {
		case r := <-q.requests:
			requests = append(requests, r)
		default:
			return requests
		}
	}
	return requests
}
