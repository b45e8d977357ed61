// Package pebblestore is the embedded store, on Pebble.
package pebblestore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/workqueue"
)

// In Pebble, a key is dataPrefix and the key, and a value is its revision and the value.
const (
	dataPrefix   = "d"
	revisionKey  = "r"
	revisionSize = 8
)

var errClosed = fmt.Errorf("%w: it is closed", store.ErrUnavailable)

// Options set up a Store.
type Options struct {
	FS  vfs.FS
	Dir string
	// Create allows a new store. Without it, a missing store is an error, never an empty one.
	Create bool
	// Timeout bounds the wait for a commit.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Store implements [store.Store].
type Store struct {
	db       *pebble.DB
	disk     *patientFS
	witness  witness
	timeout  time.Duration
	watchers watchers

	// Pebble shows a write before it is synced, so reads use a snapshot taken after the last sync.
	durableMu sync.RWMutex
	durable   *view
	recent    recent

	revision int64 // the committer's
	commits  *workqueue.Queue[*request]
	closed   chan error
	close    func() error
}

// Open refuses a store that is damaged, or that has lost commits.
func Open(options Options) (*Store, error) {
	disk := &patientFS{FS: options.FS, log: options.Logger}
	db, err := pebble.Open(options.Dir, pebbleOptions(options, disk))
	if err != nil {
		return nil, err
	}
	s := &Store{
		db: db, disk: disk, timeout: options.Timeout,
		watchers: watchers{byKey: map[string]map[*watcher]bool{}},
		commits:  workqueue.New[*request](options.Timeout), closed: make(chan error, 1),
	}
	if err = lookUp(db, []byte(revisionKey), func(stored []byte) { s.revision = revisionIn(stored) }); err == nil {
		s.witness, err = openWitness(options, s.revision)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	s.durable, s.close = &view{Snapshot: db.NewSnapshot()}, sync.OnceValue(s.stop)
	disk.patient.Store(true)
	go s.commitGroups()
	return s, nil
}

func pebbleOptions(options Options, disk vfs.FS) *pebble.Options {
	log := options.Logger
	o := &pebble.Options{
		FS:               disk,
		ErrorIfNotExists: !options.Create,
		// Pinned, because a newer Pebble would otherwise upgrade the folder unasked.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize:          64 << 20,
		Logger:             pebbleLogger{log},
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

// Get implements [store.Store].
func (s *Store) Get(_ context.Context, keys ...string) ([]store.Entry, error) {
	entries, size := make([]store.Entry, len(keys)), 0
	err := s.read(func(v *view) (err error) {
		for i, key := range keys {
			entries[i], err = s.entry(v, key)
			if size += len(key) + len(entries[i].Value); err != nil || size > store.MaxReadBytes {
				return err
			}
		}
		return nil
	})
	if size > store.MaxReadBytes {
		return nil, store.ErrReadTooLarge
	}
	return entries, err
}

// entry needs a view that will stay the durable one until it returns.
func (s *Store) entry(v *view, key string) (store.Entry, error) {
	entry, isRecent := s.recent.find(key)
	if isRecent {
		return entry, nil
	}
	entry.Key = key
	err := v.lookUp(dataKey(key), func(stored []byte) { entry = decode(key, stored) })
	if err == nil {
		s.recent.note(entry)
	}
	return entry, err
}

// Scan implements [store.Store].
func (s *Store) Scan(_ context.Context, span store.Range, limit int) (entries []store.Entry, err error) {
	limit = min(limit, store.MaxScan)
	err = s.read(func(v *view) error {
		iter, err := v.NewIter(&pebble.IterOptions{LowerBound: dataKey(span.From), UpperBound: dataKey(span.To)})
		if err != nil {
			return err
		}
		size := 0
		for ok := iter.First(); ok && len(entries) < limit && size < store.MaxBytes; ok = iter.Next() {
			entries = append(entries, decode(string(iter.Key()[len(dataPrefix):]), iter.Value()))
			size += len(iter.Key()) - len(dataPrefix) + len(iter.Value()) - revisionSize
		}
		return iter.Close()
	})
	return entries, err
}

func (s *Store) read(use func(*view) error) error {
	s.durableMu.RLock()
	defer s.durableMu.RUnlock()
	if s.durable == nil {
		return errClosed
	}
	if err := use(s.durable); err != nil {
		return fmt.Errorf("%w: %w", store.ErrUnavailable, err)
	}
	return nil
}

// show makes the view that follows a group of commits the one that reads use.
func (s *Store) show(v *view, group []*request) {
	s.durableMu.Lock()
	for _, r := range group {
		if r.err == nil {
			s.recent.noteCommit(r.txn, r.revision)
		}
	}
	old := s.durable
	s.durable = v
	s.durableMu.Unlock()
	old.close()
}

// Close implements [store.Store]. It gives up on a disk that is still failing, which loses nothing acknowledged.
func (s *Store) Close() error { return s.close() }

func (s *Store) stop() error {
	s.commits.Close()
	select {
	case err := <-s.closed:
		return err
	case <-time.After(s.timeout):
		return fmt.Errorf("closing the store: %w", s.disk.trouble())
	}
}

func dataKey(key string) []byte { return []byte(dataPrefix + key) }

func decode(key string, stored []byte) store.Entry {
	return store.Entry{Key: key, Value: bytes.Clone(stored[revisionSize:]), Revision: revisionIn(stored)}
}

// lookUp calls found with a key's stored bytes, if there are any.
func lookUp(reader pebble.Reader, key []byte, found func(stored []byte)) error {
	stored, closer, err := reader.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	found(stored)
	return closer.Close()
}

func revisionIn(stored []byte) int64 { return int64(binary.BigEndian.Uint64(stored)) }

type pebbleLogger struct{ log *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
