package pebblestore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/nextid-project/nextid/internal/store"
)

// One sync serves a group of commits, up to these sizes.
const (
	largestGroup      = 1024
	largestGroupBytes = 4 << 20
)

// A request is a commit that is waiting for the committer.
type request struct {
	txn store.Txn
	// claimed is set first by the committer, which will apply it, or by its
	// caller, who gives up and so knows that it never will be.
	claimed  atomic.Bool
	revision int64
	err      error
	done     chan struct{}
}

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, txn store.Txn) (int64, error) {
	if err := txn.Check(); err != nil {
		return 0, err
	}
	if since := s.busySince.Load(); since != nil && time.Since(*since) >= s.timeout {
		return 0, fmt.Errorf("%w: %w", store.ErrUnavailable, s.disk.trouble())
	}
	timeout := time.NewTimer(s.timeout)
	defer timeout.Stop()

	r := &request{txn: txn, done: make(chan struct{})}
	var cause error
	for queue := s.requests; cause == nil; {
		select {
		case queue <- r:
			queue = nil
		case <-r.done:
			return r.revision, r.err
		case <-timeout.C:
			cause = s.disk.trouble()
		case <-ctx.Done():
			cause = ctx.Err()
		case <-s.closing:
			cause = errors.New("it is closing")
		}
	}
	if r.claimed.CompareAndSwap(false, true) {
		return 0, fmt.Errorf("%w: %w", store.ErrUnavailable, cause)
	}
	return 0, fmt.Errorf("%w: %w", store.ErrUncertain, cause)
}

func (s *Store) commitGroups() {
	for {
		select {
		case first := <-s.requests:
			s.commitGroup(first)
		case <-s.closing:
			s.show(nil)
			s.closed <- errors.Join(s.witness.close(), s.db.Close())
			return
		}
	}
}

// commitGroup commits the first request and those queued behind it. Even a
// conflict is answered only after the sync, since it may be with an earlier one of them.
func (s *Store) commitGroup(first *request) {
	began := time.Now()
	s.busySince.Store(&began)
	defer s.busySince.Store(nil)

	batch := s.db.NewIndexedBatch()
	defer batch.Close()
	var group []*request
	for r := first; r != nil; {
		if r.claimed.CompareAndSwap(false, true) {
			r.err = s.stage(batch, r.txn)
			r.revision = s.revision
			group = append(group, r)
		}
		if r = nil; len(s.requests) > 0 && len(group) < largestGroup && batch.Len() < largestGroupBytes {
			r = <-s.requests
		}
	}
	if !batch.Empty() {
		must(batch.Set([]byte(revisionKey), encode(s.revision, nil), nil))
		must(batch.Commit(pebble.Sync)) // patientFS turns a failing disk into a slow one.
		s.show(s.db.NewSnapshot())
		s.witness.record(s.revision)
	}
	for _, r := range group {
		close(r.done)
	}
}

func (s *Store) stage(batch *pebble.Batch, txn store.Txn) error {
	for _, compare := range txn.Compares {
		revision, err := revisionOf(batch, dataKey(compare.Key))
		if err != nil {
			return fmt.Errorf("%w: %w", store.ErrUnavailable, err)
		}
		if revision != compare.Revision {
			return store.ErrConflict
		}
	}
	if len(txn.Puts)+len(txn.Deletes) > 0 {
		s.revision++
	}
	for _, put := range txn.Puts {
		must(batch.Set(dataKey(put.Key), encode(s.revision, put.Value), nil))
	}
	for _, key := range txn.Deletes {
		must(batch.Delete(dataKey(key), nil))
	}
	return nil
}

// must is for errors that Pebble returns only when it is misused. Going on could apply half a Txn.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
