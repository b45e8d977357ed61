package bloom

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"
)

// A layer is one bitmap. Bit i is bit i%64 of word i/64. Bits are only ever set.
type layer struct {
	shape              Shape // all but its counts
	number             int   // from 0, and counting the layers that a window has dropped
	size               modulus
	words              []atomic.Uint64
	items, ones, moved atomic.Uint64
}

func newLayer(shape Shape, number int) *layer {
	words := make([]atomic.Uint64, shape.Bytes()/8)
	preferHugePages(words)
	return &layer{shape: shape, number: number, size: newModulus(shape.Bits), words: words}
}

func (l *layer) has(h Hash) bool {
	for i := range uint64(l.shape.Probes) {
		at := l.size.reduce(l.shape.Scheme.probe(h, i))
		if l.words[at/64].Load()&(1<<(at%64)) == 0 {
			return false
		}
	}
	return true
}

// lastThatHas finds an item among a window's layers, or gives nil.
func lastThatHas(layers []*layer, h Hash) *layer {
	for len(layers) > 0 {
		last, first := layers[len(layers)-1], len(layers)-1
		for first > 0 && len(layers)-first < generations && layers[first-1].isLike(last) {
			first--
		}
		if having := whichHave(layers[first:], h); having != 0 {
			return layers[first+bits.Len64(having)-1]
		}
		layers = layers[:first]
	}
	return nil
}

// isLike reports whether two layers put an item at the same positions.
func (l *layer) isLike(other *layer) bool {
	return l.shape.Bits == other.shape.Bits && l.shape.Probes == other.shape.Probes &&
		l.shape.Scheme == other.shape.Scheme
}

// whichHave gives a bit for each of some layers that are alike. They share the work of placing each probe,
// and their cache misses overlap. A layer that has dropped out reads its first word, which costs less than a branch.
func whichHave(layers []*layer, h Hash) uint64 {
	first, having := layers[0], uint64(1)<<len(layers)-1
	for i := uint64(0); i < uint64(first.shape.Probes) && having != 0; i++ {
		at, found := first.size.reduce(first.shape.Scheme.probe(h, i)), uint64(0)
		for j, l := range layers {
			isIn := having >> (j % 64) & 1
			found |= (l.words[at/64*isIn].Load() >> (at % 64) & isIn) << (j % 64)
		}
		having = found
	}
	return having
}

// set reports whether any of the item's bits was new.
func (l *layer) set(h Hash) bool {
	var added uint64
	var positions [16]uint64
	scheme, size, words := l.shape.Scheme, l.size, l.words
	for first, probes := uint64(0), uint64(l.shape.Probes); first < probes; first += uint64(len(positions)) {
		// An atomic write waits for its own cache miss. Reading first lets all the misses overlap.
		missing := 0
		for i := range min(probes-first, uint64(len(positions))) {
			at := size.reduce(scheme.probe(h, first+i))
			positions[missing] = at
			missing += int(^words[at/64].Load() >> (at % 64) & 1)
		}
		for _, at := range positions[:missing] {
			word := words[at/64].Load()
			words[at/64].Store(word | 1<<(at%64))
			added += ^word >> (at % 64) & 1
		}
	}
	if added > 0 {
		l.ones.Add(added)
	}
	return added > 0
}

// or sets bits of a word, and counts those that were new. There is one writer at a time.
func (l *layer) or(index, mask uint64) uint64 {
	old := l.words[index].Load()
	if mask&^old != 0 {
		l.words[index].Store(old | mask)
	}
	return uint64(bits.OnesCount64(mask &^ old))
}

// orBytes sets bits from bytes in the dump's order, lowest bit first.
func (l *layer) orBytes(offset int64, data []byte) {
	var added uint64
	for len(data) > 0 {
		var word [8]byte
		n := copy(word[offset%8:], data)
		added += l.or(uint64(offset/8), binary.LittleEndian.Uint64(word[:]))
		offset, data = offset+int64(n), data[n:]
	}
	l.ones.Add(added)
}

func (l *layer) readBytes(offset int64, data []byte) {
	for len(data) > 0 {
		n, value := 8, l.words[offset/8].Load()
		if offset%8 == 0 && len(data) >= 8 {
			binary.LittleEndian.PutUint64(data, value)
		} else {
			n = copy(data, binary.LittleEndian.AppendUint64(make([]byte, 0, 8), value)[offset%8:])
		}
		offset, data = offset+int64(n), data[n:]
	}
}

// raise is for a count that has one writer at a time.
func raise(count *atomic.Uint64, to uint64) {
	if to > count.Load() {
		count.Store(to)
	}
}
