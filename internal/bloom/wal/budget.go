package wal

import "sync"

// A budget is the WALs that share one MaxMemory.
type budget struct {
	mu   sync.Mutex
	wals map[*WAL]bool
}

// joinBudget returns the memory that is then free.
func (v *WAL) joinBudget() int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.wals == nil {
		v.wals = map[*WAL]bool{}
	}
	v.wals[v] = true
	return v.free()
}

func (v *WAL) leaveBudget() {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.wals, v)
	if first := v.options.Beside; first != nil { // It is still there to give the memory back.
		first.freed += v.used + v.freed
	}
}

// free needs mu.
func (v *WAL) free() int64 {
	free := v.options.MaxMemory
	for each := range v.wals {
		free -= each.used
	}
	return free
}

// Memory is what the WAL's filters take, and what is left for them and for those beside it.
func (v *WAL) Memory() (held, free int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.used, v.free()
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
func (v *WAL) Status() Status {
	v.mu.Lock()
	defer v.mu.Unlock()
	return Status{len(v.filters), v.used, v.options.MaxMemory, v.log.size.Load(), v.snapshots.Load(), v.log.Refusal()}
}
