package ff1

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"encoding/hex"
	"math/big"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/testkit"
)

// The keys of NIST's samples are the first 16, 24 and 32 bytes of this.
var sampleKey, _ = hex.DecodeString("2B7E151628AED2A6ABF7158809CF4F3CEF4359D8D580AA4F7F036D6F04FC6A94")

func TestNISTSamples(t *testing.T) {
	for _, sample := range []struct {
		keySize int
		tweak   string
		want    uint64
	}{
		{16, "", 2433477484},
		{16, "9876543210", 6124200773},
		{24, "", 2830668132},
		{24, "9876543210", 2496655549},
		{32, "", 6657667009},
		{32, "9876543210", 1001623463},
	} {
		c, err := New(sampleKey[:sample.keySize], 10, 10)
		testkit.Must(t, err)
		testkit.Equal(t, c.Encrypt(123456789, []byte(sample.tweak)), sample.want)
		testkit.Equal(t, c.Decrypt(sample.want, []byte(sample.tweak)), 123456789)
	}
}

// plainEncrypt follows the standard step by step, for any string whose round needs one block of output.
func plainEncrypt(radix, length int, x *big.Int, tweak []byte) *big.Int {
	block, _ := aes.NewCipher(sampleKey[:16])
	power := func(n int) *big.Int { return new(big.Int).Exp(big.NewInt(int64(radix)), big.NewInt(int64(n)), nil) }
	u, v := length/2, length-length/2
	a, b := new(big.Int).DivMod(x, power(v), new(big.Int))
	size := (new(big.Int).Sub(power(v), big.NewInt(1)).BitLen() + 7) / 8
	p := binary.BigEndian.AppendUint32([]byte{1, 2, 1, 0, 0, byte(radix), 10, byte(u)}, uint32(length))
	p = binary.BigEndian.AppendUint32(p, uint32(len(tweak)))
	for i := range 10 {
		padding := make([]byte, (-len(tweak)-size-1)&15)
		text := slices.Concat(p, tweak, padding, []byte{byte(i)}, b.FillBytes(make([]byte, size)))
		cipher.NewCBCEncrypter(block, make([]byte, 16)).CryptBlocks(text, text)
		y := new(big.Int).SetBytes(text[len(text)-16:][:4*((size+3)/4)+4])
		a, b = b, y.Mod(y.Add(y, a), power([]int{u, v}[i%2]))
	}
	return a.Add(a.Mul(a, power(v)), b)
}

// The only sample of an odd length and another radix is too long for a Cipher, so it vouches for plainEncrypt instead.
func TestEveryShapeFollowsTheStandard(t *testing.T) {
	sample, _ := new(big.Int).SetString("0123456789abcdefghi", 36)
	testkit.Equal(t, plainEncrypt(36, 19, sample, []byte("7777pqrs777")).Text(36), "a9tv40mll9kdu509eum")
	for radix, longest := range map[int]int{10: 18, 32: 12} {
		for length := 2; length <= longest; length++ {
			c, err := New(sampleKey[:16], radix, length)
			testkit.Must(t, err)
			rapid.Check(t, func(t *rapid.T) {
				n := rapid.Uint64Range(0, c.moduli[0]*c.moduli[1]-1).Draw(t, "n")
				tweak := rapid.SliceOfN(rapid.Byte(), 0, 80).Draw(t, "tweak")
				got, want := c.Encrypt(n, tweak), plainEncrypt(radix, length, new(big.Int).SetUint64(n), tweak)
				if got != want.Uint64() || c.Decrypt(got, tweak) != n {
					t.Fatalf("%d digits of radix %d: got %d, which decrypts to %d; want %v",
						length, radix, got, c.Decrypt(got, tweak), want)
				}
			})
		}
	}
}

func TestShapesOutOfRangeAreRefused(t *testing.T) {
	for _, shape := range [][2]int{{10, 1}, {128, 1}, {2, 6}, {10, 19}, {32, 13}} {
		if _, err := New(sampleKey, shape[0], shape[1]); err == nil {
			t.Errorf("the radix and length %v were taken", shape)
		}
	}
}
