package bloom

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/twmb/murmur3"
)

// A Hash is an item as a filter sees it: the two numbers that its probes come from.
type Hash struct{ A, B uint64 }

// A Scheme is how a layer turns a Hash into bit positions. The numbers are stored.
type Scheme uint8

const (
	// Redis is RedisBloom's double hashing.
	Redis Scheme = 0
	// Guava is the double hashing of Guava's MURMUR128_MITZ_64.
	Guava Scheme = 1
	// Mixed scrambles each probe. Under plain double hashing about one item in
	// 4×bits has probes that coincide, which ruins a small rate on a small filter.
	Mixed Scheme = 2
)

func (s Scheme) String() string {
	return [...]string{Redis: "redisbloom", Guava: "guava", Mixed: "mixed"}[s]
}

// probe is the number, before it is reduced to a bit's position, of an item's probe i.
func (s Scheme) probe(h Hash, i uint64) uint64 {
	switch s {
	case Guava:
		return (h.A + i*h.B) & math.MaxInt64
	case Mixed:
		return finalize(h.A + i*(h.B|1))
	case Redis:
	}
	return h.A + i*h.B
}

// A modulus takes remainders by multiplying, which is several times faster than dividing.
type modulus struct{ n, reciprocal uint64 }

func newModulus(n uint64) modulus { return modulus{n, math.MaxUint64 / n} }

func (m modulus) reduce(x uint64) uint64 {
	quotient, _ := bits.Mul64(x, m.reciprocal) // It is right, or one too few.
	x -= quotient * m.n
	return min(x, x-m.n) // The difference wraps around if x is already the remainder.
}

// finalize is murmur3's last step, after which each bit depends on all the others.
func finalize(x uint64) uint64 {
	x = (x ^ x>>33) * 0xff51afd7ed558ccd
	x = (x ^ x>>33) * 0xc4ceb9fe1a85ec53
	return x ^ x>>33
}

func murmur3Hash(item []byte) Hash {
	a, b := murmur3.Sum128(item)
	return Hash{a, b}
}

const murmur2Multiplier = 0xc6a4a7935bd1e995

func redisBloomHash(item []byte) Hash {
	a := murmur64A(item, murmur2Multiplier)
	return Hash{a, murmur64A(item, a)}
}

func murmur64A(data []byte, seed uint64) uint64 {
	const shift = 47
	h := seed ^ uint64(len(data))*murmur2Multiplier
	for ; len(data) >= 8; data = data[8:] {
		word := binary.LittleEndian.Uint64(data) * murmur2Multiplier
		h = (h ^ (word^word>>shift)*murmur2Multiplier) * murmur2Multiplier
	}
	if len(data) > 0 {
		var tail [8]byte
		copy(tail[:], data)
		h = (h ^ binary.LittleEndian.Uint64(tail[:])) * murmur2Multiplier
	}
	h = (h ^ h>>shift) * murmur2Multiplier
	return h ^ h>>shift
}
