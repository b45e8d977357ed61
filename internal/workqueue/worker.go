package workqueue

import (
	"runtime"
	"slices"
	"time"
)

// Serve calls batch for as long as there are unfinished jobs. The methods in this file are for batch alone.
func (q *Queue[T]) Serve(batch func()) {
	for range q.arrived {
		for q.Claim(1) > 0 {
			q.Progress()
			batch()
			// The callers just answered are queued behind this goroutine, and under load would not run until it was preempted.
			runtime.Gosched()
		}
		q.busySince.Store(nil)
	}
}

// Claim tries to have count unfinished jobs, and returns how many of those it has.
func (q *Queue[T]) Claim(count int) int {
	for len(q.claimed) < count {
		j := q.next(always)
		if j == nil {
			return len(q.claimed)
		}
		if j.state.CompareAndSwap(waiting, claimed) {
			q.claimed = append(q.claimed, j)
		}
	}
	return count
}

// At returns the work of an unfinished job, claiming it if there is one.
func (q *Queue[T]) At(index int) (work T, ok bool) {
	if q.Claim(index+1) <= index {
		return work, false
	}
	return q.claimed[index].work, true
}

// Finish answers the first jobs.
func (q *Queue[T]) Finish(count int) {
	for _, j := range q.claimed[:count] {
		j.done(nil)
	}
	q.claimed = slices.Delete(q.claimed, 0, count)
}

// RefuseOverdue refuses the claimed jobs that have had their time, as after conflicts.
func (q *Queue[T]) RefuseOverdue(err error) { q.refuseClaimed(err, isOverdue) }

// RefuseClaimed refuses all the claimed jobs.
func (q *Queue[T]) RefuseClaimed(err error) { q.refuseClaimed(err, always) }

func (q *Queue[T]) refuseClaimed(err error, chosen func(*Job[T]) bool) {
	q.claimed = slices.DeleteFunc(q.claimed, func(j *Job[T]) bool {
		refused := chosen(j)
		if refused {
			j.done(err)
		}
		return refused
	})
}

// Progress says that the worker is not stuck. Once it seems to be, new jobs are refused at once.
func (q *Queue[T]) Progress() { q.busySince.Store(new(time.Now())) }
