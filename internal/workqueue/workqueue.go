// Package workqueue feeds one worker, which takes jobs in batches so that they
// can share a sync. A job that is refused is sure not to have been done.
package workqueue

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"
)

// Why the queue refuses a job.
var (
	ErrTimeout = errors.New("it is not keeping up")
	ErrClosed  = errors.New("it is closing")
)

// A Job is a piece of work in a queue.
type Job[T any] struct {
	work   T
	done   func(refusal error)
	giveUp time.Time
	state  atomic.Int32
}

// A job leaves the waiting state once.
const (
	waiting int32 = iota
	claimed
	dropped
)

// Withdraw reports whether the job is sure never to be done. If so, it may not be answered.
func (j *Job[T]) Withdraw() bool {
	j.state.CompareAndSwap(waiting, dropped)
	return j.state.Load() == dropped
}

func (j *Job[T]) refuse(err error) {
	if j.state.CompareAndSwap(waiting, dropped) {
		j.done(err)
	}
}

// A Queue holds jobs in order.
type Queue[T any] struct {
	timeout   time.Duration
	arrived   syncx.Signal
	busySince atomic.Pointer[time.Time]
	claimed   []*Job[T] // the worker's

	mu      sync.Mutex
	waiting []*Job[T]
	expiry  *time.Timer // nil unless it is running
	closed  bool
}

// New returns a queue in which a job waits no longer than timeout for the worker.
func New[T any](timeout time.Duration) *Queue[T] {
	return &Queue[T]{timeout: timeout, arrived: syncx.NewSignal()}
}

// Submit returns at once. It calls done, which must not wait, with nil when the worker has finished the job, or with a refusal.
func (q *Queue[T]) Submit(work T, done func(refusal error)) *Job[T] {
	j := &Job[T]{work: work, done: done}
	q.offer(j)
	return j
}

// SubmitAll is Submit for jobs that should reach the worker together.
func (q *Queue[T]) SubmitAll(works []T, done func(index int, refusal error)) {
	jobs := make([]*Job[T], len(works))
	for i, work := range works {
		jobs[i] = &Job[T]{work: work, done: func(refusal error) { done(i, refusal) }}
	}
	q.offer(jobs...)
}

// Do is Submit that waits. The context can end the wait only until the worker has the job.
func (q *Queue[T]) Do(ctx context.Context, work T) (refusal error) {
	outcome := make(chan error, 1)
	j := q.Submit(work, func(refusal error) { outcome <- refusal })
	defer context.AfterFunc(ctx, func() { j.refuse(ctx.Err()) })()
	return <-outcome
}

func (q *Queue[T]) offer(jobs ...*Job[T]) {
	if err := q.add(jobs); err != nil {
		for _, j := range jobs {
			j.refuse(err)
		}
	}
}

func (q *Queue[T]) add(jobs []*Job[T]) error {
	now := time.Now()
	if since := q.busySince.Load(); since != nil && now.Sub(*since) >= q.timeout {
		return ErrTimeout
	}
	for _, j := range jobs {
		j.giveUp = now.Add(q.timeout)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrClosed
	}
	if q.waiting = append(q.waiting, jobs...); q.expiry == nil {
		q.expiry = time.AfterFunc(q.timeout, q.expire)
	}
	q.arrived.Send()
	return nil
}

// next removes the first waiting job, if there is one and it is wanted.
func (q *Queue[T]) next(wanted func(*Job[T]) bool) (j *Job[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) > 0 && wanted(q.waiting[0]) {
		j, q.waiting[0] = q.waiting[0], nil
		q.waiting = q.waiting[1:]
	}
	return j
}

func always[T any](*Job[T]) bool { return true }

func isOverdue[T any](j *Job[T]) bool { return !time.Now().Before(j.giveUp) }

func (q *Queue[T]) refuseWaiting(err error, chosen func(*Job[T]) bool) {
	for j := q.next(chosen); j != nil; j = q.next(chosen) {
		j.refuse(err)
	}
}

func (q *Queue[T]) expire() {
	q.refuseWaiting(ErrTimeout, isOverdue)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.expiry = nil; len(q.waiting) > 0 {
		q.expiry = time.AfterFunc(time.Until(q.waiting[0].giveUp), q.expire)
	}
}

// Close refuses the jobs that the worker has not claimed, and later ones. Serve returns after the rest.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	if q.closed = true; q.expiry != nil {
		q.expiry.Stop()
	}
	close(q.arrived)
	q.mu.Unlock()
	q.refuseWaiting(ErrClosed, always)
}
