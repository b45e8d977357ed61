package bloom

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
	last.prefetch(h, last.shape.Probes)
	if f.IsWindow() { // The earlier generations are searched too.
		for _, l := range layers[:len(layers)-1] {
			l.prefetch(h, min(usualProbes, l.shape.Probes))
		}
	}
}

// usualProbes is enough to turn away seven of eight absent items.
const usualProbes = 3

func (l *layer) prefetch(h Hash, probes uint32) {
	scheme, size := l.shape.Scheme, l.size
	for i := range uint64(probes) {
		prefetch(&l.words[size.reduce(scheme.probe(h, i))/64])
	}
}

// WarmLookups fetches the words that looking up items will touch. One item at a
// time, each probe waits for memory in turn; here many wait at once.
func (f *Filter) WarmLookups(items [][]byte) {
	if len(items) < 2 || !f.OutgrowsCache() {
		return
	}
	var hashes [WarmBatch]Hash
	count := min(len(items), WarmBatch)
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
