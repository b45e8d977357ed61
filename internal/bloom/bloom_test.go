package bloom

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/testkit"
)

// numbers makes items that never repeat.
type numbers uint64

func (n *numbers) next(f *Filter) Hash {
	*n++
	return f.Hash(binary.LittleEndian.AppendUint64(make([]byte, 0, 8), uint64(*n)))
}

// filled returns a filter with so many layers, all at their capacity.
func filled(t testing.TB, n *numbers, capacity uint64, rate float64, expansion uint32, layers int) *Filter {
	design, err := NewDesign(capacity, rate, expansion)
	testkit.Must(t, err)
	for f := New(design); ; {
		_, _, err := f.Add(n.next(f))
		if errors.Is(err, errFull) || errors.Is(err, ErrMustGrow) && len(f.Design().Layers) == layers {
			return f
		}
		if err != nil {
			design, err = f.Design().Grown()
			testkit.Must(t, err)
			f.Extend(design)()
		}
	}
}

func TestMeasuredRateIsTheOneAskedFor(t *testing.T) {
	for _, test := range []struct {
		capacity  uint64
		rate      float64
		expansion uint32
		layers    int
	}{
		{1, 1e-3, 0, 1},
		{10, 1e-4, 0, 1},
		{100, 1e-4, 0, 1},
		{100, 0.01, 0, 1},
		{1000, 1e-3, 0, 1},
		{1000, 0.25, 0, 1},
		{1000, 0.9, 0, 1},
		{100_000, 0.01, 0, 1},
		{1, 0.01, 2, 10},
		{100, 0.01, 2, 6},
		{100, 0.01, 1, 40},
		{50, 0.25, 3, 5},
	} {
		var n numbers
		const filters = 50
		probes, wrong, foretold := int(400/test.rate)/filters+1000, 0, 0.0
		for range filters {
			f := filled(t, &n, test.capacity, test.rate, test.expansion, test.layers)
			for range probes {
				if f.Has(n.next(f)) {
					wrong++
				}
			}
			foretold += f.Stats().Rate * float64(probes)
		}
		if measured := float64(wrong) / float64(filters*probes); measured > 1.25*test.rate {
			t.Errorf("%+v: the rate is %g", test, measured)
		}
		if math.Abs(float64(wrong)-foretold) > 4*math.Sqrt(foretold)+0.05*foretold+1 {
			t.Errorf("%+v: %d false positives, where Stats foretold %.0f", test, wrong, foretold)
		}
	}
}

// These rates are too small to measure, but follow from the bits, as the test above shows.
func TestTinyRatesOnTinyFilters(t *testing.T) {
	var n numbers
	for _, capacity := range []uint64{1, 2, 3, 10, 31} {
		for exponent := 5.0; exponent <= 40; exponent++ {
			const filters = 300
			rate, sum := math.Pow(10, -exponent), 0.0
			for range filters {
				sum += filled(t, &n, capacity, rate, 0, 1).Stats().Rate
			}
			if mean := sum / filters; mean > 1.25*rate {
				t.Errorf("%d items at %g: the mean rate is %g", capacity, rate, mean)
			}
		}
	}
}

// BenchmarkHundredMillion reports the measured rate over the one asked for.
func BenchmarkHundredMillion(b *testing.B) {
	const rate, probes = 0.001, 10_000_000
	var n numbers
	for b.Loop() {
		f, wrong := filled(b, &n, 100_000_000, rate, 0, 1), 0.0
		for range probes {
			if f.Has(n.next(f)) {
				wrong++
			}
		}
		b.ReportMetric(wrong/probes/rate, "×rate")
	}
}

