// Package workqueue feeds one worker, which takes jobs in groups so that they
// can share a sync. A caller that gives up learns for sure whether its job will run.
package workqueue

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const capacity = 1024

// Why a caller gave up, other than by its context.
var (
	ErrTimeout = errors.New("it is not keeping up")
	ErrClosed  = errors.New("it is closing")
)

// A Job is a piece of work.
type Job[T any] struct {
	Work T
	// claimed is set first either by the worker, which will then run the job, or by a caller that gives up.
	claimed atomic.Bool
	done    chan struct{}
}

// Finish releases the job's caller.
func (j *Job[T]) Finish() { close(j.done) }

// Wait waits for the worker to finish a job that it has claimed.
func (j *Job[T]) Wait() { <-j.done }

// A Queue holds jobs in order.
type Queue[T any] struct {
	timeout   time.Duration
	jobs      chan *Job[T]
	busySince atomic.Pointer[time.Time]
	closing   chan struct{}
}

// New returns a queue whose callers wait no longer than timeout.
func New[T any](timeout time.Duration) *Queue[T] {
	return &Queue[T]{timeout: timeout, jobs: make(chan *Job[T], capacity), closing: make(chan struct{})}
}

// Do queues a job and waits for it to finish. If it gives up, it returns why,
// and whether the worker has the job. If not, the job will never run.
func (q *Queue[T]) Do(ctx context.Context, job *Job[T]) (started bool, err error) {
	if since := q.busySince.Load(); since != nil && time.Since(*since) >= q.timeout {
		return false, ErrTimeout
	}
	timeout := time.NewTimer(q.timeout)
	defer timeout.Stop()
	job.done = make(chan struct{})
	for jobs := q.jobs; err == nil; {
		select {
		case jobs <- job:
			jobs = nil
		case <-job.done:
			return true, nil
		case <-timeout.C:
			err = ErrTimeout
		case <-ctx.Done():
			err = ctx.Err()
		case <-q.closing:
			err = ErrClosed
		}
	}
	return !job.claimed.CompareAndSwap(false, true), err
}

// Serve calls work with the first job of each group, until Close. Work may take more with Next.
func (q *Queue[T]) Serve(work func(first *Job[T])) {
	for {
		select {
		case job := <-q.jobs:
			if job.claimed.CompareAndSwap(false, true) {
				q.Progress()
				work(job)
				q.busySince.Store(nil)
			}
		case <-q.closing:
			return
		}
	}
}

// Progress says that the worker is not stuck. Once it seems to be, callers are refused at once.
func (q *Queue[T]) Progress() { q.busySince.Store(new(time.Now())) }

// Next claims another job, or returns nil if none is waiting.
func (q *Queue[T]) Next() *Job[T] {
	for len(q.jobs) > 0 {
		if job := <-q.jobs; job.claimed.CompareAndSwap(false, true) {
			return job
		}
	}
	return nil
}

// Close ends Serve after its current group, and turns all callers away.
func (q *Queue[T]) Close() { close(q.closing) }
