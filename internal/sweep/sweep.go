// Package sweep looks after a range of records that are not keys: it removes the stale ones, and bounds the space of
// the rest.
//
// It reads the whole range from time to time, so a write needs no index, and no total on which servers would conflict.
package sweep

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// After reading the range, a Sweeper waits at least this many times as long before it does so again.
	restFactor = 50
	// recordOverhead is about what an engine needs for a record, beyond its key and value.
	recordOverhead = 64
	// largestBatch keeps other updates from waiting long.
	largestBatch = 512
)

// Options set up a Sweeper.
type Options struct {
	Engine engine.Engine
	Range  engine.Range
	// Period is the least time between two readings.
	Period time.Duration
	// Space bounds the bytes of the records, as far as they have been counted, unless it is 0.
	Space int64
	// NewJudge is called before each reading, which then shows the records to its result in order.
	// A stale record must stay so until it is rewritten.
	NewJudge func() (isStale func(engine.Entry) bool)
}

// A Sweeper works in the background until it is closed.
type Sweeper struct {
	options Options
	used    atomic.Int64
	stop    context.CancelFunc
	worker  sync.WaitGroup
}

// Start begins the first reading.
func Start(options Options) *Sweeper {
	ctx, stop := context.WithCancel(context.Background())
	s := &Sweeper{options: options, stop: stop}
	s.worker.Go(func() {
		for rest := time.Duration(0); syncx.Sleep(ctx, rest); {
			rest = options.Period
			took, err := s.sweep(ctx)
			if err == nil { // Otherwise the engine has logged why.
				rest = max(rest, restFactor*took)
			}
		}
	})
	return s
}

// Close ends the work in the background, and leaves the Engine open.
func (s *Sweeper) Close() error {
	s.stop()
	s.worker.Wait()
	return nil
}

// Used is the bytes at the last reading, and those that this server has added since.
func (s *Sweeper) Used() int64 { return max(0, s.used.Load()) }

// IsFull reports whether new records must be refused.
func (s *Sweeper) IsFull() bool { return s.options.Space > 0 && s.Used() >= s.options.Space }

// Put stores a new record, and counts it.
func (s *Sweeper) Put(tx *engine.Tx, key string, value []byte) {
	size := sizeOf(key, value)
	tx.Put(key, value)
	tx.OnCommit(func() { s.used.Add(size) })
}

// Delete removes a record, if it exists, and gives its space back.
func (s *Sweeper) Delete(tx *engine.Tx, key string) {
	if entry := tx.Get(key); entry.Exists() {
		size := sizeOf(key, entry.Value)
		tx.Delete(key)
		tx.OnCommit(func() { s.used.Add(-size) })
	}
}

func sizeOf(key string, value []byte) int64 { return int64(recordOverhead + len(key) + len(value)) }

// sweep reads the range, removes the stale records and counts the rest. It returns how long the reading alone took.
func (s *Sweeper) sweep(ctx context.Context) (took time.Duration, err error) {
	began, before, isStale := time.Now(), s.used.Load(), s.options.NewJudge()
	batchSize := min(largestBatch, s.options.Engine.Limits().Operations)
	var stale []engine.Entry
	var kept int64
	err = engine.Visit(ctx, s.options.Engine, s.options.Range, func(entry engine.Entry) error {
		if !isStale(entry) {
			kept += sizeOf(entry.Key, entry.Value)
			return nil
		}
		stale = append(stale, entry)
		if len(stale) < batchSize {
			return nil
		}
		paused := time.Now()
		err := s.remove(ctx, stale)
		stale, took = nil, took-time.Since(paused)
		return err
	})
	took += time.Since(began)
	if err == nil && len(stale) > 0 {
		err = s.remove(ctx, stale)
	}
	if err == nil {
		s.used.Add(kept - before)
	}
	return took, err
}

// remove spares the records that have been rewritten since they were judged.
func (s *Sweeper) remove(ctx context.Context, stale []engine.Entry) error {
	return s.options.Engine.Update(ctx, func(tx *engine.Tx) error {
		for _, judged := range stale {
			if current := tx.Get(judged.Key); current.Exists() && bytes.Equal(current.Value, judged.Value) {
				tx.Delete(judged.Key)
			}
		}
		tx.AllowSplit()
		return nil
	})
}
