package local

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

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
	db         *pebble.DB
	disk       *retryingFS
	checkpoint checkpoint
}

func openStore(options Options) (s *store, revision int64, err error) {
	s = &store{disk: &retryingFS{FS: options.FS, log: options.Logger}}
	if s.db, err = pebble.Open(options.Dir, pebbleOptions(options, s.disk)); err != nil {
		return nil, 0, err
	}
	if revision, err = s.revision(); err == nil {
		s.checkpoint, err = openCheckpoint(options, revision)
	}
	if err != nil {
		return nil, 0, errors.Join(err, s.db.Close())
	}
	s.disk.retries.Store(true)
	return s, revision, nil
}

func pebbleOptions(options Options, disk vfs.FS) *pebble.Options {
	log, memTable := options.Logger, min(max(options.Memory/16, 4<<20), 8<<20)
	o := &pebble.Options{
		FS:               disk,
		ErrorIfNotExists: !options.Create,
		// Pinned, because a newer Pebble would otherwise upgrade the folder unasked.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize:          options.BlockCache + 2*memTable, // Memtables count against it.
		MemTableSize:       uint64(memTable),
		// Reads seldom reach Pebble, and keys are hashed, so that each compaction rewrites a whole level. Hence few and large ones.
		L0CompactionThreshold: 24,
		L0StopWritesThreshold: 72,
		LBaseMaxBytes:         256 << 20,
		Logger:                pebbleLogger{log},
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { log.Error("the store's background work failed", "error", err) },
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				log.Error("a file of the store is damaged", "file", info.Path, "error", info.Details)
			},
		},
	}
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

// write returns once the entries are durable, since retryingFS turns a failing disk into a slow one.
func (s *store) write(entries []engine.Entry, revision int64) {
	batch := s.db.NewBatch()
	defer batch.Close()
	for i := range entries {
		entry := &entries[i]
		var op *pebble.DeferredBatchOp
		if keySize := len(dataPrefix) + len(entry.Key); entry.Deleted {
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
		if size += len(entries[i].Value); size > engine.MaxReadBytes {
			return nil, errors.Join(engine.ErrReadTooLarge, iter.Close())
		}
	}
	return entries, unavailable(iter.Close())
}

// iterator outlives the snapshot.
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
	return engine.Entry{Key: string(iter.Key()[len(dataPrefix):]), Value: bytes.Clone(stored[revisionSize:]), Revision: revisionIn(stored)}, nil
}

func dataKey(key string) []byte { return []byte(dataPrefix + key) }

func revisionIn(stored []byte) int64 { return int64(binary.BigEndian.Uint64(stored)) }

func unavailable(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", engine.ErrUnavailable, cause)
}

type pebbleLogger struct{ log *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
