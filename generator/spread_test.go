package generator

import (
	"math"
	"testing"
	"time"
)

// expectEven applies a chi-squared test to id % shards. Chance alone fails it less than once in a billion.
func expectEven(t *testing.T, ids []int64, shards int64, burst int) {
	t.Helper()
	counts := make([]float64, shards)
	for _, id := range ids {
		counts[id%shards]++
	}
	mean, chiSquared := float64(len(ids))/float64(shards), 0.0
	for _, count := range counts {
		chiSquared += (count - mean) * (count - mean) / mean
	}
	// The IDs of a burst move together, which widens the scatter by up to its length.
	freedom := float64(shards - 1)
	if limit := freedom + float64(burst)*(10*math.Sqrt(freedom)+50); chiSquared > limit {
		t.Errorf("bursts of %d: id %% %d has a chi-squared of %.0f; want at most %.0f",
			burst, shards, chiSquared, limit)
	}
}

func lightTraffic(w *world, count, burst int) (ids []int64) {
	for len(ids) < count {
		time.Sleep(3 * w.layout.tickLength().duration())
		for range burst {
			ids = append(ids, w.next())
		}
	}
	return ids
}

func TestRemaindersAreEvenAtLightTraffic(t *testing.T) {
	for name, test := range map[string]struct {
		layout         string
		maxAhead, step time.Duration
	}{
		"default":       {layout: "default"},
		"js53":          {layout: "js53"},
		"instagram":     {layout: "instagram"},
		"long ticks":    {layout: "time:39@10ms,node:8,seq:9"},
		"no borrowing":  {layout: "default", maxAhead: -1},
		"clock is back": {layout: "js53", step: -day},
	} {
		t.Run(name, func(t *testing.T) {
			for burst := 1; burst <= 3; burst++ {
				layout := mustLayout(t, test.layout)
				scenario(t, Config{Layout: layout, MaxAhead: test.maxAhead, Lanes: 2}, func(t *testing.T, w *world) {
					w.next()
					w.step(test.step)
					ids, size := lightTraffic(w, 20_000, burst), int64(layout.seq.size())
					for _, shards := range []int64{2, 3, 7, 16, 100, 256, size - 1, size} {
						expectEven(t, ids, shards, burst)
					}
				})
			}
		})
	}
}

func TestRemaindersAreEvenAcrossQuickRestarts(t *testing.T) {
	scenario(t, Config{}, func(t *testing.T, w *world) {
		var ids []int64
		for range 2000 {
			ids = append(ids, w.next())
			w.crash()
			w.start()
		}
		expectEven(t, ids, 256, 1)
	})
}

func TestRandomStartCostsNoPeakRate(t *testing.T) {
	for _, maxAhead := range []time.Duration{-1, time.Millisecond, 20 * time.Millisecond} {
		scenario(t, Config{MaxAhead: maxAhead}, func(t *testing.T, w *world) {
			began := time.Now()
			w.batch(200 * perTick)
			within(t, "the time for 200 full ticks", time.Since(began), 0, 200*time.Millisecond)

			// Nor does a load that just fits wait, after its first tick.
			time.Sleep(time.Second)
			w.batch(perTick * 9 / 10)
			began = time.Now()
			for range 200 {
				time.Sleep(2 * time.Millisecond)
				w.batch(perTick * 9 / 10)
			}
			within(t, "the time for 200 batches", time.Since(began), 400*time.Millisecond, 401*time.Millisecond)
		})
	}
}

func TestLastTickHasRoomForABatch(t *testing.T) {
	for range 20 {
		scenario(t, Config{}, func(t *testing.T, w *world) {
			w.step(w.layout.End().Add(-time.Millisecond).Sub(w.now()))
			ids := w.batch(perTick * 9 / 10)
			within(t, "the lead", w.lead(ids[len(ids)-1]), 0, 0)
		})
	}
}
