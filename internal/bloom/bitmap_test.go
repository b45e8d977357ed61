package bloom

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestBitmapAgreesWithAMap(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	nearAnEdge := func() int64 {
		edge := []int64{0, pageSize, 3 * pageSize, groupSize, 2 * groupSize, 7*groupSize + pageSize}[random.IntN(6)]
		return max(0, 8*edge+random.Int64N(40)-20)
	}
	var b Bitmap
	model, length := map[int64]bool{}, int64(0)
	for range 2000 {
		bit, value := nearAnEdge(), random.IntN(3) > 0
		cost, before := b.Cost(uint32(bit)), b.Memory()
		was, _ := b.SetBit(uint32(bit), value)
		testkit.Equal(t, was, model[bit])
		model[bit], length = value, max(length, bit/8+1)
		if value {
			testkit.Equal(t, b.Memory(), before+cost)
		}
		testkit.Equal(t, b.Len(), length)

		from, to := nearAnEdge(), nearAnEdge()
		ones, want, got := int64(0), make([]byte, 9), bytes.Repeat([]byte{1}, 9)
		for at, isSet := range model {
			if isSet && from <= at && at < to {
				ones++
			}
			if i := at/8 - from/8; isSet && 0 <= i && i < int64(len(want)) {
				want[i] |= 0x80 >> (at % 8)
			}
		}
		testkit.Equal(t, b.Count(from, to), ones)
		b.Read(from/8, got)
		testkit.Equal(t, string(got), string(want))
	}
}
