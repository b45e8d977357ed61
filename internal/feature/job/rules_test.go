package job

import (
	"fmt"
	"testing"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestBackoffDoublesUpToItsCap(t *testing.T) {
	j := job{Backoff: defaultBackoff, Before: 3}
	for number, want := range map[int64]clock.Time{4: 5000, 5: 10_000, 6: 20_000, 14: 3_600_000, 103: 3_600_000} {
		j.Attempts = []attempt{{Number: number}}
		if j.pause(0) != want || j.pause(1) != want*5/4 {
			t.Errorf("after attempt %d: got %d to %d; want %d", number, j.pause(0), j.pause(1), want)
		}
	}
}

func TestWhichTicksFire(t *testing.T) {
	const minute = 60_000
	for _, test := range []struct {
		misfire, overlap string
		nowMs            int64
		isUnfinished     bool
		want             string // how many, the first, and the next, in minutes
	}{
		{fireOnce, skip, minute - 1, false, "0 0 1"},
		{skip, skip, minute + graceMs, false, "1 1 2"},
		{skip, skip, minute + graceMs + 1, false, "0 0 2"},
		{skip, skip, 5 * minute, false, "0 0 6"},
		{fireOnce, skip, 5*minute + 1, false, "1 5 6"},
		{fireAll, skip, 5 * minute, false, "5 1 6"},
		{fireAll, allow, 500_000 * minute, true, "100 499901 500001"},
		{fireAll, skip, 5 * minute, true, "5 1 6"},
		{fireAll, skip, minute, true, "0 0 2"},
		{fireOnce, skip, minute, true, "0 0 2"},
		{fireOnce, allow, minute, true, "1 1 2"},
	} {
		s := schedule{
			timing:  timing{"* * * * *", "UTC"},
			Misfire: test.misfire, Overlap: test.overlap,
			progress: progress{NextMs: minute},
		}
		table, err := s.table()
		testkit.Must(t, err)
		var count, first int64
		for isUnfinished := test.isUnfinished; ; isUnfinished = true {
			tick, fires := s.advance(table, test.nowMs, isUnfinished)
			if !fires {
				break
			}
			count++
			if count == 1 {
				first = tick
			}
		}
		if got := fmt.Sprint(count, first/minute, s.NextMs/minute); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
