package ranges

import (
	"math"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/testkit"
)

// The rules work in 64 bits, right up to the edges, so they are checked against unbounded integers.
func TestRulesNeverWrap(t *testing.T) {
	edgy := rapid.OneOf(rapid.Int64(), rapid.Int64Range(-5, 5), rapid.Int64Range(math.MaxInt64-5, math.MaxInt64))
	rapid.Check(t, func(t *rapid.T) {
		s, err := NewState(Settings{
			Start: edgy.Draw(t, "start"), Step: max(1, edgy.Draw(t, "step")), Max: edgy.Draw(t, "max"),
		})
		if err != nil {
			t.Skip(err)
		}
		for range 10 {
			n := edgy.Draw(t, "n")
			steps := uint64(max(n, 0))
			want := new(big.Int).Mul(big.NewInt(max(n, 0)), big.NewInt(s.Step))
			want.Add(want, big.NewInt(s.Last))
			next, err := s.Advance(steps)
			fits := want.Cmp(big.NewInt(s.Max)) <= 0
			if fits != (err == nil) || fits && next.Last != want.Int64() || fits != (steps <= s.Left()) {
				t.Fatalf("%+v by %d gave %+v, %v", s, steps, next, err)
			}
			if raised, err := next.Raise(n); err == nil {
				next = raised
			}
			next = next.Reserve(steps)
			for _, value := range []int64{next.Last, next.Mark} {
				off := new(big.Int).Sub(big.NewInt(value), big.NewInt(s.Start))
				isOnStep := off.Mod(off, big.NewInt(s.Step)).Sign() == 0
				if value < s.Last || value > s.Max || next.Mark < next.Last || !isOnStep {
					t.Fatalf("%+v became %+v", s, next)
				}
			}
			stored, ok := Decode(next.Encode())
			isUsedAShare := next.Used() >= 0 && next.Used() <= 1
			if !ok || stored != (State{Settings: s.Settings, Last: next.Mark, Mark: next.Mark}) || !isUsedAShare {
				t.Fatalf("%+v reads back as %+v", next, stored)
			}
			s = next
		}
	})
}

// simulate takes values at a steady rate, with refills that take 5 ms. It
// returns the times that it had to wait after its first second, and the most that a crash could have skipped.
func simulate(t *testing.T, perSecond, seconds int, cache int64) (stalls int, mostReserved uint64) {
	state, err := NewState(Settings{Start: 1, Step: 1, Max: math.MaxInt64, Cache: cache})
	testkit.Must(t, err)
	c := newCounter(state)
	var pending *Extension
	var due clock.Time
	for i := range perSecond * seconds {
		now := clock.Time(1 + i*1000/perSecond)
		if pending != nil && now > due {
			c.extend(pending)
			pending = nil
		}
		if !c.take(1) {
			next, _ := c.Advance(1)
			c.set(next.Reserve(c.nextRange(next, now)))
			stalls, pending = stalls+min(1, i/perSecond), nil
		} else if c.IsLow() && pending == nil {
			_, added := Share{c.AtMark(), c.State}.refill(c.nextRange(c.State, now))
			pending, due = &Extension{Added: added}, now+5
		}
		mostReserved = max(mostReserved, c.Reserved())
	}
	return stalls, mostReserved
}

func TestRangesFollowTheRate(t *testing.T) {
	for _, test := range []struct {
		perSecond, seconds int
		cache              int64
		mostReserved       uint64
	}{{1, 1000, 0, 32}, {1000, 100, 0, 30_300}, {300_000, 12, 0, 9_100_000}, {100, 60, 50, 49}} {
		stalls, reserved := simulate(t, test.perSecond, test.seconds, test.cache)
		if stalls > 0 || reserved > test.mostReserved {
			t.Errorf("%+v: %d stalls, and up to %d reserved", test, stalls, reserved)
		}
	}
}
