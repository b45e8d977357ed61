package wal

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/diskspace"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	syncInterval = time.Second
	retryPause   = 100 * time.Millisecond
	// Unsynced frames are also kept in memory. This much starts a sync early, and four times it makes writers wait.
	earlySync   = 2 << 20
	maxUnsynced = 4 * earlySync
	// Pace writes once this much is waiting.
	largeFrame = 256 << 10
)

// A Log is the file that changes are appended to. A position counts the changes so far.
type Log struct {
	folder     folder
	syncAlways bool
	logger     *slog.Logger
	space      *diskspace.Gauge

	written, synced  atomic.Uint64 // positions
	size             atomic.Int64  // of all the logs since the last snapshot
	failure          atomic.Pointer[error]
	behind, rotating atomic.Bool // either means that a write could have to wait
	vouched          uint64      // the position of the last vouch
	nudge            syncx.Signal

	// Lock in the order syncMu, writeMu, mu.
	mu       sync.Mutex
	records  []byte // those not yet in a frame
	about    ID     // the filter that the last of them is about
	appended uint64

	writeMu sync.Mutex
	spare   []byte
	file    vfs.File
	number  uint64
	durable int64 // the size of the file that is synced
	// The frames after that. A failed sync may lose them from the page cache, and then they are written again.
	unsynced []byte
	handed   int // how much of unsynced the system has

	syncMu    sync.Mutex
	nameIsNew bool  // the file's name is not yet durable
	marked    int64 // the size that the marker holds
}

// logEnd is where the stored logs end.
type logEnd struct {
	number      uint64
	size, total int64
}

// openLog starts a new file, so that a torn tail need not be cut off the last one.
func openLog(folder folder, end logEnd, options Options) (*Log, error) {
	l := &Log{
		folder:     folder,
		syncAlways: options.SyncAlways,
		logger:     options.Logger,
		space:      diskspace.NewGauge(folder.fs, folder.dir),
		nudge:      syncx.NewSignal(),
		number:     end.number,
		durable:    end.size,
	}
	l.size.Store(end.total)
	if err := l.startFile(); err != nil {
		return nil, err
	}
	if err := l.syncFile(); err != nil {
		return nil, errors.Join(err, l.file.Close())
	}
	return l, nil
}

func (l *Log) append(id ID, records []byte) (position uint64) {
	l.mu.Lock()
	if l.about != id {
		l.records, l.about = appendFilter(l.records, id), id
	}
	l.records = append(l.records, records...)
	l.appended++
	position = l.appended
	l.mu.Unlock()
	return position
}

// Position is that of the latest change.
func (l *Log) Position() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.appended
}

// Refusal is why no change may be made now, or nil.
func (l *Log) Refusal() error {
	if err := l.failure.Load(); err != nil {
		return refusal(*err)
	}
	if err := l.space.Check(0, diskspace.Growth); err != nil {
		return refusal(err)
	}
	return nil
}

func refusal(cause error) error {
	return command.TryAgain.Errorf("the filters' log cannot be written: %w", cause)
}

// IsQuick implements [command.Log].
func (l *Log) IsQuick(position uint64) bool {
	if l.syncAlways {
		return l.synced.Load() >= position
	}
	return l.written.Load() >= position || !l.behind.Load() && !l.rotating.Load()
}

// Flush implements [command.Log].
func (l *Log) Flush(position uint64) (err error) {
	switch {
	case !l.syncAlways && l.written.Load() >= position:
	case l.syncAlways || l.behind.Load():
		err = l.syncTo(position)
	default:
		l.writeMu.Lock()
		defer l.writeMu.Unlock()
		err = l.write()
	}
	return uncertain(err)
}

// Persist syncs all that has been logged, ahead of a change to a key that rests on it.
func (l *Log) Persist() error {
	if err := l.syncTo(l.Position()); err != nil {
		return refusal(err)
	}
	return nil
}

// Sync is Flush as under SyncAlways, for all changes so far.
func (l *Log) Sync() error { return uncertain(l.syncTo(l.Position())) }

// uncertain is the error, if any, for a change that is in memory but could not be logged.
func uncertain(cause error) error {
	if cause == nil {
		return nil
	}
	return command.Uncertain.Errorf("the change is made, but a crash may undo it, "+
		"as the filters' log cannot be written: %w", cause)
}

// Pace keeps a long command from outrunning the disk.
func (l *Log) Pace() error {
	l.mu.Lock()
	waiting := len(l.records)
	l.mu.Unlock()
	if waiting < largeFrame {
		return nil
	}
	return l.Flush(l.Position())
}

// write hands all the records to the system, after which kill -9 cannot lose them. It needs writeMu.
func (l *Log) write() error {
	l.mu.Lock()
	records, position := l.records, l.appended
	l.records, l.about = l.spare[:0], 0
	l.mu.Unlock()
	l.spare = records
	if len(records) > 0 {
		l.unsynced = appendFrame(l.unsynced, records, l.durable+int64(len(l.unsynced)), l.durable)
		l.size.Add(int64(frameHeaderSize + len(records)))
		l.space.Spend(int64(frameHeaderSize + len(records)))
	}
	if l.handed < len(l.unsynced) {
		if _, err := l.file.WriteAt(l.unsynced[l.handed:], l.durable+int64(l.handed)); err != nil {
			return l.fail(err)
		}
		l.handed = len(l.unsynced)
	}
	l.written.Store(position)
	if len(l.unsynced) >= earlySync {
		l.behind.Store(len(l.unsynced) >= maxUnsynced)
		l.nudge.Send()
	}
	return nil
}

