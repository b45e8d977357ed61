package job

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/collection/collectiontest"
	"github.com/nextid-project/nextid/internal/testkit"
)

// Delays are whole hours, so the test's own time does not change what is due.
func TestClaimsTakeTheHighestPriorityThatIsDue(t *testing.T) {
	type expected struct{ id, priority, dueHour int }
	collectiontest.EachEngine(t, Collection, tablesAt, func(t *testing.T, world *collectiontest.World) {
		js := start(t, world)
		c, random := world.Client(js.Family()), rand.New(rand.NewPCG(1, 2))
		var waiting []expected
		for hour, id := 0, 0; hour < 12; hour++ {
			for range 12 {
				id++
				j := expected{id, []int{0, 0, 1, 7, 100}[random.IntN(5)], hour + random.IntN(3)}
				c.Do(fmt.Sprintf("JOB.ADD q %d PRIORITY %d DELAY %d", id, j.priority, (j.dueHour-hour)*3_600_000))
				waiting = append(waiting, j)
			}
			for _, claim := range c.Multi(slices.Repeat([]string{"JOB.CLAIM q 604800000"}, 9)...) {
				due := slices.DeleteFunc(slices.Clone(waiting), func(j expected) bool { return j.dueHour > hour })
				if len(due) == 0 {
					testkit.Equal(t, claim.String(), "$-1")
					continue
				}
				highest := slices.MaxFunc(due, func(a, b expected) int {
					return cmp.Or(a.priority-b.priority, b.dueHour-a.dueHour)
				})
				payload := claim.Field("payload").Text
				at := slices.IndexFunc(waiting, func(j expected) bool { return fmt.Sprint(j.id) == payload })
				if at < 0 || waiting[at].priority != highest.priority || waiting[at].dueHour != highest.dueHour {
					t.Fatalf("in hour %d, got %v; want one like %+v", hour, claim, highest)
				}
				waiting = slices.Delete(waiting, at, at+1)
			}
			world.Clock.CatchUp(world.Clock.Now() + clock.Of(time.Hour+time.Second))
		}
		c.Do("JOB.PURGE q waiting")
		c.Do("JOB.PURGE q running")
		testkit.Must(t, checkEmpty(t.Context(), world, js))
	})
}
