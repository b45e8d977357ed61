// Package keyspace knows which key has which type, and when it expires.
//
// Each key is one record in the store. One goroutine makes all of a server's
// changes, in batches that share a commit, so a change is plain serial code. In
// a cluster the commit holds only if what the batch read is unchanged, and
// otherwise the batch runs again. A key whose value is too hot for the store
// also has an Object in memory.
package keyspace

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/sequence"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/workqueue"
)

// Options set up a Keyspace.
type Options struct {
	Store store.Store
	// Clock is set already. Outside a cluster, the Keyspace keeps it stored.
	Clock *clock.Clock
	// Cluster is nil if no other server uses the Store.
	Cluster Cluster
	// Timeout bounds a change's wait for its turn.
	Timeout time.Duration
}

// A Keyspace is the set of keys.
type Keyspace struct {
	store  store.Store
	clock  *clock.Clock
	shared *shared // nil outside a cluster
	home   Home    // zero outside a cluster

	queue     *workqueue.Queue[*change]
	trouble   atomic.Pointer[error] // why the writer is stuck
	residents sync.Map              // name to *Record, for each key that has an Object
	ticketsMu sync.Mutex            // gives all gates one order of tickets, so holders cannot deadlock

	keys, expiring atomic.Int64
	hadFilters     atomic.Bool
	sweeper        sweeper
	fullest        fullest
	samples        samples
	frozen         []*sequence.Counter // the writer's
	unadopted      map[string]*Record

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open reads the keys. Call Adopt for each kind that has Objects, and then Start.
func Open(ctx context.Context, options Options) (*Keyspace, error) {
	k := &Keyspace{
		store: options.Store, clock: options.Clock,
		queue: workqueue.New[*change](options.Timeout), unadopted: map[string]*Record{},
	}
	k.sweeper.init()
	if options.Cluster != nil {
		k.shared, k.home = newShared(options.Cluster), options.Cluster.Home()
		k.sweeper.expect(k.clock.Now() + sharedPassPeriod)
	} else if err := k.clock.Save(ctx, k.store); err != nil {
		return nil, err
	}
	err := walk(ctx, k.store, 0, store.MaxScan, func(name string, record Record) bool {
		k.count(name, Record{}, record)
		if k.isHomeOf(record) {
			k.unadopted[name] = &record
		}
		return true
	})
	k.ctx, k.stop = context.WithCancel(context.WithoutCancel(ctx))
	return k, err
}

// Adopt gives the stored keys of a kind their Objects. load gets each key's Value, by name.
func (k *Keyspace) Adopt(kind Kind, load func(values map[string][]byte) (map[string]Object, error)) error {
	values := map[string][]byte{}
	for name, record := range k.unadopted {
		if record.Kind == kind {
			values[name] = record.Value
		}
	}
	objects, err := load(values)
	for name, object := range objects {
		k.unadopted[name].Object = object
		k.residents.Store(name, k.unadopted[name])
	}
	return err
}

// Start begins to make changes and to remove expired keys.
func (k *Keyspace) Start() {
	k.unadopted = nil
	k.workers.Go(func() { k.queue.Serve(k.commitBatch) })
	k.workers.Go(k.sweep)
	if k.shared != nil {
		k.workers.Go(k.keepHome)
		k.workers.Go(k.renewLeases)
	}
}

// Close waits for the batch in progress, and stores the time.
func (k *Keyspace) Close() error {
	k.queue.Close()
	k.stop()
	k.workers.Wait()
	if k.shared != nil {
		return nil
	}
	if err := k.clock.Save(context.Background(), k.store); err != nil && !errors.Is(err, store.ErrUnavailable) {
		return err
	}
	return nil
}

// Resident returns a key's Object, or nil if it has none. It takes no lock and
// allocates nothing. It fails where only a Tx can tell: in a transaction, once
// the key seems expired, and wherever another server may have changed it.
func (k *Keyspace) Resident(call *command.Call, name []byte) (object Object, ok bool) {
	if _, inTransaction := call.Client.(*transactionClient); inTransaction {
		return nil, false
	}
	record := k.resident(unsafe.String(unsafe.SliceData(name), len(name)))
	switch {
	case record == nil:
		return nil, k.shared == nil
	case k.shared != nil && !k.shared.trusts(record, k.clock.At(call.Now)),
		record.Deadline != Never && record.Deadline < k.clock.At(call.Now):
		return nil, false
	}
	return record.Object, true
}

func (k *Keyspace) resident(name string) *Record {
	if found, ok := k.residents.Load(name); ok {
		return found.(*Record)
	}
	return nil
}

// eachResident may miss one that is added meanwhile.
func (k *Keyspace) eachResident(visit func(name string, record *Record) bool) {
	k.residents.Range(func(name, record any) bool { return visit(name.(string), record.(*Record)) })
}

// Size counts the keys, and those with a deadline. As in Redis, an expired key
// counts until it is removed. Other servers' changes count from the sweeper's next pass.
func (k *Keyspace) Size() (keys, expiring int64) {
	return max(0, k.keys.Load()), max(0, k.expiring.Load())
}

// HasHadFilters reports whether any filter has lived on this server since its start.
func (k *Keyspace) HasHadFilters() bool { return k.hadFilters.Load() }

// Expired counts the keys removed in the background since the start.
func (k *Keyspace) Expired() uint64 { return k.sweeper.removed.Load() }

// count notes that a stored record has been replaced.
func (k *Keyspace) count(name string, old, current Record) {
	k.keys.Add(oneIf(current.Exists()) - oneIf(old.Exists()))
	k.expiring.Add(oneIf(current.Deadline != Never) - oneIf(old.Deadline != Never))
	k.hadFilters.CompareAndSwap(false, k.isHomeOf(current))
	k.sweeper.expect(current.End())
	k.samples.note(name, old, current)
	if k.fullest.note(name, current); mayHaveBeenFullest(old, current) {
		k.sweeper.expect(k.clock.Now())
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