// syncTo makes the records up to a position durable. Those who wait together share a sync.
func (l *Log) syncTo(position uint64) error {
	if l.synced.Load() >= position {
		return nil
	}
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if l.synced.Load() >= position {
		return nil
	}
	return l.sync()
}

// sync needs syncMu. Writes go on while it waits for the disk.
func (l *Log) sync() error {
	l.writeMu.Lock()
	err := l.write()
	size, position := len(l.unsynced), l.written.Load()
	l.writeMu.Unlock()
	if err != nil {
		return err
	}
	err = l.syncFile()
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	return l.afterSync(err, size, position)
}

func (l *Log) syncFile() error {
	if l.nameIsNew {
		if err := l.folder.sync(); err != nil {
			return err
		}
		if err := l.folder.markLatest(l.number); err != nil {
			return err
		}
		l.nameIsNew = false
	}
	return l.file.SyncData()
}

// afterSync records the outcome of syncing size bytes. It needs both locks.
func (l *Log) afterSync(err error, size int, position uint64) error {
	if err != nil {
		l.handed = 0
		return l.fail(err)
	}
	l.unsynced = l.unsynced[:copy(l.unsynced, l.unsynced[size:])]
	l.durable, l.handed = l.durable+int64(size), l.handed-size
	l.synced.Store(position)
	l.behind.Store(len(l.unsynced) >= maxUnsynced)
	if l.handed == len(l.unsynced) && l.failure.Swap(nil) != nil {
		l.logger.Info("the filters' log can be written again")
	}
	return nil
}

func (l *Log) fail(err error) error {
	if l.failure.Swap(new(err)) == nil {
		l.logger.Error("the filters' log cannot be written; changes are refused until it can", "error", err)
		l.nudge.Send()
	}
	return err
}

// keepSynced syncs the log every second, and tries again after a failure until the disk works.
func (l *Log) keepSynced(ctx context.Context) {
	ticker := time.NewTicker(syncInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-l.nudge:
		case <-ctx.Done():
			return
		}
		l.space.Measure()
		_ = l.markSynced(false) // A marker that lags is still true.
		if l.synced.Load() == l.Position() && l.failure.Load() == nil {
			l.vouch()
			l.releaseBuffers()
			continue
		}
		l.syncMu.Lock()
		err := l.sync()
		l.syncMu.Unlock()
		if err != nil {
			time.Sleep(retryPause)
			l.nudge.Send()
		}
	}
}

func (l *Log) releaseBuffers() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.spare = nil
	if len(l.unsynced) == 0 {
		l.unsynced = nil
	}
}

// rotate moves on to a new file, and returns its number and the size of the logs before it.
func (l *Log) rotate() (number uint64, sizeBefore int64, err error) {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	// Writers must wait for the last sync of the old file. This sends them off
	// the event loops, and leaves that sync little to do.
	l.rotating.Store(true)
	defer l.rotating.Store(false)
	if err := l.sync(); err != nil {
		return 0, 0, err
	}

	l.writeMu.Lock()
	err = l.write()
	if err == nil {
		err = l.afterSync(l.syncFile(), len(l.unsynced), l.written.Load())
	}
	if err == nil {
		err = l.startFile()
	}
	number, sizeBefore = l.number, l.size.Load()
	l.writeMu.Unlock()
	l.rotating.Store(false)
	if err != nil {
		return 0, 0, err
	}
	return number, sizeBefore, l.sync()
}

// startFile begins the next log with the size of this one, all of which is synced.
func (l *Log) startFile() error {
	frame := appendFrame(nil, appendNumbers(nil, tagStart, uint64(l.durable)), 0, 0)
	size := int64(len(frame))
	file, err := l.folder.create(l.folder.path(l.number+1, logKind), func(file vfs.File) error {
		_, err := file.WriteAt(frame, 0)
		return err
	})
	if err != nil {
		return err
	}
	if l.file != nil {
		_ = l.file.Close() // It is synced.
	}
	l.file, l.number, l.durable, l.marked, l.nameIsNew = file, l.number+1, size, 0, true
	return nil
}

// vouch follows a log that is all synced with a frame that says so. Without
// one, damage to the last frame would pass for a torn tail.
func (l *Log) vouch() {
	if l.Position() > l.vouched {
		l.vouched = l.append(0, []byte{tagEnd})
		_ = l.Flush(l.vouched) // A failure is logged, and mended, like any other.
	}
}

func (l *Log) close() error {
	err := l.syncTo(l.Position())
	if err == nil {
		l.vouch()
		err = l.syncTo(l.Position())
	}
	return errors.Join(err, l.markSynced(true), l.file.Close())
}
