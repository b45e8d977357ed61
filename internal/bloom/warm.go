package bloom

import (
	"sync/atomic"
	"unsafe"
)

// WarmBatch is the most items that one call of WarmLookups looks at.
const WarmBatch = 128

// A bitmap with fewer words than this stays in the processor's cache anyway.
const cachedWords = 64 << 10

// OutgrowsCache reports whether the filter is large enough to gain from warming.
func (f *Filter) OutgrowsCache() bool { return len(f.lastLayer().words) >= cachedWords }

// WarmAdd starts to fetch the words that adding an item will touch, and does not wait for them.
func (f *Filter) WarmAdd(item []byte) {
	layers := *f.layers.Load()
	last := layers[len(layers)-1]
	if len(last.words) < cachedWords {
		return
	}
	h := f.Hash(item)
	last.prefetchProbes(h)
	if f.IsWindow() { // The earlier generations are searched too.
		prefetchFirstProbes(layers[:len(layers)-1], h)
	}
}

// WarmRedo is WarmAdd for [Filter.Redo].
func (f *Filter) WarmRedo(addition Addition) {
	if l, _ := f.numbered(addition.Layer); l != nil && len(l.words) >= cachedWords {
		l.prefetchProbes(addition.Hash)
	}
}

func (l *layer) prefetchProbes(h Hash) {
	scheme, size := l.shape.Scheme, l.size
	for i := range uint64(l.shape.Probes) {
		prefetch(&l.words[size.reduce(scheme.probe(h, i))/64])
	}
}

// prefetchFirstProbes fetches enough to turn away most absent items in all of a window's layers.
func prefetchFirstProbes(layers []*layer, h Hash) {
	var words [4]uint64
	for i, l := range layers {
		if i == 0 || !l.isLike(layers[i-1]) {
			for probe := range words {
				words[probe] = l.size.reduce(l.shape.Scheme.probe(h, uint64(probe))) / 64
			}
		}
		for _, word := range words {
			prefetch(&l.words[word])
		}
	}
}

// WarmLookups fetches the words that looking up items will touch. One item at a
// time, each probe waits for memory in turn; here many wait at once.
func (f *Filter) WarmLookups(items [][]byte) {
	if len(items) < 2 || !f.OutgrowsCache() {
		return
	}
	count := min(len(items), WarmBatch)
	if f.IsWindow() {
		for _, item := range items[:count] {
			prefetchFirstProbes(*f.layers.Load(), f.Hash(item))
		}
		return
	}
	var hashes [WarmBatch]Hash
	for i, item := range items[:count] {
		hashes[i] = f.Hash(item)
	}
	for _, l := range *f.layers.Load() {
		if len(l.words) >= cachedWords {
			l.warm(hashes, count)
		}
	}
}

// warm takes the items through their probes side by side. An item drops out at a clear bit.
func (l *layer) warm(hashes [WarmBatch]Hash, count int) {
	var positions [WarmBatch]uint64
	scheme, size, words := l.shape.Scheme, l.size, l.words
	for probe := uint64(0); probe < uint64(l.shape.Probes) && count > 0; probe++ {
		for i, h := range hashes[:count] {
			positions[i] = size.reduce(scheme.probe(h, probe))
		}
		// Nothing in this loop depends on a load, so none waits for another.
		for i, at := range positions[:count] {
			positions[i] = words[at/64].Load() >> (at % 64) & 1
		}
		kept := 0
		for i, isSet := range positions[:count] {
			hashes[kept] = hashes[i]
			kept += int(isSet)
		}
		count = kept
	}
}

// Warm starts to fetch the words that hold some bits, and does not wait for them.
func (b *Bitmap) Warm(bits []uint32) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, bit := range bits {
		if p := b.pageAt(int64(bit / 8)); p != nil {
			prefetch((*atomic.Uint64)(unsafe.Pointer(&p[bit/64*8%pageSize])))
		}
	}
}

// OutgrowsCache reports whether the bitmap is large enough to gain from warming.
func (b *Bitmap) OutgrowsCache() bool { return b.Memory() >= 8*cachedWords }
