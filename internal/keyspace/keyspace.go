// Package keyspace knows which key has which type, and when it expires.
//
// Each key is one record in the engine. What a record's value means is the business of its Type.
package keyspace

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
)

// Options set up a Keyspace.
type Options struct {
	Engine engine.Engine
	// Clock must have been set, with Resume or CatchUp.
	Clock *clock.Clock
	// ClockSkew is how far apart the clocks that judge deadlines may be. If there
	// is any, a key is removed before anyone is told that it has expired, so that all then agree.
	ClockSkew Time
	// RecountPeriod is how often all the keys are read, to learn of changes that were made elsewhere.
	// 0 says that there are none.
	RecountPeriod time.Duration
	// Space bounds the bytes that the keys take, as far as they have been counted, unless it is 0.
	Space  int64
	Logger *slog.Logger
}

// A Type is the rules of a Kind. Any may be nil.
type Type struct {
	// Text lets the kind pass for a string.
	Text func(tx *Tx, name []byte, record Record) []byte
	// BitmapText is a part of the string that a record which IsBitmap holds.
	BitmapText func(tx *Tx, name []byte, record Record, span Span) []byte
	// Memory is the bytes that a key takes outside its record.
	Memory func(tx *Tx, name []byte, record Record) int64
	// Overwrite may take the place of a Put or a Rename onto a key of the kind.
	// from is the key that is being renamed, or nil.
	Overwrite func(tx *Tx, name []byte, with Record, from []byte) (isHandled bool, err error)
	// Changing sees each change, whatever its kinds, before it is made, and may amend the New record.
	Changing func(tx *Tx, change *Change)
	// Finish sees all the changes of a transaction that has changed a key of the kind. It may refuse them.
	Finish func(tx *Tx, changes []Change) error
}

// An Observer keeps something in memory that follows from the keys.
type Observer interface {
	// Changed is called as a change becomes durable. It must not wait.
	Changed(*Change)
	// Recount is called before a reading of all the keys. done is called if that reaches the end.
	Recount() (visit func(name string, record Record), done func())
}

// A Keyspace is the set of keys.
type Keyspace struct {
	Options
	types      [kinds]Type
	observers  []Observer
	changeLogs sync.Pool
	// readers is held by Each, so that Close can wait until no snapshot is open.
	readers sync.RWMutex

	keys, expiring atomic.Int64
	bytes          atomic.Int64
	isCounted      atomic.Bool
	deadlines      deadlines
	removed        atomic.Uint64

	ctx     context.Context
	stop    context.CancelFunc
	loaded  chan struct{}
	workers sync.WaitGroup
}

// New returns a Keyspace. Give it its Types and Observers, and then call Load and Start.
func New(options Options) *Keyspace {
	k := &Keyspace{Options: options, loaded: make(chan struct{})}
	k.deadlines.init()
	k.changeLogs.New = func() any { return k.newChangeLog() }
	k.ctx, k.stop = context.WithCancel(context.Background())
	return k
}

// Register gives a kind its rules.
func (k *Keyspace) Register(kind Kind, rules Type) { k.types[kind] = rules }

// Observe adds an Observer.
func (k *Keyspace) Observe(observer Observer) { k.observers = append(k.observers, observer) }

// Close ends the work in the background.
func (k *Keyspace) Close() error {
	k.stop()
	k.workers.Wait()
	k.readers.Lock()
	defer k.readers.Unlock()
	return nil
}

// Update runs work that no command has asked for, as [engine.Engine.Update] does.
func (k *Keyspace) Update(ctx context.Context, fn func(*Tx) error) error {
	return k.Engine.Update(ctx, func(inner *engine.Tx) error {
		var tx Tx
		tx.Begin(k, inner)
		if err := fn(&tx); err != nil {
			return err
		}
		return tx.Finish()
	})
}

// BatchSize is how many keys such work should change at a time, so that other updates do not wait long.
func (k *Keyspace) BatchSize() int { return min(512, k.Engine.Limits().Operations) }

// IsBefore reports whether nobody can yet have found a deadline passed.
func (k *Keyspace) IsBefore(deadline Time, now time.Time) bool {
	return deadline == Never || k.Clock.At(now)+k.ClockSkew < deadline
}

// Notify calls hint, which must not wait, whenever a key may have changed. It may miss a change.
func (k *Keyspace) Notify(name string, hint func(isSure bool)) (stop func()) {
	return k.Engine.Watch(engine.Only(KeyOf(name)), func(key string) { hint(key != "") })
}

// Size counts the keys, and those with a deadline, as far as they have been read.
// As in Redis, an expired key counts until it is removed.
func (k *Keyspace) Size() (keys, expiring int64) {
	return max(0, k.keys.Load()), max(0, k.expiring.Load())
}

// Expired counts the keys removed in the background since the start.
func (k *Keyspace) Expired() uint64 { return k.removed.Load() }

// A changeLog keeps a transaction's changes until it ends. It is reused, since it would be most of a write's garbage.
type changeLog struct {
	changes []Change
	end     func(engine.Outcome)
}

func (k *Keyspace) newChangeLog() *changeLog {
	const longestKept = 8
	log := new(changeLog)
	log.end = func(outcome engine.Outcome) {
		if outcome == engine.Committed {
			k.noteCommitted(log.changes)
		}
		if cap(log.changes) <= longestKept {
			clear(log.changes)
			log.changes = log.changes[:0]
			k.changeLogs.Put(log)
		}
	}
	return log
}

func (k *Keyspace) noteCommitted(changes []Change) {
	for i := range changes {
		c := &changes[i]
		k.count(c.Name, &c.Old, &c.New)
		k.deadlines.replace(c.Name, c.Old.End(), c.New.End())
		for _, observer := range k.observers {
			observer.Changed(c)
		}
	}
}

func (k *Keyspace) count(name string, old, current *Record) {
	if k.Space > 0 {
		k.bytes.Add(sizeOf(name, current) - sizeOf(name, old))
	}
	k.keys.Add(oneIf(current.Exists()) - oneIf(old.Exists()))
	k.expiring.Add(oneIf(current.Deadline != Never) - oneIf(old.Deadline != Never))
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
