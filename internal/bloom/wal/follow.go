package wal

import (
	"context"
	"io"
)

// Records is a snapshot of the filters that there are now, in pieces for Apply. Each is valid until use returns.
func (w *WAL) Records(ctx context.Context, use func(records []byte) error) error {
	return Records(ctx, w.Filters(), use)
}

// Records is [WAL.Records] for some filters, which may have been dropped.
func Records(ctx context.Context, filters []*Filter, use func(records []byte) error) error {
	return (&snapshotWriter{use: use}).writeAll(ctx, filters)
}

// WriteSnapshot makes what [WAL.Copy] would from the Records of some WALs, which fill passes on.
func WriteSnapshot(to io.Writer, fill func(use func(records []byte) error) error) error {
	w := snapshotWriter{to: to}
	use := func(records []byte) error {
		w.records = append(w.records, records...)
		return w.flush()
	}
	if err := fill(use); err != nil {
		return err
	}
	return use([]byte{tagEnd})
}

// Apply makes and logs the changes that another WAL's Tap has shown for a filter, and gives the filter a Position.
// The caller holds the lock of the filter, if there is one yet. With the ID 0 it takes a piece of a snapshot.
// It returns the filters that it has made, and leaves MaxMemory to its caller.
func (w *WAL) Apply(id ID, records []byte, position uint64) (made []*Filter, err error) {
	r := replay{wal: w, about: id, isFollowing: true}
	err = r.apply(records)
	if f := w.find(id); f != nil {
		f.position = position
	}
	if err == nil {
		w.log.append(id, records)
	}
	return r.made, err
}

func (w *WAL) find(id ID) *Filter {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.filters[id]
}
