package generator

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestStatusTellsOfTheEndAYearAhead(t *testing.T) {
	scenario(t, Config{}, func(t *testing.T, w *world) {
		for _, left := range []time.Duration{366 * day, 364 * day, 0} {
			w.step(w.layout.End().Sub(w.now()) - left)
			testkit.Equal(t, w.Status().Remaining, left)
			testkit.Equal(t, w.Status().NearEnd, left < 365*day)
		}
	})
}

func TestIDsThatLeadTheClockAreNearerTheEnd(t *testing.T) {
	minID, err := DefaultLayout().FirstID(DefaultLayout().End().Add(-10 * day))
	testkit.Must(t, err)
	scenario(t, Config{MinID: minID}, func(t *testing.T, w *world) {
		testkit.Equal(t, w.Status().Remaining, 10*day-time.Millisecond)
	})
}

func TestEndIsLoggedOnceADay(t *testing.T) {
	var log strings.Builder
	g := newGenerator(Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}.withDefaults())
	var warning endWarning
	began := g.layout.startOf(g.ticks) - toMicros(366*day)
	for halfDays, want := range []int{0, 0, 0, 1, 1, 2, 2, 3} {
		elapsed := toMicros(time.Duration(halfDays) * 12 * time.Hour)
		warning.check(g, reading{wall: began + elapsed, mono: elapsed}, 0)
		testkit.Equal(t, strings.Count(log.String(), "near its end"), want)
	}
}
