package console

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// A result is used for restFactor times as long as it took to get, which bounds the share of a core that pages
	// take.
	restFactor = 20
	// patience is how long a request waits for a new result.
	patience = 2 * time.Second
	// A result is dropped so long after it is due to be replaced, to free its memory when no page is open.
	keptFor     = time.Minute
	longestWork = 5 * time.Minute
)

var errStillReading = errors.New("the server is still reading its keys")

// A memo shares the result of slow work among requests. The zero value is ready.
type memo[T any] struct {
	mu      sync.Mutex
	latest  *result[T]
	working *result[T]
}

// A result's other fields are set before done is closed.
type result[T any] struct {
	began time.Time
	done  chan struct{}
	took  time.Duration
	value T
	err   error
}

// get gives a recent result, and when the work for it began. The work may outlast the request.
func (m *memo[T]) get(ctx context.Context, work func(context.Context) (T, error)) (value T, at time.Time, err error) {
	best, awaited := m.start(work)
	if awaited != nil {
		select {
		case <-awaited.done:
			best = awaited
		case <-time.After(time.Until(awaited.began.Add(patience))):
		case <-ctx.Done():
		}
	}
	if best == nil {
		return value, at, errStillReading
	}
	return best.value, best.began, best.err
}

// start begins the work, if it is due.
func (m *memo[T]) start(work func(context.Context) (T, error)) (latest, working *result[T]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isDue := m.latest == nil || time.Since(m.latest.began) >= restFactor*m.latest.took
	if isDue && m.working == nil {
		m.working = &result[T]{began: time.Now(), done: make(chan struct{})}
		go m.run(m.working, work)
	}
	return m.latest, m.working
}

func (m *memo[T]) run(r *result[T], work func(context.Context) (T, error)) {
	ctx, cancel := context.WithTimeout(context.Background(), longestWork)
	defer cancel()
	r.value, r.err = work(ctx)
	r.took = time.Since(r.began)
	if r.err != nil { // A timeout says nothing of the cost, and the next try should come soon.
		r.took = min(r.took, patience/restFactor)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest, m.working = r, nil
	close(r.done)
	began := r.began // The timer must not keep the result alive.
	time.AfterFunc(restFactor*r.took+keptFor, func() { m.drop(began) })
}

func (m *memo[T]) drop(began time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest != nil && m.latest.began.Equal(began) {
		m.latest = nil
	}
}
