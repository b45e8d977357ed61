// Package wal keeps filters in memory and makes them durable.
//
// Each change is appended to a log. Snapshots, in the same format, replace the
// logs before them.
//
// A snapshot is taken while the filters change, so it may hold any part of the changes that follow it in the
// log. Replaying those over it is still right, since a record says what a bit or a count becomes, never how it
// changes: a bit is set, or is given a value; a count is raised to a number; and a window's layer, whose number
// is never used again, is made or dropped. Records about a layer that has been dropped are skipped. Whatever the
// snapshot saw, the last record about each place then decides it. So a snapshot must be loaded into an empty
// filter, and all the records since it began must follow, in order. No record depends on the clock of the server
// that applies it.
//
// The WAL knows filters by ID alone. Which key names which ID is the keyspace's
// business, so a rename or a delete cannot disagree with the log.
package wal

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/bloom"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/diskspace"
)

const (
	// What a filter and a layer cost in memory beyond their bits, key and all.
	filterOverhead = 768
	layerOverhead  = 128
	// Freed memory is given back to the system once there is this much.
	worthReturning = 4 << 20
)

// Options set up a WAL.
type Options struct {
	FS  vfs.FS
	Dir string
	// MaxMemory bounds the filters, in bytes.
	MaxMemory int64
	// SyncAlways syncs the log before each reply. Otherwise that happens every second.
	SyncAlways bool
	Logger     *slog.Logger
	// Beside, if set, is another WAL, whose filters count against the same MaxMemory.
	Beside *WAL
	// Tap, if set, sees each change under its filter's lock, once the log has it. It gives the filter's Position.
	Tap func(id ID, records []byte) (position uint64)
}

// An ID names a filter for ever.
type ID uint64

// A WAL holds filters.
type WAL struct {
	options Options
	folder  folder
	log     *Log

	*budget // its mu guards the rest
	filters map[ID]*Filter
	used    int64 // memory
	freed   int64 // memory not yet given back
	garbage int64 // roughly how much of the files is for dropped filters

	snapshots atomic.Uint64
	stop      context.CancelFunc
	workers   sync.WaitGroup
}

// Live gives the filters that keys refer to. Unless it is told to wait, it may answer nil: they are not known yet.
// It is asked only if the files hold a filter.
type Live func(wait bool) (map[ID]bool, error)

// Only is a Live that is known at once.
func Only(ids ...ID) Live {
	set := map[ID]bool{}
	for _, id := range ids {
		set[id] = true
	}
	return func(bool) (map[ID]bool, error) { return set, nil }
}

func newWAL(options Options) *WAL {
	w := &WAL{options: options, folder: folder{options.FS, options.Dir}, budget: new(budget), filters: map[ID]*Filter{}}
	if options.Beside != nil {
		w.budget = options.Beside.budget
	}
	return w
}

// Open restores the live filters. While those are not known, it restores all, for as
// long as they fit in memory, and its caller must drop the others. It fails if a file is damaged.
func Open(options Options, live Live) (*WAL, error) {
	w := newWAL(options)
	end, err := w.restore(live)
	if err == nil {
		w.log, err = openLog(w.folder, end, options)
	}
	if diskspace.IsFull(err) {
		return nil, fmt.Errorf("the disk of %s is full: %w; nothing is lost: free some space, and start again",
			options.Dir, err)
	}
	if err != nil {
		return nil, err
	}
	if free := w.joinBudget(); free < 0 {
		options.Logger.Warn("the stored filters are over maxmemory, so none can be made or grown",
			"bytes", options.MaxMemory-free)
	}
	var ctx context.Context
	ctx, w.stop = context.WithCancel(context.Background())
	w.workers.Go(func() { w.log.keepSynced(ctx) })
	w.workers.Go(func() { w.keepCompact(ctx) })
	return w, nil
}

// Close syncs the log.
func (w *WAL) Close() error {
	w.stop()
	w.workers.Wait()
	w.leaveBudget()
	return w.log.close()
}

// Log is what a reply to a change must wait for.
func (w *WAL) Log() *Log { return w.log }

// Filters are those that there are now.
func (w *WAL) Filters() []*Filter {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.filters))
}

// Create makes a filter with no bits set. If loading, it is incomplete until Loaded has covered all its bytes.
func (w *WAL) Create(design bloom.Design, loading bool) (*Filter, error) {
	if err := w.log.Refusal(); err != nil {
		return nil, err
	}
	f := &Filter{wal: w}
	if err := w.charge(f, memoryOf(design), design.IsBitmap); err != nil {
		return nil, err
	}
	f.Filter = bloom.New(design)
	if loading {
		f.gaps.Store(&gaps{{0, design.Bytes()}})
	}
	// It is listed before it is logged, so a snapshot that replaces the record has the filter.
	w.mu.Lock()
	for f.ID == 0 || w.filters[f.ID] != nil {
		f.ID = ID(rand.Uint64())
	}
	w.filters[f.ID] = f
	w.mu.Unlock()
	f.record(appendGaps(appendDesign(nil, design), f.currentGaps()))
	return f, nil
}

// memoryOf is what a filter counts for against MaxMemory.
func memoryOf(design bloom.Design) int64 {
	return design.Bytes() + filterOverhead + layerOverhead*int64(len(design.Layers)) + design.Reserved(layerOverhead)
}

// Memory is what the filter counts for now. A bitmap's design leaves out its pages.
func (f *Filter) Memory() int64 {
	if f.Bitmap != nil {
		return filterOverhead + f.Bitmap.Memory()
	}
	return memoryOf(f.Design())
}

// charge makes a filter count for so much memory, before that is allocated.
func (w *WAL) charge(f *Filter, memory int64, isBitmap bool) error {
	w.mu.Lock()
	more, free := memory-f.memory, w.free()
	if more <= 0 { // Memory is given back only once it is free.
		w.mu.Unlock()
		return nil
	}
	if more <= free && !f.dropped {
		w.used, f.memory = w.used+more, f.memory+more
	}
	w.mu.Unlock()
	if more > free {
		kind := "filter"
		if isBitmap {
			kind = "bitmap"
		}
		return command.OutOfMemory.Errorf("the %s needs %d more bytes, and %d of maxmemory's %d are free",
			kind, more, max(free, 0), w.options.MaxMemory)
	}
	if more >= worthReturning {
		w.returnMemory() // Otherwise the process could hold both the old bitmap and the new.
	}
	return nil
}

// recount makes a filter count for the memory that it has, whatever the limit.
func (w *WAL) recount(f *Filter) {
	memory := f.Memory()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !f.dropped {
		w.used, w.freed, f.memory = w.used+memory-f.memory, w.freed+max(0, f.memory-memory), memory
	}
}

func (w *WAL) returnMemory() {
	w.mu.Lock()
	due := w.freed >= worthReturning
	if due {
		w.freed = 0
	}
	w.mu.Unlock()
	if due {
		debug.FreeOSMemory()
	}
}

func (id ID) String() string { return fmt.Sprintf("%016x", uint64(id)) }
