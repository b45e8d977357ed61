package wal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/bloom"
)

// mostLogs bounds the files that a series of restarts leaves.
const mostLogs = 16

// restore loads the latest snapshot, and replays the logs after it.
func (w *WAL) restore(live Live) (end logEnd, err error) {
	folder := w.folder
	if err := folder.fs.MkdirAll(folder.dir, 0o700); err != nil {
		return end, err
	}
	if err := SyncFolder(folder.fs, folder.fs.PathDir(folder.dir)); err != nil {
		return end, err
	}
	r := replay{wal: w, findLive: live}
	first, end, err := r.files()
	if err != nil {
		return end, err
	}
	if end.number >= first+mostLogs {
		w.garbage += w.used + 1 // That calls for a snapshot.
	}
	// The snapshot's name must be durable before what it replaces is removed.
	if err := folder.sync(); err != nil {
		return end, err
	}
	return end, errors.Join(
		folder.removeBefore(first, logKind, snapshotKind),
		folder.removeBefore(math.MaxUint64, logKind+draftSuffix, snapshotKind+draftSuffix))
}

// A replay applies records to a WAL.
type replay struct {
	wal      *WAL
	findLive Live
	live     map[ID]bool // nil while it is not known
	ended    bool        // the last record was tagEnd
	isCheck  bool        // nothing may be written

	// A replay of another WAL's records starts on the filter that they are about, and notes the filters that it makes.
	isFollowing bool
	about       ID
	made        []*Filter
}

// files replays the latest snapshot and the logs after it, and gives the number of the first of those.
func (r *replay) files() (first uint64, end logEnd, err error) {
	folder := r.wal.folder
	numbers, err := folder.list()
	if err != nil {
		return 0, end, err
	}
	first = 1
	if snapshots := numbers[snapshotKind]; len(snapshots) > 0 {
		first = slices.Max(snapshots)
		if err := r.snapshot(folder.path(first, snapshotKind)); err != nil {
			return 0, end, err
		}
	}
	last := slices.Max(slices.Concat([]uint64{0}, numbers[logKind], numbers[markerKind], numbers[snapshotKind]))
	end, err = r.logs(first, last)
	return first, end, err
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged: %w; restore a backup", path, cause)
}

// An outsideError stops a replay, but says nothing against the bytes in the file.
type outsideError struct{ error }

func (e outsideError) Unwrap() error { return e.error }

// A replayedFile makes each failure of the disk an outsideError.
type replayedFile struct{ vfs.File }

func (f replayedFile) ReadAt(data []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(data, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		err = outsideError{err}
	}
	return n, err
}

func (f replayedFile) WriteAt(data []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(data, offset)
	if err != nil {
		err = outsideError{err}
	}
	return n, err
}

// withFile lends a file to use. It then syncs it, since after kill -9 its end may be only in the page cache.
func (r *replay) withFile(path string, use func(file vfs.File, size int64) error) error {
	info, err := r.wal.folder.fs.Stat(path)
	if err != nil {
		return fmt.Errorf("a file of the filters is missing: %w", err)
	}
	file, err := r.open(path)
	if err != nil {
		return err
	}
	err = use(replayedFile{file}, info.Size())
	if _, isOutside := errors.AsType[outsideError](err); isOutside {
		return errors.Join(fmt.Errorf("cannot replay %s: %w", path, err), file.Close())
	}
	if err != nil {
		return errors.Join(damaged(path, err), file.Close())
	}
	if r.isCheck {
		return file.Close()
	}
	return syncAndClose(file, nil)
}

func (r *replay) open(path string) (vfs.File, error) {
	if r.isCheck {
		return r.wal.folder.fs.Open(path)
	}
	return r.wal.folder.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
}

func (r *replay) snapshot(path string) error {
	return r.withFile(path, func(file vfs.File, size int64) error {
		end, err := readFrames(file, size, r.apply)
		if err == nil && (end < size || !r.ended) {
			err = fmt.Errorf("it is unsound from byte %d", end)
		}
		return err
	})
}

func (r *replay) logs(first, last uint64) (end logEnd, err error) {
	folder := r.wal.folder
	for number := first; number <= last; number++ {
		// Each log but the last has its size in the next.
		knownSize, synced := int64(-1), int64(0)
		if number == last {
			synced, err = folder.syncedSize(number)
		} else {
			err = r.withFile(folder.path(number+1, logKind), func(file vfs.File, size int64) (err error) {
				knownSize, err = sizeBefore(file, size)
				return err
			})
		}
		if err == nil {
			err = r.withFile(folder.path(number, logKind), func(file vfs.File, size int64) (err error) {
				end.size, err = r.log(file, size, knownSize, synced)
				if err == nil && number == last && !r.isCheck {
					err = writeAgain(file, synced, end.size)
				}
				return err
			})
		}
		if err != nil {
			return end, err
		}
		end.number, end.total = number, end.total+end.size
	}
	return end, nil
}

