package local

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"

	"github.com/nextid-project/nextid/internal/engine"
)

// A shard is a hash table with no pointers in it. In a Go map, a small entry
// would take three times the memory, and the collector would have to visit each.
//
// Records are appended to the arena. One that is replaced stays there until the arena is full and is rebuilt.
type shard struct {
	// A slot of the index is 0, or a key's hash and then one more than its record's offset. Probing is linear.
	index []uint64
	arena []byte
	count int // of slots in use
	dead  int // bytes of the arena that a rebuild would free

	isComplete bool
	hasEvicted bool
	evictedAt  int64 // the durable revision at the last eviction
}

// A record is a byte that says whether it has been used since the last eviction; the revision,
// which is 0 for an absent key; the lengths of the key and the value; and those two.
type record struct {
	key, value []byte
	revision   int64
	size       int
}

const longestRecordHeader = 1 + 3*binary.MaxVarintLen64

func (s *shard) size() int64 { return int64(8*len(s.index) + cap(s.arena)) }

func offsetIn(slot uint64) int { return int(uint32(slot)) - 1 }

func (s *shard) recordAt(offset int) record {
	data := s.arena[offset+1:]
	revision, n1 := binary.Uvarint(data)
	keySize, n2 := binary.Uvarint(data[n1:])
	valueSize, n3 := binary.Uvarint(data[n1+n2:])
	data = data[n1+n2+n3:]
	end := int(keySize + valueSize)
	return record{data[:keySize], data[keySize:end:end], int64(revision), 1 + n1 + n2 + n3 + end}
}

// find returns the place of a key's slot, or of the empty one where it would go. The index must not be empty.
func (s *shard) find(key string, hash uint32) (place int, r record) {
	mask := len(s.index) - 1
	for place = int(hash) & mask; s.index[place] != 0; place = (place + 1) & mask {
		if slot := s.index[place]; uint32(slot>>32) == hash {
			r = s.recordAt(offsetIn(slot))
			if string(r.key) == key {
				return place, r
			}
		}
	}
	return place, record{}
}

// touch loads the record that a hash most likely names, or else the place where the next will go.
func (s *shard) touch(hash uint32) byte {
	const cacheLine = 64
	if s.count == 0 {
		return 0
	}
	mask, last := len(s.index)-1, len(s.arena)-1
	for place := int(hash) & mask; s.index[place] != 0; place = (place + 1) & mask {
		if slot := s.index[place]; uint32(slot>>32) == hash {
			return s.arena[offsetIn(slot)] + s.arena[min(offsetIn(slot)+cacheLine-1, last)]
		}
	}
	return s.arena[last]
}

func (s *shard) get(key string, hash uint32) (entry engine.Entry, found bool) {
	entry.Key = key
	if s.count == 0 {
		return entry, false
	}
	place, r := s.find(key, hash)
	if r.size == 0 {
		return entry, false
	}
	s.arena[offsetIn(s.index[place])] = 1 // It has been used.
	if r.revision != 0 {
		entry.Value, entry.Revision = r.value, r.revision
	}
	return entry, true
}

func (s *shard) put(entry *engine.Entry, hash uint32) {
	room := longestRecordHeader + len(entry.Key) + len(entry.Value)
	if cap(s.arena)-len(s.arena) < room || 8*(s.count+1) > 7*len(s.index) || s.dead > len(s.arena)/2+1024 {
		s.rebuild(room, len(s.arena), false)
	}
	place, old := s.find(entry.Key, hash)
	if old.size == 0 {
		s.count++
	} else if !s.isDead(old) {
		s.dead += old.size
	}
	offset, revision := len(s.arena), entry.Revision
	if entry.Deleted {
		revision = 0
	}
	data := binary.AppendUvarint(append(s.arena, 1), uint64(revision))
	data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(len(entry.Key))), uint64(len(entry.Value)))
	s.arena = append(append(data, entry.Key...), entry.Value...)
	s.index[place] = uint64(hash)<<32 | uint64(offset+1)
	if s.isDead(record{revision: revision}) {
		s.dead += len(s.arena) - offset
	}
}

func (s *shard) isDead(r record) bool { return r.revision == 0 && s.isComplete }

// evict drops the records that have not been used since the last time, and at least a quarter of the bytes.
func (s *shard) evict(revision int64) {
	s.rebuild(0, (len(s.arena)-s.dead)*3/4, true)
	s.isComplete, s.hasEvicted, s.evictedAt = false, true, revision
}

// rebuild copies up to so many bytes of live records to a new arena, with room for more.
func (s *shard) rebuild(room, most int, onlyUsed bool) {
	kept, bytes := make([]uint64, 0, s.count), 0
	// It starts from a random slot, so that no key is always the first to go.
	for i, first := 0, rand.Int(); i < len(s.index); i++ {
		slot := s.index[(first+i)&(len(s.index)-1)]
		if slot == 0 || onlyUsed && s.arena[offsetIn(slot)] == 0 {
			continue
		}
		if r := s.recordAt(offsetIn(slot)); !s.isDead(r) && bytes+r.size <= most {
			kept, bytes = append(kept, slot), bytes+r.size
		}
	}
	old := *s
	s.index, s.arena, s.count, s.dead = nil, nil, len(kept), 0
	if bytes+room == 0 {
		return
	}
	if room > 0 { // Growing by a share keeps the cost of the copies linear.
		room += bytes/3 + 128
	}
	s.index, s.arena = make([]uint64, 1<<bits.Len(uint(len(kept)+len(kept)/3+2))), make([]byte, 0, bytes+room)
	mask := len(s.index) - 1
	for _, slot := range kept {
		place := int(slot>>32) & mask
		for s.index[place] != 0 {
			place = (place + 1) & mask
		}
		from, to := offsetIn(slot), len(s.arena)
		s.index[place] = slot>>32<<32 | uint64(to+1)
		s.arena = append(s.arena, old.arena[from:from+old.recordAt(from).size]...)
		if onlyUsed {
			s.arena[to] = 0
		}
	}
}
