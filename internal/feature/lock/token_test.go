package lock

import (
	"testing"
	"testing/synctest"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/testkit"
)

func expectStored(t *testing.T, e engine.Engine, key, want string) {
	t.Helper()
	entry, err := engine.Get(t.Context(), e, key)
	if string(entry.Value) != want || err != nil {
		t.Errorf("%s holds %q, %v; want %q", key, entry.Value, err, want)
	}
}

// Other releases raise the same counters, so their keys and values are fixed.
func TestCountersAreStoredAsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one, spread := start(t, OneCounter{}, 0), start(t, SpreadCounters{}, 0)
		one.Dial().Script("LOCK.ACQUIRE hello ann 1000 -> :1\nLOCK.ACQUIRE other ann 1000 -> :2")
		expectStored(t, one.Runner.Keys.Engine, "tokens", "2")
		spread.Dial().Script("LOCK.ACQUIRE hello ann 1000 -> :1\nLOCK.ACQUIRE other ann 1000 -> :1")
		expectStored(t, spread.Runner.Keys.Engine, "tokens", "")
		expectStored(t, spread.Runner.Keys.Engine, "tokens/9b02", "1") // MurmurHash3 of "hello" is cbd8a7b341bd9b02.
	})
}

func TestCarriedTokensStayAboveBothEngines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, from := start(t, SpreadCounters{}, 0), enginetest.Local(t, nil)
		c, to := s.Dial(), s.Runner.Keys.Engine
		testkit.Must(t, engine.Save(t.Context(), from, floorKey, 40))
		testkit.Must(t, CarryTokens(t.Context(), from, to))
		c.Script("LOCK.ACQUIRE a ann 1000 -> :41\nLOCK.RELEASE a 41 -> :1\nLOCK.ACQUIRE a ann 1000 -> :42")
		testkit.Must(t, CarryTokens(t.Context(), from, to))
		c.Script("LOCK.ACQUIRE b ann 1000 -> :43")
	})
}

func TestSkipTokensRaisesTheFloorFromTheHighestCounter(t *testing.T) {
	e := enginetest.Local(t, nil)
	testkit.Must(t, engine.Save(t.Context(), e, "tokens/00ff", 7))
	testkit.Must(t, SkipTokens(t.Context(), e, func(highest int64) int64 { return highest + 100 }))
	expectStored(t, e, floorKey, "107")
}

func TestNoGrantWithoutAnExactToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, OneCounter{}, 0)
		c, e := s.Dial(), s.Runner.Keys.Engine
		testkit.Must(t, engine.Save(t.Context(), e, floorKey, command.MaxExact-1))
		c.Script("LOCK.ACQUIRE a ann 1000 -> :9007199254740991")
		c.Script("LOCK.ACQUIRE b ann 1000 -> -ERR the tokens have reached 2^53")
		testkit.Must(t, engine.Save(t.Context(), e, floorKey, "nonsense"))
		c.Script("LOCK.ACQUIRE b ann 1000 -> -ERR the record \"tokens\" is damaged…\nLOCK.INFO b -> $-1")
	})
}