// sizeBefore reads the size of the previous log from a log's first frame.
func sizeBefore(file vfs.File, size int64) (int64, error) {
	const longestFirstFrame = frameHeaderSize + 11
	before := int64(-1)
	_, err := readFrames(file, min(size, longestFirstFrame), func(records []byte) error {
		if records[0] == tagStart {
			before = int64((&fields{data: records[1:]}).number())
		}
		return nil
	})
	if err == nil && before < 0 {
		err = errors.New("it is unsound from byte 0")
	}
	return before, err
}

// log replays one file, and returns where its sound frames end. knownSize is -1 for the last log, which alone
// may have a torn tail. synced is how much of it the marker vouches for.
func (r *replay) log(file vfs.File, size, knownSize, synced int64) (end int64, err error) {
	if knownSize >= 0 {
		size = min(size, knownSize)
	}
	end, err = readFrames(file, size, r.apply)
	if err == nil && end < synced {
		return end, fmt.Errorf("%d bytes of it were synced, and only %d are sound", synced, end)
	}
	if err != nil || end == max(size, knownSize) && end > 0 {
		return end, err
	}
	if knownSize < 0 && end > 0 {
		torn, err := isTorn(file, end, size)
		if err != nil {
			return end, err
		}
		if torn && !r.isCheck {
			r.wal.options.Logger.Warn("dropped the unfinished end of the filters' log", "bytes", size-end)
		}
		if torn {
			return end, nil
		}
	}
	return end, fmt.Errorf("it is unsound from byte %d", end)
}

func (r *replay) apply(records []byte) (err error) {
	in := &fields{data: records}
	id, f := r.about, r.wal.find(r.about)
	for len(in.data) > 0 && err == nil {
		before, tag := len(in.data), in.bytes(1)[0]
		r.ended = tag == tagEnd
		switch tag {
		case tagStart:
			in.number()
		case tagEnd:
		case tagFilter:
			id = ID(in.word())
			f = r.wal.find(id)
		case tagDesign, tagBitmap, tagWindow:
			f, err = r.applyDesign(id, tag, in)
		default:
			err = applyChange(f, tag, in)
			if f != nil && f.Bitmap != nil {
				r.wal.recount(f)
			}
		}
		if f == nil && id != 0 {
			r.wal.mu.Lock()
			r.wal.garbage += int64(before - len(in.data))
			r.wal.mu.Unlock()
		}
		err = cmp.Or(in.err, err)
	}
	return err
}

func (r *replay) applyDesign(id ID, tag byte, in *fields) (*Filter, error) {
	design, err := in.design(tag)
	if err == nil && r.live == nil && !r.isFollowing {
		err = r.dropDead(r.wal.used+memoryOf(design) > r.wal.options.MaxMemory)
	}
	if err != nil || r.live != nil && !r.live[id] {
		return nil, err
	}
	w, f := r.wal, r.wal.find(id)
	if f == nil {
		f = &Filter{Filter: bloom.New(design), ID: id, wal: w}
		w.mu.Lock()
		w.filters[id] = f
		w.mu.Unlock()
		if r.isFollowing {
			r.made = append(r.made, f)
		}
	}
	f.Filter.Extend(design)()
	w.recount(f)
	return f, nil
}

// dropDead asks which filters are live. It drops the others, if that is known.
func (r *replay) dropDead(wait bool) (err error) {
	if r.live, err = r.findLive(wait); err != nil {
		return outsideError{err}
	}
	if r.live == nil {
		return nil
	}
	for id, f := range r.wal.filters {
		if !r.live[id] {
			delete(r.wal.filters, id)
			r.wal.used, r.wal.garbage = r.wal.used-f.memory, r.wal.garbage+f.memory
		}
	}
	return nil
}

// redoAdditions also takes the next few records if they are of the same kind, so that their cache misses overlap.
func redoAdditions(f *Filter, tag byte, in *fields) error {
	additions := append(make([]bloom.Addition, 0, 16), in.addition(tag))
	for len(additions) < cap(additions) && len(in.data) > 0 && in.data[0] == tag {
		in.bytes(1)
		additions = append(additions, in.addition(tag))
	}
	if f == nil || in.err != nil {
		return in.err
	}
	for _, addition := range additions {
		f.WarmRedo(addition)
	}
	for _, addition := range additions {
		if err := f.Redo(addition); err != nil {
			return err
		}
	}
	return nil
}

// applyChange reads a record, and applies it unless the filter is nil.
func applyChange(f *Filter, tag byte, in *fields) error {
	switch tag {
	case tagAddition, tagRefresh:
		return redoAdditions(f, tag, in)
	case tagBits:
		layer, offset, bits := in.layer(), in.number(), in.bytes(in.number())
		if f != nil {
			return f.Filter.Or(layer, int64(offset), bits)
		}
	case tagBit:
		both := in.number()
		if f != nil {
			if f.Bitmap == nil || both>>1 > math.MaxUint32 {
				return errBadRecord
			}
			f.Bitmap.SetBit(uint32(both>>1), both&1 == 1)
		}
	case tagMirror:
		m := Mirror{ID(in.word()), bytes.Clone(in.bytes(in.number()))}
		if f != nil {
			f.mirror.Store(&m)
		}
	case tagGaps:
		gaps := in.gaps()
		if f != nil {
			f.gaps.Store(&gaps)
		}
	default:
		return errBadRecord
	}
	return nil
}
