// Package ff1 is the FF1 cipher of NIST SP 800-38G, a keyed permutation of the strings of so many digits.
//
// It takes a string as the number that it spells, and so only those whose halves fit in 32 bits.
package ff1

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"fmt"
	"math/bits"
	"sync"
)

const (
	rounds = 10
	// smallestDomain is the standard's. Its draft revision asks for a million.
	smallestDomain = 100
)

// A Cipher permutes the numbers below radix^length. It is safe for concurrent use.
type Cipher struct {
	block         cipher.Block
	radix, length int
	// moduli are those of the left half and the right, which may have a digit more.
	moduli    [2]uint64
	halfBytes int
}

// New takes an AES key.
func New(key []byte, radix, length int) (*Cipher, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	c := &Cipher{block: block, radix: radix, length: length, moduli: [2]uint64{1, 1}}
	for digit := range length {
		half := &c.moduli[1-digit%2]
		*half *= uint64(radix)
		if *half > 1<<32-1 {
			return nil, fmt.Errorf("%d digits of radix %d are too many", length, radix)
		}
	}
	if length < 2 || radix >= 1<<16 || c.moduli[0]*c.moduli[1] < smallestDomain {
		return nil, fmt.Errorf("%d digits of radix %d are out of range", length, radix)
	}
	c.halfBytes = (bits.Len64(c.moduli[1]-1) + 7) / 8
	return c, nil
}

// Encrypt takes a number in the domain. Each tweak gives another permutation.
func (c *Cipher) Encrypt(n uint64, tweak []byte) uint64 {
	f := c.newRoundFunction(tweak)
	defer roundFunctions.Put(f)
	a, b := n/c.moduli[1], n%c.moduli[1]
	for round := range rounds {
		modulus := c.moduli[round%2]
		a, b = b, reduce(a+f.apply(c, round, b)%modulus, modulus)
	}
	return a*c.moduli[1] + b
}

// Decrypt undoes Encrypt.
func (c *Cipher) Decrypt(n uint64, tweak []byte) uint64 {
	f := c.newRoundFunction(tweak)
	defer roundFunctions.Put(f)
	a, b := n/c.moduli[1], n%c.moduli[1]
	for round := rounds - 1; round >= 0; round-- {
		modulus := c.moduli[round%2]
		a, b = reduce(b+modulus-f.apply(c, round, a)%modulus, modulus), a
	}
	return a*c.moduli[1] + b
}

// reduce spares a division, for a number below twice the modulus.
func reduce(n, modulus uint64) uint64 {
	if n >= modulus {
		return n - modulus
	}
	return n
}

// A roundFunction is the CBC-MAC of the standard's P and Q. The rounds differ only in the last few bytes,
// so all before those is done once.
type roundFunction struct {
	chained [aes.BlockSize]byte // the last block, but for the round and the half
	output  [aes.BlockSize]byte
}

// roundFunctions are reused, because what is given to a cipher.Block cannot stay on the stack.
var roundFunctions = sync.Pool{New: func() any { return new(roundFunction) }}

func (c *Cipher) newRoundFunction(tweak []byte) *roundFunction {
	f := roundFunctions.Get().(*roundFunction)
	f.chained = [aes.BlockSize]byte{1, 2, 1, 0, byte(c.radix >> 8), byte(c.radix), rounds, byte(c.length / 2)}
	state := f.chained[:]
	binary.BigEndian.PutUint32(state[8:], uint32(c.length))
	binary.BigEndian.PutUint32(state[12:], uint32(len(tweak)))
	// Q is the tweak, zeros, the round and the half, in whole blocks.
	for at := 0; at < len(tweak)+1+c.halfBytes; at += aes.BlockSize {
		c.block.Encrypt(state, state)
		for i, b := range tweak[min(at, len(tweak)):min(at+aes.BlockSize, len(tweak))] {
			state[i] ^= b
		}
	}
	return f
}

// apply gives the standard's y, which for such halves is the first 8 bytes of the MAC.
func (f *roundFunction) apply(c *Cipher, round int, half uint64) uint64 {
	f.output = f.chained
	end := binary.BigEndian.Uint64(f.chained[8:]) ^ (uint64(round)<<(8*c.halfBytes) | half)
	binary.BigEndian.PutUint64(f.output[8:], end)
	c.block.Encrypt(f.output[:], f.output[:])
	return binary.BigEndian.Uint64(f.output[:])
}
