package console

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestSlowWorkIsSharedAndRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const took = 3 * patience
		var m memo[int]
		runs := 0
		get := func() (int, error) {
			value, _, err := m.get(t.Context(), func(context.Context) (int, error) {
				time.Sleep(took)
				runs++
				return runs, nil
			})
			return value, err
		}
		expect := func(want int) {
			t.Helper()
			got, err := get()
			testkit.Must(t, err)
			testkit.Equal(t, got, want)
		}
		for range 3 {
			_, err := get()
			testkit.Is(t, err, errStillReading)
		}
		time.Sleep(took - patience)
		for range restFactor - 1 { // The last of these is at the end of the rest, and starts the work again.
			time.Sleep(took)
			expect(1)
		}
		time.Sleep(took)
		expect(2)

		time.Sleep(restFactor*took + 2*keptFor)
		_, err := get()
		testkit.Is(t, err, errStillReading)
		time.Sleep(took)
	})
}

func TestRankingKeepsTheHighest(t *testing.T) {
	var r ranking
	const all = 2*mostListed + 10
	for i := range all {
		r.add(entry{figures: []float64{float64(i)}})
	}
	r.trim()
	testkit.Equal(t, r.isCut, true)
	testkit.Equal(t, r.entries[0].figures[0], all-1)
	testkit.Equal(t, r.entries[len(r.entries)-1].figures[0], all-mostListed)
}
