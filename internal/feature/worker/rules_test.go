package worker

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/nextid-project/nextid/internal/testkit"
)

const someday = 1_800_000_000_000

func summarize(pool map[int64]lease) *summaries {
	all := new(summaries)
	for worker, l := range pool {
		all[worker/groupSize] = all[worker/groupSize].with(worker, l.summary())
	}
	return all
}

// Holders keep their tokens for ever, and the clock does as it likes.
func TestSpansOfAWorkerNeverOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, pool := moment{now: someday}, map[int64]lease{}
		var told []lease
		ttl := rapid.SampledFrom([]int64{1, 999, 30_000, maxTTL})
		change := func(t *rapid.T, apply func(lease) lease) {
			if len(told) == 0 {
				t.Skip()
			}
			i := rapid.IntRange(0, len(told)-1).Draw(t, "holder")
			token := told[i].Token
			if l := pool[workerOf(token)]; m.isCurrent(l, token) {
				told[i] = apply(l)
				pool[workerOf(token)] = told[i]
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"step": func(t *rapid.T) {
				m.now += rapid.SampledFrom([]int64{1, 1000, 31_000, -5000, -2 * horizon, 2 * keptFor}).Draw(t, "by")
			},
			"lease": func(t *rapid.T) {
				owner := fmt.Append(nil, rapid.IntRange(0, 3).Draw(t, "owner"))
				worker, ok := m.choose(summarize(pool), owner, 1)
				if !ok {
					return
				}
				l := m.grant(pool[worker], worker, owner, ttl.Draw(t, "ttl"))
				if l.From >= l.Until || l.Until > m.now+horizon ||
					l.Token <= pool[worker].Token || workerOf(l.Token) > 1 {
					t.Fatalf("%+v follows %+v at %d", l, pool[worker], m.now)
				}
				pool[worker], told = l, append(told, l)
			},
			"renew": func(t *rapid.T) { change(t, func(l lease) lease { return m.renew(l, ttl.Draw(t, "ttl")) }) },
			"release": func(t *rapid.T) {
				change(t, func(l lease) lease {
					return l.release(m.now + rapid.Int64Range(-40_000, 40_000).Draw(t, "until"))
				})
			},
			"": func(t *rapid.T) {
				ends := map[int64]int64{}
				for _, l := range told {
					if l.From < ends[workerOf(l.Token)] || l.Until < l.From {
						t.Fatalf("%+v overlaps an earlier one of %+v", l, told)
					}
					ends[workerOf(l.Token)] = l.Until
				}
			},
		})
	})
}

func TestCrashLoopDoesNotRunAhead(t *testing.T) {
	const ttl = 60_000
	m, l := moment{now: someday}, lease{}
	for range 1000 {
		l = m.grant(l, 0, []byte("pod"), ttl)
		m.now += 2000
	}
	testkit.Equal(t, l.Until, m.now-2000+ttl)
}

func TestLeadAfterARestoreShrinks(t *testing.T) {
	m := moment{now: someday + 1, floor: floor{Set: someday, From: someday + horizon + 60_000, Count: 7}}
	l := m.grant(lease{}, 0, []byte("pod"), 30_000)
	testkit.Equal(t, l.From, m.floor.From)
	testkit.Equal(t, countOf(l.Token), 8)
	for m.now < someday+3*horizon {
		m.now += 10_000
		renewed := m.renew(l, 30_000)
		if renewed.Until > m.now+horizon+60_000 || renewed.Until < l.From+(m.now-l.Granted)/2 {
			t.Fatalf("%d ms on, the span is %+v", m.now-someday, renewed)
		}
		l = renewed
	}
	testkit.Equal(t, l.Until, m.now+30_000)
}

func TestFreeWorkerWaitsADayForItsOwner(t *testing.T) {
	m := moment{now: someday}
	pool := map[int64]lease{0: m.grant(lease{}, 0, []byte("ann"), 1000)}
	chosen := func(owner string, highest int64) string {
		return fmt.Sprint(m.choose(summarize(pool), []byte(owner), highest))
	}
	testkit.Equal(t, chosen("bob", 0), "-1 false")
	m.now += 1000
	testkit.Equal(t, chosen("bob", 0), "0 true")
	testkit.Equal(t, chosen("bob", 1), "1 true")
	testkit.Equal(t, chosen("ann", 1), "0 true")
	m.now += keptFor + 1
	testkit.Equal(t, chosen("bob", 1), "0 true")
}
