// Package bloom is Bloom filters: their sizes, bits, growth and file formats. It also has plain bitmaps.
package bloom

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// The limits of a filter.
const (
	maxLayers    = 128
	MaxExpansion = 32768
	maxProbes    = 2048
	maxBits      = 1 << 43
	maxItems     = 1 << 55
)

const (
	// highestRate is RedisBloom's cap. Above it the usual sizing would miss the rate.
	highestRate = 0.25
	// Where bits × rate is below this, plain double hashing would add over 3% to the rate.
	mixBelow = 8
	ln2      = math.Ln2
)

// errTooLarge is for a layer that no machine could hold.
var errTooLarge = errors.New("the filter would be too large")

var errMostLayers = fmt.Errorf("the filter is full: it has the most layers, %d; reserve a larger capacity or expansion",
	maxLayers)

// A Design is all of a filter but its bits.
type Design struct {
	// Expansion is how many times larger each layer's capacity is than the last's. With 0 the filter never grows.
	Expansion uint32
	// Unbounded lets a filter that never grows take items past its capacity, as Guava's do.
	Unbounded bool
	// RedisHash hashes items as RedisBloom does, for a filter that came from there.
	RedisHash bool
	Layers    []Shape
	Window    Window
	// IsBitmap is for a [Bitmap] of Length bytes. It has no layers, and none of the settings above.
	IsBitmap bool
	Length   int64
}

// A Shape describes a layer.
type Shape struct {
	Bits     uint64
	Probes   uint32
	Scheme   Scheme
	Capacity uint64
	Rate     float64
	Items    uint64
	// In a window, Opened is the age at which the layer's generation began, and Moved
	// counts the items that have been added again to a later one.
	Opened time.Duration
	Moved  uint64
}

// NewDesign sizes a filter that keeps within its rate, however far it grows.
func NewDesign(capacity uint64, rate float64, expansion uint32) (Design, error) {
	rate = min(rate, highestRate)
	if expansion > 0 {
		rate /= 2 // Each later layer has half the rate again, so they sum to less than the whole.
	}
	shape, err := newShape(float64(capacity), rate)
	return Design{Expansion: expansion, Layers: []Shape{shape}}, err
}

func newShape(capacity, rate float64) (Shape, error) {
	rate = max(rate, math.SmallestNonzeroFloat64)
	probes := probesFor(rate)
	// How full a small bitmap gets varies, which raises its mean rate.
	// A spare bit for each probe more than makes up for that.
	bits := math.Ceil(capacity*bitsPerItem(rate)) + float64(probes)
	if bits > maxBits {
		return Shape{}, errTooLarge
	}
	shape := Shape{
		Bits: wholeWords(uint64(bits)), Probes: probes, Scheme: Guava,
		Capacity: uint64(capacity), Rate: rate,
	}
	if float64(shape.Bits)*rate < mixBelow {
		shape.Scheme = Mixed
	}
	return shape, nil
}

func bitsPerItem(rate float64) float64 { return -math.Log2(rate) / ln2 }
func probesFor(rate float64) uint32    { return uint32(max(1, math.Round(-math.Log2(rate)))) }
func wholeWords(bits uint64) uint64    { return (bits + 63) / 64 * 64 }

// Bytes is the size of the layer's bitmap.
func (s Shape) Bytes() int64 { return int64(wholeWords(s.Bits) / 8) }

// Bytes is the size of all the bitmaps.
func (d Design) Bytes() (total int64) {
	for _, shape := range d.Layers {
		total += shape.Bytes()
	}
	return total
}

// Counts returns the capacity of all the layers, and the items in them.
func (d Design) Counts() (capacity, items uint64) {
	for _, shape := range d.Layers {
		capacity, items = capacity+shape.Capacity, items+shape.Items
	}
	return capacity, items
}

// Totals is Counts as clients are told it. A window has the capacity that it was given, and counts each item once.
func (d Design) Totals() (capacity, items uint64) {
	if !d.IsWindow() {
		return d.Counts()
	}
	for _, shape := range d.Layers {
		items += shape.Items - min(shape.Items, shape.Moved)
	}
	return d.Window.Capacity, items
}

// Grown returns the design with one more layer.
func (d Design) Grown() (Design, error) {
	if len(d.Layers) >= maxLayers {
		return d, errMostLayers
	}
	last := d.Layers[len(d.Layers)-1]
	shape, err := newShape(float64(last.Capacity)*float64(d.Expansion), last.Rate/2)
	d.Layers = append(slices.Clip(d.Layers), shape)
	return d, err
}

// Emptied returns the design with no items.
func (d Design) Emptied() Design {
	d.Layers = slices.Clone(d.Layers)
	for i := range d.Layers {
		d.Layers[i].Items = 0
	}
	return d
}

// Mismatch says why two filters' bits do not mean the same, or returns nil.
func (d Design) Mismatch(other Design) error {
	if d.RedisHash != other.RedisHash {
		return errors.New("one hashes items as RedisBloom does, and the other does not")
	}
	if len(d.Layers) != len(other.Layers) {
		return fmt.Errorf("they have %d and %d layers", len(d.Layers), len(other.Layers))
	}
	for i, a := range d.Layers {
		if b := other.Layers[i]; a.Bits != b.Bits || a.Probes != b.Probes || a.Scheme != b.Scheme {
			return fmt.Errorf("layer %d has %d bits, k %d and %v hashing in one, and %d, %d and %v in the other",
				i, a.Bits, a.Probes, a.Scheme, b.Bits, b.Probes, b.Scheme)
		}
	}
	return nil
}

// Locate finds the layer that holds a byte of the bitmaps laid end to end, and
// the byte's place in it. Past the end it returns a layer of -1.
func (d Design) Locate(offset int64) (layer int, within int64) {
	for i, shape := range d.Layers {
		if 0 <= offset && offset < shape.Bytes() {
			return i, offset
		}
		offset -= shape.Bytes()
	}
	return -1, 0
}
