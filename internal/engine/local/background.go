package local

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// The pause after a failed compaction doubles, from the first to the longest.
	firstCompactionPause   = time.Second
	longestCompactionPause = time.Minute
	// Failures of background work are logged at most this often.
	failureLogPeriod = time.Minute
)

// background paces Pebble's background work, which on its own tries again at once, for ever, and logs each failure.
// It is a [pebble.CompactionScheduler] that runs one compaction at a time, and that compaction's handle.
type background struct {
	log    *slog.Logger
	db     pebble.DBForCompaction
	closed chan struct{}

	isOpening  atomic.Bool
	openFailed chan error

	isCompacting atomic.Bool
	pause        time.Duration // belongs to the compaction that runs

	mu                      sync.Mutex
	flushErr, compactionErr error // of the latest of each
	loggedAt                time.Time
	damaged                 map[string]bool
}

func newBackground(log *slog.Logger) *background {
	return &background{
		log: log, closed: make(chan struct{}), openFailed: make(chan error, 1), damaged: map[string]bool{},
	}
}

// open gives up at the first failed write. Pebble's Open waits for a flush, and cannot be told to stop.
func (b *background) open(dir string, options *pebble.Options) (db *pebble.DB, err error) {
	type outcome struct {
		db  *pebble.DB
		err error
	}
	opened := make(chan outcome, 1)
	b.isOpening.Store(true)
	go func() {
		db, err := pebble.Open(dir, options)
		if b.isOpening.CompareAndSwap(true, false) {
			opened <- outcome{db, err}
		}
	}()
	select {
	case o := <-opened:
		return o.db, o.err
	case err := <-b.openFailed:
		return nil, err
	}
}

// failOpen does nothing once the store is open. Before that it never returns, so
// that Pebble writes no more. The process is about to exit.
func (b *background) failOpen(err error) {
	if b.isOpening.CompareAndSwap(true, false) {
		b.openFailed <- err
		select {}
	}
}

func (b *background) listener() *pebble.EventListener {
	return &pebble.EventListener{
		FlushEnd:        b.flushEnded,
		CompactionEnd:   b.compactionEnded,
		BackgroundError: b.failed,
		DataCorruption:  b.foundDamage,
	}
}

func (b *background) flushEnded(info pebble.FlushInfo) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flushErr = info.Err
}

func (b *background) compactionEnded(info pebble.CompactionInfo) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !errors.Is(info.Err, pebble.ErrCancelledCompaction) {
		b.compactionErr = info.Err
	}
}

// compactionFailure is why the latest compaction failed, or nil.
func (b *background) compactionFailure() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.compactionErr
}

func (b *background) failed(err error) {
	b.mu.Lock()
	isFlush, isCompaction := errors.Is(err, b.flushErr), errors.Is(err, b.compactionErr)
	isDue := time.Since(b.loggedAt) >= failureLogPeriod
	if isDue {
		b.loggedAt = time.Now()
	}
	b.mu.Unlock()
	if isFlush {
		b.failOpen(err)
	}
	if isDue {
		b.log.Error("the store's background work failed, and will be tried again", "error", explained(err))
	}
	if !isFlush && !isCompaction { // Those hold Pebble's mutex here, and pause elsewhere.
		time.Sleep(retryPause)
	}
}

func (b *background) foundDamage(info pebble.DataCorruptionInfo) {
	b.mu.Lock()
	isNew := !b.damaged[info.Path]
	b.damaged[info.Path] = true
	b.mu.Unlock()
	if isNew {
		b.log.Error("a file of the store is damaged; restore a backup",
			"file", info.Path, "error", info.Details.Error())
	}
}

func (b *background) Register(_ int, db pebble.DBForCompaction) { b.db = db }
func (b *background) Unregister()                               { close(b.closed) }

func (b *background) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	return b.isCompacting.CompareAndSwap(false, true), b
}

// Done is called with no lock held, so it is the place to pause.
func (b *background) Done() {
	if b.compactionFailure() == nil {
		b.pause = 0
	} else {
		b.pause = min(max(2*b.pause, firstCompactionPause), longestCompactionPause)
	}
	select {
	case <-time.After(b.pause):
	case <-b.closed:
		return
	}
	// A compaction that was refused meanwhile waits to be called.
	for {
		b.isCompacting.Store(false)
		isWaiting, _ := b.db.GetWaitingCompaction()
		if !isWaiting || !b.isCompacting.CompareAndSwap(false, true) || b.db.Schedule(b) {
			return
		}
	}
}

func (*background) UpdateGetAllowedWithoutPermission()                {}
func (*background) Started()                                          {}
func (*background) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*background) CumulativeStats(pebble.CompactionGrantHandleStats) {}
