package generator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/testkit"
)

func drawLayout(t *rapid.T) Layout {
	fields := []string{fmt.Sprintf("seq:%d", rapid.SampledFrom([]int{12, 10, 8, 3, 1}).Draw(t, "seq"))}
	for _, name := range []string{"node", "shard"} {
		if bits := rapid.IntRange(0, 5).Draw(t, name); bits > 0 {
			fields = append(fields, fmt.Sprintf("%s:%d", name, bits))
		}
	}
	unit := rapid.SampledFrom([]string{"1ms", "1ms", "10ms", "1s"}).Draw(t, "unit")
	return mustLayout(t, "time:41@"+unit+","+strings.Join(rapid.Permutation(fields).Draw(t, "order"), ","))
}

// history checks each ID against all that came before it.
type history struct {
	*world
	seen     map[int64]bool
	lastOf   map[uint64]int64
	recent   []issuedAt
	floor    int64 // the largest ID issued at least 2 ms ago, or before a restart
	laneSpan uint64
}

type issuedAt struct {
	id   int64
	time time.Time
}

func (h *history) issue(t *rapid.T) {
	lane := rapid.Uint64Range(0, h.laneSpan-1).Draw(t, "lane")
	ids := make([]int64, rapid.SampledFrom([]int{1, 1, 1, 2, 7, 40}).Draw(t, "count"))
	for range rapid.IntRange(1, 5).Draw(t, "repeats") {
		h.raiseFloor(2 * time.Millisecond)
		began := time.Now()
		err := h.Lane(lane).Fill(context.Background(), ids)
		ticks := time.Duration(len(ids)>>h.layout.seq.bits + 3)
		if waited := time.Since(began); waited > ticks*h.layout.tickLength().duration()+250*time.Millisecond {
			t.Fatalf("%d IDs took %v", len(ids), waited)
		}
		if errors.Is(err, ErrClock) && h.refuseRollback || errors.Is(err, errDisk) {
			return
		}
		testkit.Must(t, err)
		for _, id := range ids {
			h.check(t, lane, id)
		}
		h.recent = append(h.recent, issuedAt{ids[len(ids)-1], time.Now()})
	}
}

// raiseFloor makes later IDs have to pass those that were issued at least so long ago.
func (h *history) raiseFloor(age time.Duration) {
	for len(h.recent) > 0 && time.Since(h.recent[0].time) >= age {
		h.floor, h.recent = max(h.floor, h.recent[0].id), h.recent[1:]
	}
}

func (h *history) check(t *rapid.T, lane uint64, id int64) {
	parts, err := h.layout.Decode(id)
	testkit.Must(t, err)
	switch {
	case h.seen[id]:
		t.Fatalf("%d was issued twice", id)
	case id <= h.lastOf[lane]:
		t.Fatalf("lane %d gave %d after %d", lane, id, h.lastOf[lane])
	case id <= h.floor:
		t.Fatalf("%d is not above %d, which was issued long before", id, h.floor)
	case parts.Node != h.config.Node || parts.Shard != 0:
		t.Fatalf("%d decodes to %+v", id, parts)
	case !parts.Time.Before(h.stored().Ceiling):
		t.Fatalf("%d is dated %v, and the stored ceiling is %v", id, parts.Time, h.stored().Ceiling)
	}
	h.seen[id], h.lastOf[lane] = true, id
}

func TestNoDuplicateUnderAnyFault(t *testing.T) {
	spans := rapid.SampledFrom([]time.Duration{
		300 * time.Microsecond, time.Millisecond, 2 * time.Millisecond,
		50 * time.Millisecond, time.Second, 4 * time.Second,
	})
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			layout := drawLayout(t)
			config := Config{
				Layout:   layout,
				Node:     rapid.Int64Range(0, layout.Nodes()-1).Draw(t, "nodeID"),
				Lanes:    rapid.IntRange(1, 4).Draw(t, "lanes"),
				MaxAhead: rapid.SampledFrom([]time.Duration{-1, 5 * time.Millisecond, time.Second}).Draw(t, "maxAhead"),
				Rollback: rapid.SampledFrom([]RollbackPolicy{Continue, Refuse}).Draw(t, "policy"),
			}
			h := &history{
				world: newWorld(t, config), laneSpan: uint64(config.Lanes),
				seen: map[int64]bool{}, lastOf: map[uint64]int64{},
			}
			t.Repeat(map[string]func(*rapid.T){
				"issue":       h.issue,
				"issue again": h.issue,
				"pause":       func(t *rapid.T) { time.Sleep(spans.Draw(t, "for")) },
				"step the clock": func(t *rapid.T) {
					by := spans.Draw(t, "by")
					h.step(by * rapid.SampledFrom([]time.Duration{-1, 1, -50000, 50000}).Draw(t, "times"))
				},
				"break or mend the disk": func(t *rapid.T) {
					h.setDisk(rapid.Bool().Draw(t, "broken"), rapid.Bool().Draw(t, "lateWrites"))
				},
				"restart": func(t *rapid.T) {
					if rapid.Bool().Draw(t, "crash") {
						h.crash()
					}
					_ = h.Close()
					h.raiseFloor(0)
					h.start()
				},
			})
		})
	})
}

func TestGoroutinesThatShareLanes(t *testing.T) {
	const goroutines, each = 8, 50_000
	g, err := New(t.Context(), Config{Lanes: 3})
	testkit.Must(t, err)
	defer g.Close()

	all := make([]int64, goroutines*each)
	var group sync.WaitGroup
	for n := range goroutines {
		group.Go(func() {
			mine := all[n*each:][:each]
			for ids := range slices.Chunk(mine, 1+n%2*2) {
				if err := g.Lane(uint64(n)).Fill(t.Context(), ids); err != nil {
					t.Error(err)
					return
				}
			}
			if !slices.IsSorted(mine) {
				t.Errorf("goroutine %d saw its IDs go down", n)
			}
		})
	}
	group.Wait()
	slices.Sort(all)
	if distinct := len(slices.Compact(all)); distinct != goroutines*each {
		t.Errorf("%d distinct IDs of %d", distinct, goroutines*each)
	}
	if issued := g.Status().Issued; issued != goroutines*each {
		t.Errorf("Status counts %d IDs of %d", issued, goroutines*each)
	}
}

func TestLayoutsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layout := drawLayout(t)
		if again := mustLayout(t, layout.String()); again != layout {
			t.Fatalf("%v reads back as %v", layout, again)
		}
		moment := time.UnixMilli(rapid.Int64Range(defaultEpochMs, layout.End().UnixMilli()-1).Draw(t, "moment"))
		id, err := layout.FirstID(moment)
		testkit.Must(t, err)
		shard := rapid.Int64Range(0, max(0, layout.Shards()-1)).Draw(t, "shardID")
		if layout.Shards() > 0 {
			id, err = layout.WithShard(id, shard)
			testkit.Must(t, err)
		}
		parts, err := layout.Decode(id)
		testkit.Must(t, err)
		into := moment.Sub(parts.Time)
		if into < 0 || into >= layout.tickLength().duration() || parts != (Parts{Time: parts.Time, Shard: shard}) {
			t.Fatalf("the first ID of %v in shard %d decodes to %+v", moment, shard, parts)
		}
	})
}
