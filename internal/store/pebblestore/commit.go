package pebblestore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/workqueue"
)

// One sync serves a group of commits, up to these sizes.
const (
	largestGroup      = 1024
	largestGroupBytes = 4 << 20
)

// A request is a commit and its outcome.
type request struct {
	txn      store.Txn
	revision int64
	err      error
}

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, txn store.Txn) (int64, error) {
	if err := txn.Check(); err != nil {
		return 0, err
	}
	r, outcome := &request{txn: txn}, make(chan error, 1)
	job := s.commits.Submit(r, func(refusal error) { outcome <- refusal })
	timeout := time.NewTimer(s.timeout)
	defer timeout.Stop()
	cause := workqueue.ErrTimeout
	select {
	case cause = <-outcome:
		if cause == nil {
			return r.revision, r.err
		}
	case <-ctx.Done():
		cause = ctx.Err()
	case <-timeout.C:
	}
	fate := store.ErrUncertain
	if job.Withdraw() {
		fate = store.ErrUnavailable
	}
	if errors.Is(cause, workqueue.ErrTimeout) {
		cause = s.disk.trouble()
	}
	return 0, fmt.Errorf("%w: %w", fate, cause)
}

func (s *Store) commitGroups() {
	s.commits.Serve(s.commitGroup)
	s.show(nil, nil)
	s.closed <- errors.Join(s.witness.close(), s.db.Close())
}

// commitGroup commits the waiting requests. Even a conflict is answered only
// after the sync, since it may be with an earlier one of them.
func (s *Store) commitGroup() {
	batch := s.db.NewBatch()
	defer batch.Close()
	var group []*request
	staged := map[string]int64{}
	for len(group) < largestGroup && batch.Len() < largestGroupBytes {
		r, ok := s.commits.At(len(group))
		if !ok {
			break
		}
		if len(group) > 0 {
			group[len(group)-1].addTo(staged)
		}
		r.err = s.stage(batch, staged, r.txn)
		r.revision, group = s.revision, append(group, r)
	}
	if !batch.Empty() {
		must(batch.Set([]byte(revisionKey), binary.BigEndian.AppendUint64(nil, uint64(s.revision)), nil))
		must(batch.Commit(pebble.Sync)) // patientFS turns a failing disk into a slow one.
		s.show(&view{Snapshot: s.db.NewSnapshot()}, group)
		s.witness.record(s.revision)
		s.watchers.tell(group)
	}
	s.commits.Finish(len(group))
}

// addTo notes the revisions that a request has left its keys with.
func (r *request) addTo(staged map[string]int64) {
	if r.err != nil {
		return
	}
	for _, put := range r.txn.Puts {
		staged[put.Key] = r.revision
	}
	for _, key := range r.txn.Deletes {
		staged[key] = 0
	}
}

func (s *Store) stage(batch *pebble.Batch, staged map[string]int64, txn store.Txn) error {
	for _, compare := range txn.Compares {
		revision, isStaged := staged[compare.Key]
		if !isStaged { // Only this goroutine replaces the view.
			entry, err := s.entry(s.durable, compare.Key)
			if err != nil {
				return fmt.Errorf("%w: %w", store.ErrUnavailable, err)
			}
			revision = entry.Revision
		}
		if revision != compare.Revision {
			return store.ErrConflict
		}
	}
	if len(txn.Puts)+len(txn.Deletes) > 0 {
		s.revision++
	}
	for _, put := range txn.Puts {
		op := batch.SetDeferred(len(dataPrefix)+len(put.Key), revisionSize+len(put.Value))
		copy(op.Key[copy(op.Key, dataPrefix):], put.Key)
		binary.BigEndian.PutUint64(op.Value, uint64(s.revision))
		copy(op.Value[revisionSize:], put.Value)
		must(op.Finish())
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
