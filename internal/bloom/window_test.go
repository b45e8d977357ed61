package bloom

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/testkit"
)

const hour = time.Hour

// A numberWindow is a window of an hour, whose items are numbers.
type numberWindow struct {
	*Filter
	t     *testing.T
	clock *clock.Clock
}

func newNumberWindow(t *testing.T, capacity uint64, rate float64) numberWindow {
	c := clock.New(clock.Machine{})
	design, err := NewWindowDesign(capacity, rate, hour, c)
	testkit.Must(t, err)
	return numberWindow{New(design), t, c}
}

func (w numberWindow) now() View { return w.At(time.Now(), w.clock) }

func (w numberWindow) hash(n int) Hash {
	var item [8]byte
	binary.LittleEndian.PutUint64(item[:], uint64(n))
	return w.Hash(item[:])
}

func (w numberWindow) add(from, to int) {
	for view := w.now(); from < to; {
		if _, _, err := view.Add(w.hash(from)); !errors.Is(err, ErrMustGrow) {
			from++
			continue
		}
		design, err := w.Grown(w.clock)
		testkit.Must(w.t, err)
		w.Extend(design)()
		view = w.now()
	}
}

func TestWindowRemembersForOneWindowAndForgetsByAQuarterMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, random := newNumberWindow(t, 20, 1e-12), rand.New(rand.NewPCG(1, 2))
		var lastAdded [100]time.Time
		for range 2000 {
			time.Sleep([]time.Duration{0, 1, time.Minute, hour / 4, hour/4 - 1, hour}[random.IntN(3+random.IntN(4))])
			n := random.IntN(len(lastAdded))
			w.add(n, n+1)
			lastAdded[n] = time.Now()
			view, present := w.now(), uint64(0)
			for n, at := range lastAdded {
				has, age := view.Has(w.hash(n)), time.Since(at)
				if has && age >= hour*5/4 || !has && age <= hour {
					t.Fatalf("after %v, the filter has the item: %v", age, has)
				}
				if has {
					present++
				}
			}
			_, items := view.Design().Totals()
			testkit.Equal(t, items, present)
		}
	})
}

func TestWindowKeepsItsRateAndSize(t *testing.T) {
	const capacity, rate, steps, strangers = 40_000, 0.01, 20, 100_000
	for name, traffic := range map[string]struct {
		add      func(w numberWindow, step int)
		mostBits float64 // for each item of the capacity
	}{
		"even": {func(w numberWindow, step int) { w.add(step*capacity/steps, (step+1)*capacity/steps) }, 17},
		"a window's items at once": {func(w numberWindow, step int) {
			if step%steps == 0 {
				w.add(step*capacity, (step+1)*capacity)
			}
		}, 55},
		"the same items in each quarter": {func(w numberWindow, step int) {
			w.add(step%(steps/4)*capacity/(steps/4), (step%(steps/4)+1)*capacity/(steps/4))
		}, 85},
		"twice the capacity": {func(w numberWindow, step int) {
			w.add(2*step*capacity/steps, 2*(step+1)*capacity/steps)
		}, 42},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				w := newNumberWindow(t, capacity, rate)
				var worst View
				var mostBytes int64
				for step := range 3 * steps {
					traffic.add(w, step)
					design := w.Design()
					mostBytes = max(mostBytes, design.Bytes()+design.Reserved(0))
					if view := w.now(); worst.f == nil || view.Stats().Rate > worst.Stats().Rate {
						worst = view
					}
					time.Sleep(hour / steps)
				}
				wrong := 0
				for n := range strangers {
					if worst.Has(w.hash(-1 - n)) {
						wrong++
					}
				}
				measured, bits := float64(wrong)/strangers, float64(8*mostBytes)/capacity
				t.Logf("at worst a rate of %.4f, and %.1f bits an item", measured, bits)
				// 10% is three standard deviations.
				if measured > 1.1*rate || measured < rate/10 || bits > traffic.mostBits {
					t.Fail()
				}
			})
		})
	}
}
