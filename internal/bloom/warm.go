package bloom

// WarmBatch is the most items that one call of Warm looks at.
const WarmBatch = 128

// A bitmap with fewer words than this stays in the processor's cache anyway.
const cachedWords = 64 << 10

// Warm fetches the words that looking up or adding items will touch. One item
// at a time, each probe waits for memory in turn; here many wait at once.
func (f *Filter) Warm(items [][]byte, adding bool) {
	layers := *f.layers.Load()
	if len(items) < 2 || len(layers[len(layers)-1].words) < cachedWords {
		return
	}
	var hashes [WarmBatch]Hash
	count := min(len(items), WarmBatch)
	for i, item := range items[:count] {
		hashes[i] = f.Hash(item)
	}
	for i, l := range layers {
		if len(l.words) >= cachedWords {
			l.warm(hashes, count, adding && i == len(layers)-1)
		}
	}
}

// warm takes the items through their probes side by side. Unless every probe is wanted, an item drops out at a clear bit.
func (l *layer) warm(hashes [WarmBatch]Hash, count int, everyProbe bool) {
	var positions [WarmBatch]uint64
	for probe := uint64(0); probe < uint64(l.shape.Probes) && count > 0; probe++ {
		for i, h := range hashes[:count] {
			positions[i] = l.shape.Scheme.position(h, probe, l.shape.Bits)
		}
		// Nothing in this loop depends on a load, so none waits for another.
		for i, at := range positions[:count] {
			positions[i] = l.words[at/64].Load() >> (at % 64) & 1
		}
		if everyProbe {
			continue
		}
		kept := 0
		for i, isSet := range positions[:count] {
			hashes[kept] = hashes[i]
			kept += int(isSet)
		}
		count = kept
	}
}
