package local

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
)

// entries is a model of a store.
type entries map[string]engine.Entry

func (m entries) apply(entry engine.Entry) {
	m[entry.Key] = entry
	if entry.Deleted {
		delete(m, entry.Key)
	}
}

func (m entries) get(key string) engine.Entry {
	entry := m[key]
	entry.Key = key
	return entry
}

func (m entries) scan(span engine.Range) (found []engine.Entry) {
	for key, entry := range m {
		if span.Has(key) {
			found = append(found, entry)
		}
	}
	slices.SortFunc(found, func(a, b engine.Entry) int { return bytes.Compare([]byte(a.Key), []byte(b.Key)) })
	return found
}

func isSame(a, b engine.Entry) bool {
	return a.Key == b.Key && a.Revision == b.Revision && bytes.Equal(a.Value, b.Value)
}

func randomWrite(random *rand.Rand, key string, revision int64, largest int) engine.Entry {
	if random.IntN(4) == 0 {
		return engine.Entry{Key: key, Revision: revision, Deleted: true}
	}
	return engine.Entry{Key: key, Revision: revision, Value: bytes.Repeat([]byte{byte(revision)}, random.IntN(largest))}
}

// crowdedKeys fall in a few shards, so that those grow, collide and evict.
func crowdedKeys(table *table) (keys []string) {
	for i := 0; len(keys) < 60; i++ {
		if p, s, _ := table.locate(strconv.Itoa(i)); s == &p.shards[1] || s == &p.shards[2] {
			keys = append(keys, strconv.Itoa(i))
		}
	}
	return keys
}

// Commits, a load and late reads interleave. The table may not know a key, but is never wrong about one.
func TestTableNeverDisagreesWithAMap(t *testing.T) {
	first := newTable(0, engine.Prefix("1"))
	keys := crowdedKeys(first)
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		table := newTable([]int64{1500, 4000, 1 << 20}[seed%3], first.favored)
		table.seed = first.seed
		model, revision := entries{}, int64(1)
		for _, key := range keys {
			model.apply(randomWrite(random, key, revision, 60))
		}
		unloaded, earlier, readAt := model.scan(engine.Everything), maps.Clone(model), revision
		for step := range 600 {
			switch key := keys[random.IntN(len(keys))]; random.IntN(4) {
			case 0:
				revision++
				entry := randomWrite(random, key, revision, 60)
				table.put(&entry, revision)
				model.apply(entry)
			case 1:
				table.offer(new(earlier.get(key)), readAt, revision)
			case 2:
				if random.IntN(10) == 0 {
					earlier, readAt = maps.Clone(model), revision
				}
			case 3:
				if len(unloaded) == 0 {
					break
				}
				table.offer(&unloaded[0], 1, revision)
				unloaded = unloaded[1:]
				if len(unloaded) == 0 {
					table.markComplete(favoredPart)
					table.markComplete(otherPart)
				}
			}
			key := keys[random.IntN(len(keys))]
			got, isKnown := table.get(key)
			mustKnow := seed%3 == 2 && len(unloaded) == 0
			if isKnown && !isSame(got, model.get(key)) || mustKnow && !isKnown {
				t.Fatalf("seed %d, step %d: got %v, %t; want %v", seed, step, got, isKnown, model.get(key))
			}
			if table.size() > table.budget {
				t.Fatalf("seed %d, step %d: the table takes %d bytes", seed, step, table.size())
			}
		}
	}
}

func TestShardTellsApartKeysWithOneHashAndFreesWhatIsDead(t *testing.T) {
	random, s, model := rand.New(rand.NewPCG(1, 0)), shard{isComplete: true}, entries{}
	var lent []engine.Entry
	for revision := range int64(5000) {
		n := random.IntN(40)
		entry := randomWrite(random, strconv.Itoa(n), revision+1, 50)
		s.put(&entry, uint32(n%3)-1)
		model.apply(entry)
		n = random.IntN(40)
		got, _ := s.get(strconv.Itoa(n), uint32(n%3)-1)
		lent = append(lent, got)
		if !isSame(got, model.get(got.Key)) || s.size() > 8<<10 {
			t.Fatalf("got %v from %d bytes; want %v", got, s.size(), model.get(got.Key))
		}
	}
	for _, entry := range lent {
		if bytes.Count(entry.Value, []byte{byte(entry.Revision)}) != len(entry.Value) {
			t.Fatalf("a value changed after it was read: %v", entry)
		}
	}
}
