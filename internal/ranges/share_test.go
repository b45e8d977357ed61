package ranges

import (
	"testing"

	"pgregory.net/rapid"
)

// Servers take values, refill, hand back and crash in any order, on a sequence short enough to run out.
func TestSharesNeverOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		step := rapid.Int64Range(1, 3).Draw(t, "step")
		stored, _ := NewState(Settings{Start: 1, Step: step, Max: 150})
		own, last, given := map[int]State{}, map[int]int64{}, map[int64]bool{}
		for range 80 {
			server, n := rapid.IntRange(0, 2).Draw(t, "server"), rapid.Uint64Range(1, 8).Draw(t, "n")
			share := newShare(stored)
			if state, loaded := own[server]; loaded {
				share.Own = state
			}
			actions := rapid.SampledFrom([]string{"take", "take", "take", "refill", "hand back", "crash"})
			switch actions.Draw(t, "action") {
			case "take":
				steps := rapid.Uint64Range(1, 3).Draw(t, "steps")
				next, err := share.advance(steps, func(State) uint64 { return n })
				for i := int64(steps) - 1; i >= 0 && err == nil; i-- {
					value := next.Own.Last - i*step
					if given[value] || value <= last[server] || value > next.Stored.Mark || (value-1)%step != 0 {
						t.Fatalf("%+v gave %d", share, value)
					}
					given[value], last[server] = true, value
				}
				stored, own[server] = next.Stored, next.Own
			case "refill":
				var added Span
				stored, added = share.refill(n)
				own[server] = share.Own.with(added)
			case "hand back":
				stored = share.handBack()
				fallthrough
			default:
				delete(own, server)
			}
		}
	})
}

func TestReserveThroughKeepsToTheStep(t *testing.T) {
	s, _ := NewState(Settings{Start: 1, Step: 3, Max: 20})
	for value, want := range map[int64]int64{-5: -2, 1: 1, 2: 4, 4: 4, 100: 19} {
		if got := s.ReserveThrough(value).Mark; got != want {
			t.Errorf("through %d the mark is %d; want %d", value, got, want)
		}
	}
}
