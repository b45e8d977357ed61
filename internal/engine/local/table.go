package local

import (
	"hash/maphash"
	"unsafe"

	"github.com/nextid-project/nextid/internal/engine"
)

// A part has so many shards that rebuilding one is never a long pause.
const shardsInPart = 4096

// The parts of the table.
const (
	favoredPart = iota
	otherPart
)

// A table is the durable entries that are in memory.
//
// Each commit is put in it, so an entry that it has is never stale. A shard is complete once
// it has been loaded, until it first evicts; while it is, a key that it lacks is absent. An
// incomplete shard keeps absent keys as entries, so that an older read cannot bring one back.
type table struct {
	budget  int64
	favored engine.Range
	seed    maphash.Seed
	parts   [2]part
	warmed  byte // keeps the compiler from dropping warm's loads
}

type part struct {
	shards [shardsInPart]shard
	size   int64
	hand   int // the shard that evicts next
}

func newTable(budget int64, favored engine.Range) *table {
	return &table{budget: budget, favored: favored, seed: maphash.MakeSeed()}
}

func (t *table) size() int64 { return t.parts[favoredPart].size + t.parts[otherPart].size }

// hasRoom leaves some for the writes that come while the table is loaded.
func (t *table) hasRoom() bool { return t.size() < t.budget-t.budget/16 }

func (t *table) locate(key string) (*part, *shard, uint32) {
	p, hash := &t.parts[otherPart], maphash.String(t.seed, key)
	if t.favored.Has(key) {
		p = &t.parts[favoredPart]
	}
	return p, &p.shards[hash%shardsInPart], uint32(hash >> 32)
}

// get returns a Value that stays valid, since no entry is changed in place.
func (t *table) get(key string) (entry engine.Entry, isKnown bool) {
	_, s, hash := t.locate(key)
	entry, found := s.get(key, hash)
	return entry, found || s.isComplete
}

// warm takes each step of a lookup for all the keys before the next, so that their cache misses overlap.
func (t *table) warm(keys [][]byte) {
	var shards [engine.WarmBatch]*shard
	var hashes [engine.WarmBatch]uint32
	for i, key := range keys {
		_, shards[i], hashes[i] = t.locate(unsafe.String(unsafe.SliceData(key), len(key)))
	}
	for i, s := range shards[:len(keys)] {
		if len(s.index) > 0 {
			t.warmed += byte(s.index[int(hashes[i])&(len(s.index)-1)])
		}
	}
	for i, s := range shards[:len(keys)] {
		t.warmed += s.touch(hashes[i])
	}
}

// put takes an entry of the commit that has just become durable.
func (t *table) put(entry *engine.Entry, revision int64) {
	p, s, hash := t.locate(entry.Key)
	t.add(p, s, hash, entry, revision)
}

// offer takes an entry that was read at an earlier revision, unless the key may have changed since.
func (t *table) offer(entry *engine.Entry, readAt, revision int64) {
	p, s, hash := t.locate(entry.Key)
	if _, found := s.get(entry.Key, hash); !found && !s.isComplete && s.evictedAt <= readAt {
		t.add(p, s, hash, entry, revision)
	}
}

func (t *table) add(p *part, s *shard, hash uint32, entry *engine.Entry, revision int64) {
	before := s.size()
	s.put(entry, hash)
	p.size += s.size() - before
	for t.size() > t.budget {
		t.evict(revision)
	}
}

// evict shrinks one shard of the larger part.
func (t *table) evict(revision int64) {
	p := &t.parts[favoredPart]
	if other := &t.parts[otherPart]; other.size > p.size {
		p = other
	}
	p.hand = (p.hand + 1) % shardsInPart
	if s := &p.shards[p.hand]; s.size() > 0 {
		p.size -= s.size()
		s.evict(revision)
		p.size += s.size()
	}
}

// markComplete follows the offer of all that a part had at the start.
func (t *table) markComplete(part int) {
	for i := range t.parts[part].shards {
		s := &t.parts[part].shards[i]
		s.isComplete = !s.hasEvicted
	}
}
