// Package syncx is the few pieces of concurrency that the standard library lacks.
package syncx

import (
	"context"
	"sync/atomic"
	"time"
)

// Sleep waits for a time. It reports false if the context ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Poll checks a condition once a period, and reports whether it comes to hold before patience or the context ends.
func Poll(ctx context.Context, period, patience time.Duration, holds func() bool) bool {
	for began := time.Now(); !holds(); {
		if time.Since(began) > patience || !Sleep(ctx, period) {
			return false
		}
	}
	return true
}

// A Signal remembers that it was sent, until it is received.
type Signal chan struct{}

// NewSignal returns a Signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send wakes the receiver, now or when it next looks. It never waits.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Raise stores a value, unless a higher one is there.
func Raise(highest *atomic.Int64, value int64) {
	for old := highest.Load(); old < value && !highest.CompareAndSwap(old, value); {
		old = highest.Load()
	}
}
