package bloom

import "math"

// Stats are what a filter's bits say of it, whatever it was designed for.
type Stats struct {
	// Fill is the share of all bits that are set.
	Fill float64
	// Rate is the chance that an item which was never added seems present.
	Rate float64
	// Items estimates the distinct items in each layer.
	Items []uint64
}

// Stats estimates from the bits. It is quick, since set bits are counted as they are set.
func (f *Filter) Stats() Stats { return View{f: f, layers: *f.layers.Load()}.Stats() }

// Stats are those of what is in the View.
func (v View) Stats() (stats Stats) {
	var ones, bits, logMiss float64
	for _, l := range v.layers {
		set := min(l.ones.Load(), l.shape.Bits)
		ones, bits = ones+float64(set), bits+float64(l.shape.Bits)
		logMiss += math.Log1p(-l.shape.rateWith(set))
		items := l.shape.itemsWith(set)
		stats.Items = append(stats.Items, items-min(items, l.moved.Load()))
	}
	stats.Fill, stats.Rate = ones/max(bits, 1), math.Abs(math.Expm1(logMiss))
	return stats
}

// itemsWith estimates how many items set so many bits. A full bitmap is taken to be a bit short.
func (s Shape) itemsWith(ones uint64) uint64 {
	bits := float64(s.Bits)
	return uint64(math.Round(-bits / float64(s.Probes) * math.Log1p(-min(float64(ones), bits-1)/bits)))
}

func (s Shape) rateWith(ones uint64) float64 {
	bits := float64(s.Bits)
	fill := float64(ones) / bits
	rate := math.Pow(fill, float64(s.Probes))
	if s.Scheme != Mixed && s.Probes > 1 && bits*rate < mixBelow {
		rate += fill / 2 / bits // items whose probes coincide
	}
	return min(rate, 1)
}

// Strain is the filter's false-positive rate over the one that it was made for.
func (f *Filter) Strain() float64 {
	layers, logMiss := *f.layers.Load(), 0.0
	for _, l := range layers {
		logMiss += math.Log1p(-l.shape.rateWith(min(l.ones.Load(), l.shape.Bits)))
	}
	wanted := layers[0].shape.Rate
	if f.IsWindow() {
		wanted = f.settings.Window.Rate
	} else if f.settings.Expansion > 0 {
		wanted *= 2
	}
	return -math.Expm1(logMiss) / wanted
}
