package clock

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestLeapGuard(t *testing.T) {
	const decade, wait = 87600 * time.Hour, 5 * time.Minute
	// Each event steps the wall clock or suspends the machine, and lasts a while.
	// Then the guard is ahead of true time by want.
	type event struct{ step, suspend, lasts, want time.Duration }
	for name, events := range map[string][]event{
		"a short leap leaves no trace":   {{step: decade, lasts: 2 * time.Second}, {step: -decade, lasts: 2 * wait}},
		"an hour is a leap":              {{step: time.Hour}},
		"less is followed at once":       {{step: 59 * time.Minute, want: 59 * time.Minute}},
		"a step back and its mending":    {{step: -decade, want: -decade}, {step: decade}},
		"a suspension is no leap":        {{suspend: 8 * time.Hour, want: 8 * time.Hour}},
		"waking up to a wild wall clock": {{suspend: 8 * time.Hour, step: decade, want: 8 * time.Hour}},
		"a leap that lasts is followed": {
			{step: decade, lasts: wait - time.Second}, {lasts: time.Second, want: decade},
		},
		"short leaps do not add up": {
			{step: decade, lasts: wait - time.Second}, {step: -decade}, {step: decade, lasts: wait - time.Second},
		},
		"another leap waits again": {
			{step: decade, lasts: wait - time.Second}, {step: decade, lasts: wait - time.Second},
		},
		"a leap after a step back": {
			{step: -time.Minute, want: -time.Minute}, {step: decade, want: -time.Minute},
		},
		"a suspension excuses no other": {
			{suspend: 8 * time.Hour, want: 8 * time.Hour}, {step: 2 * time.Hour, want: 8 * time.Hour},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				var stepped, slept time.Duration
				booted := time.Now().Add(-time.Hour)
				g := newLeapGuard(func() time.Time { return time.Now().Add(stepped + slept) },
					func() Time { return Of(time.Since(booted) + slept) }, wait, slog.New(slog.DiscardHandler))
				for i, e := range events {
					stepped, slept = stepped+e.step, slept+e.suspend
					g.Now()
					time.Sleep(e.lasts)
					if ahead := time.Until(g.Now()); ahead != e.want {
						t.Fatalf("after event %d the time is ahead by %v; want %v", i, ahead, e.want)
					}
				}
			})
		})
	}
}
