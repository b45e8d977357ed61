package transact

import (
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/engine/enginetest"
	"github.com/nextid-project/nextid/internal/keyspace"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestMultiIsOneCommitInOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.expect(f.multi("SET z 1; KEYS *; DEL z; KEYS *; OTHER x; SET a 1; ALONE now; NEST GET a"),
			"OK [z] OK [] OK OK false 1")
		testkit.Equal(t, f.store.Get("other/x").Revision, f.store.Get(keyspace.KeyOf("a")).Revision)
		testkit.Equal(t, f.store.Get("other/x").Exists(), true)
	})
}

func TestLongGroupsRunWhole(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		requests, want := strings.Repeat("COUNT a 1;", quickSteps)+"GET a", strings.Repeat("OK ", quickSteps)+"1"
		f.expect(f.multi(requests), want)
		f.expect(f.together(requests), want)
		testkit.Equal(t, f.counted.Load(), 2*quickSteps)
	})
}

func TestPanicUndoesItsGroup(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.expect(f.multi("COUNT a 1; NOTE x; PANIC now"), "ERR")
		f.expect(f.together("COUNT a 1; NOTE x; PANIC now"), "ERR")
		testkit.Equal(t, f.counted.Load(), 0)
		f.expect(f.do("GET a; NOTE y"), "none y")
	})
}

func TestPipelineTakesOnlyWhatCanShare(t *testing.T) {
	for requests, want := range map[string][2]string{
		"SET a 1":                          {"", "[]"},
		"SET a 1; OTHER x":                 {"", "[]"},
		"ALONE now; SET a 1":               {"", "[]"},
		"SET a 1; SET b 1; OTHER x":        {"OK OK", "[a b]"},
		"SET a 1; ALONE now; SET b 1":      {"OK", "[a]"},
		"SET a 1; NEST ALONE now; GET a":   {"OK false 1", "[a]"},
		"SET a 1; NOTE x; NOTE y; SET b 1": {"OK x xy", "[a]"},
	} {
		inBubble(t, func(t *testing.T, f *fixture) {
			testkit.Equal(t, [2]string{f.together(requests), f.do("KEYS *")}, want)
		})
	}
}

func TestPipelineOnAStalledDisk(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		resume := f.holdSyncs()
		f.expect(f.together("SET a 1; SET b 1"), "UNCERTAIN")
		f.expect(f.together("SET c 1; COUNT d 1; ALONE now"), "TRYAGAIN TRYAGAIN")
		f.expect(f.together("ALONE now; SET c 1"), "")
		resume()
		f.expect(f.do("KEYS *"), "[a b]")
		testkit.Equal(t, f.counted.Load(), 0)
	})
}

func TestWorkComesBeforeAWriteThatRestsOnIt(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var synced string
		f.lock.Log = &enginetest.Log{Sync: func() error {
			entry, err := engine.Get(t.Context(), f.Keys.Engine, keyspace.KeyOf("a"))
			if !entry.Exists() {
				synced = f.object
			}
			return err
		}}
		f.expect(f.multi("NOTE x; SET a 1; NOTE y"), "x OK xy")
		f.expect(synced, "xy")
		testkit.Equal(t, f.isOpen(), true)
	})
}

func TestWorkIsNotDoneForACommitThatWillBeRefused(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		resume := f.holdSyncs()
		f.expect(f.multi("NOTE x; SET a 1"), "UNCERTAIN")
		f.expect(f.multi("NOTE y; SET b 1"), "TRYAGAIN")
		resume()
		f.expect(f.do("NOTE z; KEYS *"), "xz [a]")
		testkit.Equal(t, f.isOpen(), true)
	})
}
