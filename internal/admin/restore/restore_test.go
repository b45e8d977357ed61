package restore

import (
	"testing"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/admin/backup"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestRestoredCeiling(t *testing.T) {
	layout, taken := generator.DefaultLayout(), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct{ lead, age, minID, want time.Duration }{
		"the margin counts from now":          {0, time.Hour, 0, 61 * time.Minute},
		"IDs that were ahead have kept ahead": {9 * time.Hour, time.Hour, 0, 10*time.Hour + time.Minute},
		"the clock is a little behind":        {0, -30 * time.Second, 0, time.Minute},
		"an ID in use is later still":         {0, time.Hour, 5 * time.Hour, 5*time.Hour + time.Second},
	} {
		minID, err := layout.FirstID(taken.Add(test.minID))
		testkit.Must(t, err)
		old := generator.Mark{Layout: layout.String(), Epoch: layout.Epoch(), Ceiling: taken.Add(test.lead)}
		plan := Plan{Header: backup.Header{Taken: taken, Mark: old}, Now: taken.Add(test.age)}
		mark, err := Restore{Margin: time.Minute, MinID: minID}.raisedMark(plan)
		if got := mark.Ceiling.Sub(taken); err != nil || got != test.want {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, test.want)
		}
	}
}
