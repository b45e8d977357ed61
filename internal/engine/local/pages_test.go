package local

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
)

// Pages are read from a store that lags, while writes go on. What they answer must have every write.
func TestPagesNeverDisagreeWithAMap(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		// Large values cut pages short, and narrow pages are so many that old ones go.
		keys, largest, width := []int{40, 3000}[seed%2], []int{pageBytes / 2, 2}[seed%2], []int{20, 2}[seed%2]
		key := func(n int) string { return fmt.Sprintf("k%04d", n) }
		var all pages
		var unsynced []engine.Entry
		latest, durable, revision := entries{}, entries{}, int64(0)
		write := func() {
			revision++
			entry := randomWrite(random, key(random.IntN(keys)), revision, largest)
			latest.apply(entry)
			all.apply(entry)
			unsynced = append(unsynced, entry)
			if random.IntN(20) == 0 {
				durable, unsynced = maps.Clone(latest), nil
			}
		}
		for step := range 400 {
			from := random.IntN(keys)
			span, limit := engine.Range{From: key(from), To: key(from + 1 + random.IntN(width))}, 1+random.IntN(10)
			if all.startLoading(span.From, unsynced[:len(unsynced)/2], unsynced[len(unsynced)/2:]) {
				write()
				p := &page{Range: span, entries: durable.scan(span)}
				for _, entry := range p.entries {
					p.bytes += sizeOf(entry)
				}
				write()
				all.finishLoading(p)
			}
			write()
			got, rest := all.scan(span, limit)
			want := latest.scan(engine.Range{From: span.From, To: min(rest.From, span.To)})
			if !slices.EqualFunc(got, want[:min(limit, len(want))], isSame) || len(all.sorted) > mostPages {
				t.Fatalf("seed %d, step %d: %d pages gave %d entries of %q; want %d",
					seed, step, len(all.sorted), len(got), span, len(want))
			}
		}
		for i, p := range all.sorted {
			if p.From >= p.To || i > 0 && all.sorted[i-1].To > p.From {
				t.Fatalf("seed %d: the page %q is empty, or overlaps the last", seed, p.Range)
			}
		}
	}
}
