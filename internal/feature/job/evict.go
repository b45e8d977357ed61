package job

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection"
	"github.com/nextid-project/nextid/internal/engine"
)

// Where jobs have a limit on space, the oldest done ones are evicted before a new one is refused.
// An evicted job's UNIQUE key is kept until the job would have been removed.
const (
	// A key under keptPrefix ends with a place: when the UNIQUE key is to go, and its job's ID. Its value is the
	// queue, a space and the UNIQUE key.
	keptPrefix = root + "k/"
	// keptKey holds the time at which the first kept UNIQUE key is to go.
	keptKey      = scheduledPrefix + "k/keys"
	keptOverhead = 250

	// One eviction frees up to this much more than is needed, so that the next adds need none.
	evictionSlack = 256 << 10
	// evictionPause follows an eviction that could not free enough.
	evictionPause = time.Second
)

// An evictor runs one eviction at a time.
type evictor struct {
	mu       sync.Mutex
	failedAt atomic.Int64 // by the collection's clock
	evicted  atomic.Uint64
}

// checkSpace comes after a change that has charged so many bytes. If they do not fit, it may ask for an eviction.
func (tx *jobTx) checkSpace(size int) error {
	err, js := tx.CheckSpace(), tx.jobs
	if err == nil || tx.IsPrefetch() {
		return err
	}
	hasRested := js.records.Clock.Now()-clock.Time(js.evictor.failedAt.Load()) >= clock.Of(evictionPause)
	if hasRested && int64(size) < js.records.Space {
		return needsRoom{err, js, int64(size)}
	}
	return err
}

// needsRoom is the [transact.Precondition] that done jobs are evicted.
type needsRoom struct {
	error
	jobs  *Jobs
	bytes int64
}

// Meet does not fail. If there is still no room, the command says so when it is run again.
func (n needsRoom) Meet(context.Context) error {
	js, space := n.jobs, n.jobs.records.Space
	js.evictor.mu.Lock()
	defer js.evictor.mu.Unlock()
	used, err := js.evict(space - n.bytes - min(space/100, evictionSlack))
	if err != nil || used+n.bytes > space {
		js.evictor.failedAt.Store(int64(js.records.Clock.Now()))
	}
	return nil
}

// evict goes on until no more than a goal is used, or no done job is left.
func (js *Jobs) evict(goal int64) (used int64, err error) {
	fronts := map[string]place{}
	err = js.background(func(tx *jobTx) {
		used = tx.Used()
		for name, q := range js.Index.queues(tx) {
			if q[done].Count > 0 {
				fronts[name] = q[done].Front
			}
		}
	})
	for err == nil && used > goal && len(fronts) > 0 {
		oldestFirst := func(a, b string) int { return cmp.Compare(fronts[a].At, fronts[b].At) }
		name := slices.MinFunc(slices.Collect(maps.Keys(fronts)), oldestFirst)
		var rest []place
		err = js.background(func(tx *jobTx) {
			rest = tx.evictSome(name, fronts[name], goal)
			used = tx.Used()
		})
		delete(fronts, name)
		if len(rest) > 0 {
			fronts[name] = rest[0]
		}
	}
	return used, err
}

// evictSome evicts a few of a queue's done jobs. It returns the places that it has read but not come to.
func (tx *jobTx) evictSome(name string, from place, goal int64) (rest []place) {
	const atOnce = 8
	rest = tx.jobs.Index.list(tx, name, done, from, atOnce+1)
	tx.prefetchPlaces(rest)
	for count := 0; count < atOnce && len(rest) > 0 && tx.Used() > goal && !tx.Failed() && tx.mayStep(); count++ {
		j := tx.jobAt(done, rest[0])
		rest = rest[1:]
		if _, isNeeded := tx.blockedChild(j); !isNeeded && !tx.Failed() {
			tx.evictJob(j)
		}
	}
	tx.jobs.Index.maintained(tx, name)
	return rest
}

func (tx *jobTx) evictJob(j *job) {
	tx.OnCommit(func() { tx.jobs.evictor.evicted.Add(1) })
	if j.Unique != nil && j.KeepUntil > tx.Now() {
		tx.Fail(tx.needFormat("the UNIQUE key of an evicted job"))
		name := uniqueKey(j.Queue, j.Unique)[len(uniquePrefix):]
		tx.Put(keptPrefix+hexOf(int64(j.KeepUntil))+hexOf(j.id), []byte(name))
		tx.Charge(0, keptCost(name))
		if first, has := collection.Load[clock.Time](tx.Tx, keptKey); !has || j.KeepUntil < first {
			tx.Put(keptKey, engine.Encode(j.KeepUntil))
		}
		j.Unique = nil
	}
	tx.remove(j)
}

func keptCost(name string) int { return keptOverhead + 2*len(name) }

// endKeptKeys removes the kept UNIQUE keys whose time has come, as far as there is room.
func (tx *jobTx) endKeptKeys(string) {
	first, has := collection.Load[clock.Time](tx.Tx, keptKey)
	if !has {
		return
	}
	kept := engine.Range{From: keptPrefix + hexOf(int64(first)), To: engine.Prefix(keptPrefix).To}
	entries := tx.Scan(kept, maintainedAtOnce+1)
	for i, entry := range entries {
		if end := placeIn(entry.Key).At; end > tx.Now() || i == maintainedAtOnce {
			tx.Put(keptKey, engine.Encode(end))
			return
		}
		tx.dropKeptKey(entry)
	}
	tx.Delete(keptKey)
}

func (tx *jobTx) dropKeptKey(entry engine.Entry) {
	if entry.Exists() {
		tx.Delete(entry.Key)
		tx.Delete(uniquePrefix + string(entry.Value))
		tx.Charge(0, -keptCost(string(entry.Value)))
	}
}

// jobOfKeptKey makes a done job to hold a kept UNIQUE key, since a database has such a key only in a job's row.
func jobOfKeptKey(_ *engine.Tx, entry engine.Entry) []engine.Entry {
	p := placeIn(entry.Key)
	name, unique, _ := bytes.Cut(entry.Value, []byte(" "))
	j := job{Queue: string(name), State: done, At: p.At, KeepUntil: p.At, Unique: unique}
	return []engine.Entry{
		{Key: jobKey(p.ID), Value: j.encode(), Revision: engine.Uncommitted},
		{Key: payloadPrefix + hexOf(p.ID), Revision: engine.Uncommitted},
	}
}
