package wal

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/diskspace"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// leastLog is how long the log may get before a snapshot, however small the filters.
	leastLog      = 64 << 20
	checkInterval = time.Second
	// The pause after a failed snapshot doubles, from the first to the longest.
	firstFailurePause   = 5 * time.Second
	longestFailurePause = 5 * time.Minute
	// A little garbage beside large filters is not worth a snapshot at once.
	longestGarbageWait = 10 * time.Minute
	// A snapshot syncs as it goes, or the store's small syncs would queue behind one huge one.
	snapshotSyncEvery = 4 << 20
	// It rests after each frame, so that on a busy machine it never keeps a core from the clients for long.
	snapshotRest = 500 * time.Microsecond
)

// keepCompact takes a snapshot whenever the logs, or the garbage in the files, have grown enough.
func (w *WAL) keepCompact(ctx context.Context) {
	lastClean, failurePause := time.Now(), firstFailurePause
	for pause := checkInterval; syncx.Sleep(ctx, pause); {
		w.returnMemory()
		w.mu.Lock()
		used, garbage := w.used, w.garbage
		w.mu.Unlock()
		pause = checkInterval
		if garbage == 0 {
			lastClean = time.Now()
		}
		// Either way a snapshot frees a fixed share of what it writes, so the cost stays linear.
		if w.log.size.Load() < max(leastLog, used/2) &&
			garbage <= used/4 && time.Since(lastClean) < longestGarbageWait {
			continue
		}
		err := w.Snapshot(ctx)
		if err == nil {
			lastClean, failurePause = time.Now(), firstFailurePause
		} else if ctx.Err() == nil {
			pause, failurePause = failurePause, min(2*failurePause, longestFailurePause)
			w.options.Logger.Error("cannot write a snapshot of the filters; the log keeps them meanwhile",
				"error", err, "next_try_in", pause)
		}
	}
}

// Snapshot replaces the logs so far with the filters as they are. It must not run twice at once.
func (w *WAL) Snapshot(ctx context.Context) error {
	began := time.Now()
	if err := w.checkRoom(ctx); err != nil {
		return err
	}
	number, logSize, err := w.log.rotate()
	if err != nil {
		return err
	}
	w.mu.Lock()
	filters, garbage := slices.Collect(maps.Values(w.filters)), w.garbage
	w.mu.Unlock()

	var writer snapshotWriter
	file, err := w.folder.create(w.folder.path(number, snapshotKind), func(file vfs.File) error {
		writer.to = &pacedFile{File: file, space: w.log.space}
		if err := writer.writeAll(ctx, filters); err != nil {
			return err
		}
		return w.log.Persist() // The log must outlast any change that the snapshot has only a part of.
	})
	if err != nil {
		return err
	}
	if err := errors.Join(file.Close(), w.folder.sync()); err != nil {
		return err
	}
	w.log.size.Add(-logSize)
	w.mu.Lock()
	w.garbage -= garbage
	w.mu.Unlock()
	w.snapshots.Add(1)
	w.options.Logger.Debug("wrote a snapshot of the filters", "bytes", writer.size, "took", time.Since(began))
	return w.folder.removeBefore(number, logKind, snapshotKind)
}

// checkRoom fails unless the disk has room for a snapshot.
func (w *WAL) checkRoom(ctx context.Context) error {
	space := w.log.space
	space.Measure()
	if held, _ := w.Memory(); space.Allows(held, diskspace.Cleanup) {
		return nil
	}
	// Empty chunks are left out, so the snapshot may be far smaller than the filters.
	trial := snapshotWriter{to: io.Discard}
	if err := trial.writeAll(ctx, w.Filters()); err != nil {
		return err
	}
	return space.Check(trial.size, diskspace.Cleanup)
}

type snapshotWriter struct {
	to io.Writer
	// use, if set, takes each frame's records in the place of to.
	use            func(records []byte) error
	records, frame []byte
	size           int64
}

func (w *snapshotWriter) writeAll(ctx context.Context, filters []*Filter) error {
	buffer := make([]byte, ChunkSize)
	for _, f := range filters {
		// Counts and gaps are read before the bits, so they never claim more than the bits hold.
		gaps, design := f.currentGaps(), f.Design()
		w.records = appendGaps(appendDesign(appendFilter(w.records, f.ID), design), gaps)
		w.records = appendMirror(w.records, f.Mirror())
		err := f.Chunks(design, buffer, func(layer int, offset int64, bits []byte) error {
			if !bytes.Equal(bits, zeros[:len(bits)]) {
				w.records = appendBits(w.records, layer, offset, bits)
			}
			if len(w.records) < largeFrame {
				return ctx.Err()
			}
			err := w.flush()
			time.Sleep(snapshotRest)
			w.records = appendFilter(w.records, f.ID)
			return err
		})
		if err != nil {
			return err
		}
	}
	w.records = append(w.records, tagEnd)
	return w.flush()
}

func (w *snapshotWriter) flush() error {
	if w.use != nil {
		records := w.records
		w.records = records[:0]
		return w.use(records)
	}
	w.frame, w.records = appendFrame(w.frame[:0], w.records, w.size, 0), w.records[:0]
	w.size += int64(len(w.frame))
	_, err := w.to.Write(w.frame)
	return err
}

// A pacedFile syncs as it goes, and gives up if others have taken its room.
type pacedFile struct {
	vfs.File
	space    *diskspace.Gauge
	unsynced int
}

func (f *pacedFile) Write(data []byte) (int, error) {
	f.space.Measure()
	if err := f.space.Check(int64(len(data)), diskspace.Cleanup); err != nil {
		return 0, err
	}
	n, err := f.File.Write(data)
	f.unsynced += n
	if err != nil || f.unsynced < snapshotSyncEvery {
		return n, err
	}
	f.unsynced = 0
	return n, f.SyncData()
}
