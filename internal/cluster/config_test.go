package cluster

import (
	"math"
	"testing"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
)

// Every read of every server compares the Config's revision, so a needless write would refuse them all.
func TestAmendWritesOnlyAChange(t *testing.T) {
	e := enginetest.Local(t, nil)
	revisionAfter := func(blocked string) int64 {
		_, err := Amend(t.Context(), e, generator.DefaultLayout(), func(c *Config) error {
			c.Blocked = blocked
			return nil
		})
		testkit.Must(t, err)
		entry, err := engine.Get(t.Context(), e, ConfigKey)
		testkit.Must(t, err)
		return entry.Revision
	}
	founded, same, changed := revisionAfter(""), revisionAfter(""), revisionAfter("why")
	if founded == 0 || same != founded || changed == founded {
		t.Errorf("the revisions were %d, %d and %d", founded, same, changed)
	}
}

func TestRepairOutdoesEveryGenerationSeen(t *testing.T) {
	const future = math.MaxInt64 / 2
	for _, c := range []Config{{Generations: Generations{future}}, {Generations: Generations{1}, LatestSeen: future}} {
		c.Blocked = "why"
		testkit.Is(t, c.Blockage(), ErrBlocked)
		c.Unblock()
		testkit.Must(t, c.Blockage())
		testkit.Equal(t, c.Generations[1], future+1)
	}
}

func TestFloorOnlyRises(t *testing.T) {
	e := enginetest.Local(t, nil)
	testkit.Must(t, RaiseFloor(t.Context(), e, 9))
	testkit.Must(t, RaiseFloor(t.Context(), e, 4))
	entry, err := engine.Get(t.Context(), e, FloorKey)
	testkit.Must(t, err)
	testkit.Equal(t, string(entry.Value), `{"min_id":"9"}`)
}
