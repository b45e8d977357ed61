package local

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/diskspace"
	"github.com/nextid-project/nextid/internal/engine"
)

// In Pebble, a key is dataPrefix and the key, and a value is its revision and the value.
const (
	dataPrefix   = "d"
	revisionKey  = "r"
	revisionSize = 8
)

// A store is the engine's files.
type store struct {
	db            *pebble.DB
	disk          *retryingFS
	checkpoint    checkpoint
	background    *background
	dir           string
	readerOptions sstable.ReaderOptions
}

func openStore(options Options) (s *store, revision int64, err error) {
	s = &store{
		disk: &retryingFS{FS: options.FS, log: options.Logger, space: diskspace.NewGauge(options.FS, options.Dir)},
		dir:  options.Dir, background: newBackground(options.Logger),
	}
	o := pebbleOptions(options, s.disk, s.background)
	if s.db, err = s.background.open(options.Dir, o); err != nil {
		return nil, 0, explained(err)
	}
	o.EnsureDefaults()
	s.readerOptions = o.MakeReaderOptions()
	s.disk.space.Measure() // A new folder exists only now.
	revision, err = s.revision()
	if err == nil {
		s.checkpoint, err = openCheckpoint(options, revision)
	}
	if err != nil {
		return nil, 0, errors.Join(explained(err), s.db.Close())
	}
	s.disk.retries.Store(true)
	return s, revision, nil
}

func pebbleOptions(options Options, disk vfs.FS, b *background) *pebble.Options {
	memTable := min(max(options.Memory/16, 4<<20), 8<<20)
	o := &pebble.Options{
		FS:               disk,
		ErrorIfNotExists: !options.Create,
		// Pinned, because a newer Pebble would otherwise upgrade the folder unasked.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize:          options.BlockCache + 2*memTable, // Memtables count against it.
		MemTableSize:       uint64(memTable),
		// Reads seldom reach Pebble, and keys are hashed, so each compaction rewrites a whole level.
		// Compactions are therefore made few and large.
		L0CompactionThreshold: 24,
		L0StopWritesThreshold: mostUncompacted,
		LBaseMaxBytes:         256 << 20,
		Logger:                pebbleLogger{b},
		EventListener:         b.listener(),
	}
	o.Experimental.CompactionScheduler = b
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // Later levels inherit it.
	return o
}

func (s *store) revision() (int64, error) {
	stored, closer, err := s.db.Get([]byte(revisionKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer closer.Close()
	return revisionIn(stored), nil
}

func (s *store) uncompacted() int { return int(s.db.Metrics().Levels[0].Sublevels) }

// write returns once the entries are durable, since retryingFS turns a failing disk into a slow one.
func (s *store) write(entries []engine.Entry, revision int64) {
	batch := s.db.NewBatch()
	defer batch.Close()
	for i := range entries {
		entry := &entries[i]
		var op *pebble.DeferredBatchOp
		keySize := len(dataPrefix) + len(entry.Key)
		if entry.Deleted {
			op = batch.DeleteDeferred(keySize)
		} else {
			op = batch.SetDeferred(keySize, revisionSize+len(entry.Value))
			binary.BigEndian.PutUint64(op.Value, uint64(entry.Revision))
			copy(op.Value[revisionSize:], entry.Value)
		}
		copy(op.Key[copy(op.Key, dataPrefix):], entry.Key)
		must(op.Finish())
	}
	must(batch.Set([]byte(revisionKey), binary.BigEndian.AppendUint64(nil, uint64(revision)), nil))
	must(batch.Commit(pebble.Sync))
	s.checkpoint.record(revision)
}

// must is for errors that Pebble returns only when it is misused. Going on could apply half a transaction.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func (s *store) close() error { return errors.Join(s.checkpoint.close(), s.db.Close()) }

// A snapshot is the store as of one sync. Pebble itself shows a write before it is synced.
type snapshot struct {
	*pebble.Snapshot
	revision int64
	users    atomic.Int32
}

func (s *store) snapshot(revision int64) *snapshot {
	return (&snapshot{Snapshot: s.db.NewSnapshot(), revision: revision}).retain()
}

func (s *snapshot) retain() *snapshot {
	s.users.Add(1)
	return s
}

func (s *snapshot) release() error {
	if s.users.Add(-1) > 0 {
		return nil
	}
	return s.Close()
}

// get reads keys through one iterator. Pebble's own Get opens each level afresh,
// and passes over the last one's Bloom filter, which makes an absent key dear.
func (s *snapshot) get(keys ...string) ([]engine.Entry, error) {
	iter, err := s.NewIter(&pebble.IterOptions{UseL6Filters: true})
	if err != nil {
		return nil, unavailable(err)
	}
	entries, size := make([]engine.Entry, len(keys)), 0
	for i, key := range keys {
		entries[i].Key = key
		if wanted := dataKey(key); iter.SeekPrefixGE(wanted) && bytes.Equal(iter.Key(), wanted) {
			entries[i], err = entryAt(iter)
		}
		if err = errors.Join(err, iter.Error()); err != nil {
			return nil, unavailable(errors.Join(err, iter.Close()))
		}
		size += len(entries[i].Value)
		if size > engine.MaxReadBytes {
			return nil, errors.Join(engine.ErrReadTooLarge, iter.Close())
		}
	}
	return entries, unavailable(iter.Close())
}

// iterator opens a range. The result stays valid after the snapshot is released.
func (s *snapshot) iterator(span engine.Range) (iterator, error) {
	iter, err := s.NewIter(&pebble.IterOptions{LowerBound: dataKey(span.From), UpperBound: dataKey(span.To)})
	return iterator{iter}, unavailable(err)
}

// scan visits the entries of a range until visit returns false.
func (s *snapshot) scan(span engine.Range, visit func(engine.Entry) bool) error {
	iter, err := s.iterator(span)
	if err != nil {
		return err
	}
	defer iter.Close()
	for entry, err := range iter.All {
		if err != nil || !visit(entry) {
			return err
		}
	}
	return nil
}

// An iterator implements [engine.Snapshot].
type iterator struct{ *pebble.Iterator }

func (iter iterator) All(visit func(engine.Entry, error) bool) {
	for ok := iter.First(); ok; ok = iter.Next() {
		entry, err := entryAt(iter.Iterator)
		if !visit(entry, unavailable(err)) || err != nil {
			return
		}
	}
	if err := iter.Error(); err != nil {
		visit(engine.Entry{}, unavailable(err))
	}
}

func entryAt(iter *pebble.Iterator) (engine.Entry, error) {
	stored, err := iter.ValueAndErr()
	if err != nil {
		return engine.Entry{}, err
	}
	key, value := string(iter.Key()[len(dataPrefix):]), bytes.Clone(stored[revisionSize:])
	return engine.Entry{Key: key, Value: value, Revision: revisionIn(stored)}, nil
}

func dataKey(key string) []byte { return []byte(dataPrefix + key) }

func revisionIn(stored []byte) int64 { return int64(binary.BigEndian.Uint64(stored)) }

type pebbleLogger struct{ *background }

func (l pebbleLogger) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }

func (l pebbleLogger) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	for _, arg := range args {
		if cause, isError := arg.(error); isError {
			err = cause
		}
	}
	l.failOpen(err)
	panic(fmt.Sprintf(format, args...))
}
