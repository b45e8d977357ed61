package bloom

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Guava's writeTo form is a strategy byte, k, a big-endian count of words, and the words, big-endian.
const (
	GuavaHeaderSize = 6
	guavaStrategy   = 1 // MURMUR128_MITZ_64
)

// NewGuavaDesign sizes a filter exactly as Guava's BloomFilter.create does.
func NewGuavaDesign(capacity uint64, rate float64) (Design, error) {
	size := uint64(-float64(capacity) * math.Log(rate) / (math.Log(2) * math.Log(2)))
	probes := uint32(max(1, math.Round(-math.Log(rate)/math.Log(2))))
	shape := Shape{Bits: wholeWords(size), Probes: probes, Scheme: Guava, Capacity: capacity, Rate: rate}
	if size == 0 || !shape.fitsGuava() {
		return Design{}, fmt.Errorf("a filter of %d bits with k %d is one that Guava cannot make", size, probes)
	}
	return Design{Layers: []Shape{shape}}, nil
}

func (s Shape) fitsGuava() bool { return s.Probes <= math.MaxUint8 && s.Bits/64 <= math.MaxInt32 }

// ParseGuavaHeader reads the start of a filter in Guava's form, whose whole size is given.
// That form has no capacity, so the design has the one at which its k is best, and is Unbounded.
func ParseGuavaHeader(header []byte, size int64) (Design, error) {
	if len(header) < GuavaHeaderSize {
		return Design{}, errors.New("it is too short to be a Guava filter")
	}
	strategy, probes, words := header[0], uint32(header[1]), int64(int32(binary.BigEndian.Uint32(header[2:])))
	switch {
	case strategy != guavaStrategy:
		return Design{}, fmt.Errorf("it has Guava strategy %d, and only 1 (MURMUR128_MITZ_64) is supported", strategy)
	case probes == 0 || words <= 0:
		return Design{}, fmt.Errorf("its header gives k %d and %d words", probes, words)
	case size != GuavaHeaderSize+8*words:
		return Design{}, fmt.Errorf("its header calls for %d bytes, and it has %d", GuavaHeaderSize+8*words, size)
	}
	shape := Shape{Bits: uint64(words) * 64, Probes: probes, Scheme: Guava, Rate: math.Exp2(-float64(probes))}
	shape.Capacity = uint64(max(1, float64(shape.Bits)*ln2/float64(probes)))
	return Design{Unbounded: true, Layers: []Shape{shape}}, nil
}

// GuavaHeader refuses a filter that Guava would misread.
func (d Design) GuavaHeader() ([]byte, error) {
	const advice = "; reserve a filter for export with HASH GUAVA"
	switch shape := d.Layers[0]; {
	case len(d.Layers) > 1:
		return nil, fmt.Errorf("the filter has %d layers, and Guava reads one"+advice, len(d.Layers))
	case d.RedisHash || shape.Scheme != Guava || shape.Bits%64 != 0:
		return nil, errors.New("the filter does not hash as Guava does" + advice)
	case !shape.fitsGuava():
		return nil, errors.New("the filter has more bits or a larger k than Guava allows")
	default:
		return binary.BigEndian.AppendUint32([]byte{guavaStrategy, byte(shape.Probes)}, uint32(shape.Bits/64)), nil
	}
}

// SwapWords turns whole words from Guava's byte order to the dump's, or back, in place.
func SwapWords(data []byte) {
	for word := range slices.Chunk(data, 8) {
		binary.LittleEndian.PutUint64(word, binary.BigEndian.Uint64(word))
	}
}

// WithOnes returns a one-layer design with the item count that so many set bits suggest.
func (d Design) WithOnes(ones uint64) Design {
	shape := d.Layers[0]
	shape.Items = shape.itemsWith(ones)
	d.Layers = []Shape{shape}
	return d
}
