package wal

import "sync"

// A budget is the WALs that share one MaxMemory.
type budget struct {
	mu   sync.Mutex
	wals map[*WAL]bool
}

// joinBudget returns the memory that is then free.
func (w *WAL) joinBudget() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wals == nil {
		w.wals = map[*WAL]bool{}
	}
	w.wals[w] = true
	return w.free()
}

func (w *WAL) leaveBudget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.wals, w)
	if first := w.options.Beside; first != nil { // It is still there to give the memory back.
		first.freed += w.used + w.freed
	}
}

// free needs mu.
func (w *WAL) free() int64 {
	free := w.options.MaxMemory
	for each := range w.wals {
		free -= each.used
	}
	return free
}

// Memory is what the WAL's filters take, and what is left for them and for those beside it.
func (w *WAL) Memory() (held, free int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.used, w.free()
}

// Status is the state of a WAL.
type Status struct {
	Filters           int
	Memory, MaxMemory int64
	// LogBytes is the size of the logs since the last snapshot.
	LogBytes  int64
	Snapshots uint64
	// Err is why changes are being refused, or nil.
	Err error
}

// Status reports on the WAL.
func (w *WAL) Status() Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Status{len(w.filters), w.used, w.options.MaxMemory, w.log.size.Load(), w.snapshots.Load(), w.log.Refusal()}
}