func TestGuavaVectors(t *testing.T) {
	type size struct {
		N       int64
		FPP     float64
		Bits    uint64
		Current uint32 `json:"k_current_formula"`
	}
	var vectors struct {
		Sizing, Rejected []size
		IndexFilters     []size `json:"index_filters"`
		Items            []struct {
			Hex, H1, H2 string
			SetBits     [][]uint64 `json:"set_bits"`
		}
	}
	testkit.Must(t, json.Unmarshal(testkit.SharedData(t, "guava-vectors.json"), &vectors))
	if len(vectors.Sizing) == 0 || len(vectors.Items) == 0 {
		t.Fatal("there are no vectors")
	}
	for _, want := range vectors.Sizing {
		design, err := NewGuavaDesign(uint64(max(1, want.N)), want.FPP)
		if err != nil || design.Layers[0].Bits != want.Bits || design.Layers[0].Probes != want.Current {
			t.Errorf("%+v: got %+v, %v", want, design, err)
		}
	}
	for _, bad := range vectors.Rejected {
		if bad.N > 0 && bad.FPP > 0 { // The commands' grammar refuses the others.
			if design, err := NewGuavaDesign(uint64(bad.N), bad.FPP); err == nil {
				t.Errorf("%+v: got %+v", bad, design)
			}
		}
	}
	for _, item := range vectors.Items {
		raw, _ := hex.DecodeString(item.Hex)
		for i, size := range vectors.IndexFilters {
			design, _ := NewGuavaDesign(uint64(size.N), size.FPP)
			f := New(design)
			h := f.Hash(raw)
			_, _, err := f.Add(h)
			got, hash := setBits(f), fmt.Sprintf("%016x%016x", h.A, h.B)
			if err != nil || hash != item.H1+item.H2 || !slices.Equal(got, item.SetBits[i]) {
				t.Errorf("%s: hash %x and bits %v, %v", item.Hex, h, got, err)
			}
		}
	}
}

func setBits(f *Filter) (positions []uint64) {
	words := f.lastLayer().words
	for i := range words {
		for bit, word := uint64(0), words[i].Load(); word != 0; bit, word = bit+1, word>>1 {
			if word&1 == 1 {
				positions = append(positions, uint64(i)*64+bit)
			}
		}
	}
	return positions
}

func TestModulusIsTheRemainder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, x := rapid.Uint64Range(1, maxBits).Draw(t, "n"), rapid.Uint64().Draw(t, "x")
		for _, x := range []uint64{x, ^x, x / n * n, ^x/n*n - 1} {
			if got := newModulus(n).reduce(x); got != x%n {
				t.Fatalf("%d mod %d gave %d", x, n, got)
			}
		}
	})
}

func TestBitmapsCopyInPiecesOfAnySize(t *testing.T) {
	var n numbers
	from := filled(t, &n, 20, 0.01, 2, 3)
	rapid.Check(t, func(t *rapid.T) {
		design, err := ParseHeader(from.Design().AppendHeader(nil))
		testkit.Must(t, err)
		to := New(design)
		testkit.Must(t, from.Chunks(design, make([]byte, rapid.IntRange(1, 50).Draw(t, "piece")), to.Or))
		if !reflect.DeepEqual(to.Design(), from.Design()) || !reflect.DeepEqual(to.Stats(), from.Stats()) ||
			!slices.Equal(setBits(to), setBits(from)) {
			t.Fatalf("the copy has %+v", to.Stats())
		}
	})
}

func FuzzParseHeader(f *testing.F) {
	design, _ := NewDesign(10, 0.01, 2)
	grown, _ := design.Grown()
	f.Add(design.AppendHeader(nil))
	f.Add(grown.AppendHeader(nil))
	f.Add([]byte("\x01\x07\x00\x00\x00\x01bitsbits"))
	f.Fuzz(func(t *testing.T, header []byte) {
		design, err := ParseHeader(header)
		if err != nil {
			design, err = ParseGuavaHeader(header, int64(len(header)))
		}
		if err != nil {
			return
		}
		if again, err := ParseHeader(design.AppendHeader(nil)); err != nil || !reflect.DeepEqual(again, design) {
			t.Fatalf("%+v reads back as %+v, %v", design, again, err)
		}
		if design.Bytes() < 1<<20 {
			filter := New(design)
			if _, isNew, _ := filter.Add(filter.Hash(header)); isNew != filter.Has(filter.Hash(header)) {
				t.Fatalf("%+v forgot an item", design)
			}
		}
	})
}
