package ranges

import (
	"math"
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestAnUnknownOutcomeUnloadsTheCounter(t *testing.T) {
	e, table, name := enginetest.Local(t, nil), NewTable(nil, 0), []byte("a")
	testkit.Must(t, e.Update(t.Context(), func(tx *engine.Tx) error {
		c := table.Hold(tx, name, true)
		_, err := c.Give(1, After(0), false, 1)
		c.Lease = Lease{math.MaxInt64, math.MaxInt64}
		return err
	}))
	testkit.Equal(t, table.take(name, 1, 1).Last, 2)
	testkit.Must(t, e.Update(t.Context(), func(tx *engine.Tx) error {
		held := table.Hold(tx, name, false)
		table.endHold(table.find(name), held, engine.Unknown)
		return nil
	}))
	testkit.Equal(t, table.take(name, 1, 1), Taken{})
}
