package workqueue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const timeout = time.Second

// A worker finishes a batch each time that it is let through.
type worker struct {
	*Queue[int]
	proceed chan struct{}

	mu      sync.Mutex
	batches [][]int
	answers [8][]error
}

func withWorker(t *testing.T, test func(t *testing.T, w *worker)) {
	synctest.Test(t, func(t *testing.T) {
		w := &worker{Queue: New[int](timeout), proceed: make(chan struct{})}
		go w.Serve(func() {
			var batch []int
			for work, ok := w.At(0); ok; work, ok = w.At(len(batch)) {
				batch = append(batch, work)
			}
			<-w.proceed
			w.mu.Lock()
			w.batches = append(w.batches, batch)
			w.mu.Unlock()
			w.Finish(len(batch))
		})
		test(t, w)
	})
}

func (w *worker) submit(work int) *Job[int] {
	defer synctest.Wait()
	return w.Submit(work, func(refusal error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.answers[work] = append(w.answers[work], refusal)
	})
}

func (w *worker) expect(t *testing.T, batches [][]int, answers ...[]error) {
	t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.EqualFunc(w.batches, batches, slices.Equal) || !slices.EqualFunc(w.answers[:len(answers)], answers, slices.Equal) {
		t.Errorf("did %v, and answered %v", w.batches, w.answers)
	}
}

var finished = []error{nil}

func TestJobsThatArriveMeanwhileShareABatch(t *testing.T) {
	withWorker(t, func(t *testing.T, w *worker) {
		defer w.Close()
		claimed := w.submit(0)
		w.submit(1)
		if claimed.Withdraw() || !w.submit(2).Withdraw() {
			t.Error("only a job that the worker lacks can be withdrawn")
		}
		w.submit(3)
		close(w.proceed)
		w.expect(t, [][]int{{0}, {1, 3}}, finished, finished, nil, finished)
	})
}

func TestRefusedJobsAreNeverDone(t *testing.T) {
	withWorker(t, func(t *testing.T, w *worker) {
		defer w.Close()
		timedOut := []error{ErrTimeout}
		w.submit(0)
		w.submit(1)
		time.Sleep(timeout / 2)
		w.submit(2)
		ctx, cancel := context.WithTimeout(t.Context(), timeout/2)
		defer cancel()
		if err := w.Do(ctx, 7); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		w.submit(3) // The worker now seems stuck.
		w.expect(t, nil, nil, timedOut, nil, timedOut)
		time.Sleep(timeout / 2)
		w.expect(t, nil, nil, timedOut, timedOut)
		close(w.proceed)
		synctest.Wait()
		w.submit(4)
		w.expect(t, [][]int{{0}, {4}}, finished, timedOut, timedOut, timedOut, finished)
	})
}

func TestCloseFinishesOnlyWhatWasClaimed(t *testing.T) {
	withWorker(t, func(t *testing.T, w *worker) {
		w.submit(0)
		w.submit(1)
		w.Close()
		w.submit(2)
		close(w.proceed)
		w.expect(t, [][]int{{0}}, finished, []error{ErrClosed}, []error{ErrClosed})
	})
}
