package generator

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

const (
	perTick = 4096
	window  = 3 * time.Second
)

func scenario(t *testing.T, config Config, run func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { run(t, newWorld(t, config)) })
}

func within(t *testing.T, what string, got, least, most time.Duration) {
	t.Helper()
	if got < least || got > most {
		t.Fatalf("%s is %v; want %v to %v", what, got, least, most)
	}
}

func TestBurstBorrowsAndThenWaits(t *testing.T) {
	scenario(t, Config{MaxAhead: 20 * time.Millisecond}, func(t *testing.T, w *world) {
		began := time.Now()
		within(t, "the lead", w.lead(w.last(20*perTick)), 19*time.Millisecond, 20*time.Millisecond)
		within(t, "the wait", time.Since(began), 0, 0)

		if err := w.Lane(0).TryFill(time.Now(), make([]int64, 2*perTick)); !errors.Is(err, ErrWouldWait) {
			t.Fatalf("TryFill beyond max-ahead: %v", err)
		}
		within(t, "the lead", w.lead(w.last(50*perTick)), 19*time.Millisecond, 20*time.Millisecond)
		within(t, "the wait", time.Since(began), 49*time.Millisecond, 51*time.Millisecond)
	})
}

func TestOneLaneCanUseTheWholeSequence(t *testing.T) {
	scenario(t, Config{Lanes: 16}, func(t *testing.T, w *world) {
		for range 10 * perTick {
			w.next()
		}
		within(t, "the lead", w.lead(w.next()), 10*time.Millisecond, 10*time.Millisecond)
	})
}

func TestLanesAreInOrderAfterTwoMilliseconds(t *testing.T) {
	// With the clock behind, all these IDs share a tick, so only a run's age can retire it.
	for _, step := range []time.Duration{0, -day} {
		scenario(t, Config{Lanes: 2}, func(t *testing.T, w *world) {
			w.next()
			w.step(step)
			for range 10 {
				w.next()
			}
			other, err := w.Lane(1).Next(t.Context())
			testkit.Must(t, err)
			time.Sleep(2 * time.Millisecond)
			if later := w.next(); later <= other {
				t.Fatalf("got %d, 2 ms after another lane gave %d", later, other)
			}
		})
	}
}

func TestLargeBatchDoesNotStarveAnother(t *testing.T) {
	scenario(t, Config{MaxAhead: -1}, func(t *testing.T, w *world) {
		ctx, cancel := context.WithCancel(t.Context())
		hogged := make(chan error)
		go func() { hogged <- w.Lane(1).Fill(ctx, make([]int64, 200*perTick)) }()
		synctest.Wait()
		began := time.Now()
		w.next()
		within(t, "the wait", time.Since(began), 0, 3*time.Millisecond)
		cancel()
		if err := <-hogged; !errors.Is(err, context.Canceled) {
			t.Fatalf("a cancelled Fill returned %v", err)
		}
	})
}

func TestRollbackContinues(t *testing.T) {
	scenario(t, Config{}, func(t *testing.T, w *world) {
		before := w.next()
		w.step(-time.Minute)
		began := time.Now()
		if after := w.next(); after <= before || time.Since(began) > 0 {
			t.Fatalf("got %d after %d, in %v", after, before, time.Since(began))
		}

		time.Sleep(20 * time.Second)
		within(t, "ID time's advance while idle", w.timeOf(w.next()).Sub(w.timeOf(before)), 0, 0)

		// Idle time earns no credit: a flood moves at the monotonic clock's pace.
		began = time.Now()
		advance := w.timeOf(w.last(300 * perTick)).Sub(w.timeOf(before))
		within(t, "ID time's gain in a flood", advance-time.Since(began), 0, 6*time.Millisecond)

		time.Sleep(41 * time.Second)
		within(t, "the lead once the clock has caught up", w.lead(w.next()), -time.Millisecond, 0)
		if status := w.Status(); status.Rollbacks != 1 || status.Err != nil {
			t.Fatalf("status: %+v", status)
		}
	})
}

func TestFlappingClockStopsNothing(t *testing.T) {
	scenario(t, Config{Layout: mustLayout(t, "time:41,seq:2")}, func(t *testing.T, w *world) {
		time.Sleep(time.Hour / 60)
		w.step(-30 * time.Second)
		time.Sleep(time.Second)
		w.step(30 * time.Second)
		w.next()
		w.step(-30 * time.Second)
		began := time.Now()
		w.batch(4 * 5000)
		within(t, "five seconds of IDs", time.Since(began), 0, 6*time.Second)
	})
}

func TestRollbackRefused(t *testing.T) {
	scenario(t, Config{Rollback: Refuse}, func(t *testing.T, w *world) {
		w.next()
		w.step(-100 * time.Millisecond)
		began := time.Now()
		w.next()
		within(t, "the wait", time.Since(began), 99*time.Millisecond, 101*time.Millisecond)

		w.step(-time.Minute)
		w.refuses(ErrClock)
		for range 2 {
			w.crash()
			w.start()
			w.refuses(ErrClock)
		}
		time.Sleep(time.Minute)
		w.next()
	})
}

func TestRefusePolicyIgnoresTheCeiling(t *testing.T) {
	scenario(t, Config{Rollback: Refuse}, func(t *testing.T, w *world) {
		before := w.next()
		w.crash()
		w.start()
		if after := w.next(); after <= before || w.Status().Rollbacks != 0 {
			t.Fatalf("got %d after %d; status %+v", after, before, w.Status())
		}
	})
}

func TestCrashWithTheClockADayBack(t *testing.T) {
	scenario(t, Config{}, func(t *testing.T, w *world) {
		before := w.last(100 * perTick)
		w.crash()
		w.step(-day)
		w.start()
		began := time.Now()
		if after := w.next(); after <= before || time.Since(began) > 0 {
			t.Fatalf("got %d after %d, in %v", after, before, time.Since(began))
		}
	})
}

func TestCrashLoopAddsNoWindows(t *testing.T) {
	for _, step := range []time.Duration{0, -day} {
		scenario(t, Config{}, func(t *testing.T, w *world) {
			w.step(step)
			for crashes := range 100 {
				w.crash()
				time.Sleep(2 * time.Millisecond)
				w.start()
				within(t, "the lead", w.lead(w.last(1+crashes%3*10*perTick))+step, 0, window)
			}
		})
	}
}

func TestCleanStopDatesNothingAhead(t *testing.T) {
	scenario(t, Config{}, func(t *testing.T, w *world) {
		w.next()
		w.next()
		testkit.Must(t, w.Close())
		w.refuses(ErrClosed)
		w.start()
		within(t, "the lead", w.lead(w.next()), 0, time.Millisecond)
	})
}

func TestDiskFailure(t *testing.T) {
	scenario(t, Config{}, func(t *testing.T, w *world) {
		w.setDisk(true, false)
		time.Sleep(window - 10*time.Millisecond)
		w.next()
		time.Sleep(20 * time.Millisecond)
		w.refuses(ErrCeiling)
		w.refuses(errDisk)

		w.setDisk(false, false)
		time.Sleep(2 * saveRetryPause)
		within(t, "the lead", w.lead(w.next()), -time.Millisecond, 0)
	})
}

func TestSuspendedMachine(t *testing.T) {
	scenario(t, Config{Rollback: Refuse}, func(t *testing.T, w *world) {
		w.next()
		w.next()
		w.step(8 * time.Hour)
		time.Sleep(time.Millisecond)
		within(t, "the lead", w.lead(w.next()), -2*time.Millisecond, 0)
	})
}

func TestWildJumpForward(t *testing.T) {
	const years = 365 * day
	t.Run("unused, it leaves no trace", func(t *testing.T) {
		scenario(t, Config{Rollback: Refuse}, func(t *testing.T, w *world) {
			w.step(10 * years)
			time.Sleep(time.Minute)
			w.crash()
			w.step(-10 * years)
			w.start()
			within(t, "the lead", w.lead(w.next()), 0, window)
		})
	})
	t.Run("unused after a step back, it leaves no trace", func(t *testing.T) {
		scenario(t, Config{}, func(t *testing.T, w *world) {
			for _, step := range []time.Duration{-10 * time.Second, 10 * years} {
				w.step(step)
				time.Sleep(time.Second)
			}
			within(t, "the ceiling's lead", w.stored().Ceiling.Sub(w.now())+10*years, 0, time.Minute)
		})
	})
	t.Run("present at the start, it is taken back", func(t *testing.T) {
		scenario(t, Config{}, func(t *testing.T, w *world) {
			before := w.next()
			testkit.Must(t, w.Close())
			w.step(10 * years)
			w.start()
			w.step(-10 * years)
			time.Sleep(time.Second)
			w.crash()
			w.start()
			if id := w.next(); id <= before || w.lead(id) > window {
				t.Fatalf("got %d, dated %v, after %d", id, w.timeOf(id), before)
			}
		})
	})
	t.Run("used, IDs go on above it", func(t *testing.T) {
		scenario(t, Config{}, func(t *testing.T, w *world) {
			w.step(10 * years)
			wild := w.next()
			w.step(-10 * years)
			if id := w.last(5000 * perTick / 10); id <= wild {
				t.Fatalf("got %d after %d", id, wild)
			}
		})
	})
	t.Run("past the layout's end, it is refused", func(t *testing.T) {
		scenario(t, Config{}, func(t *testing.T, w *world) {
			w.step(100 * years)
			w.refuses(ErrExhausted)
			time.Sleep(time.Minute)
			w.step(-100 * years)
			w.crash()
			w.start()
			within(t, "the lead", w.lead(w.next()), 0, window)
		})
	})
}

func TestSignBitEndsTheLayout(t *testing.T) {
	scenario(t, Config{Layout: mustLayout(t, "instagram")}, func(t *testing.T, w *world) {
		w.step(w.Layout().End().Sub(w.now()) - time.Millisecond)
		if id := w.next(); id < 1<<63-1<<23 {
			t.Fatalf("the last tick gave %d", id)
		}
		if err := w.Lane(0).Fill(t.Context(), make([]int64, 1024)); !errors.Is(err, ErrExhausted) {
			t.Fatalf("borrowing past the end: %v", err)
		}
		time.Sleep(time.Millisecond)
		w.refuses(ErrExhausted)
	})
}

func TestMinID(t *testing.T) {
	const floor = 8_000_000_000_000_000_123
	scenario(t, Config{MinID: floor}, func(t *testing.T, w *world) {
		first := w.next()
		testkit.Must(t, w.Close())
		w.config.MinID = 0
		w.start()
		if second := w.next(); first <= floor || second <= first {
			t.Fatalf("got %d and %d above %d", first, second, floor)
		}
	})
}

func TestNextAllocatesNothing(t *testing.T) {
	g, err := New(t.Context(), Config{})
	testkit.Must(t, err)
	defer g.Close()
	if allocs := testing.AllocsPerRun(10_000, func() { _, _ = g.Next(t.Context()) }); allocs != 0 {
		t.Fatalf("Next makes %v allocations", allocs)
	}
}

func TestRefusedStarts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mark.json")
	g, err := New(t.Context(), Config{Store: FileStore(path)})
	testkit.Must(t, errors.Join(err, g.Close()))
	damaged := filepath.Join(t.TempDir(), "mark.json")
	testkit.Must(t, os.WriteFile(damaged, []byte("{}"), 0o600))

	for want, config := range map[string]Config{
		"layout time:41,node:4,seq:8 and": {Store: FileStore(path), Layout: mustLayout(t, "js53")},
		"epoch 2010-11-04T01:42:54.657Z":  {Store: FileStore(path), Layout: mustLayout(t, "twitter")},
		"is damaged":                      {Store: FileStore(damaged)},
		"saving the time ceiling":         {Store: FileStore(filepath.Join(path+".missing", "mark"))},
		"has nodes 0 to 1023":             {Node: 1024},
		"serves one node":                 {Node: 1, Layout: mustLayout(t, "instagram")},
		"lanes must be":                   {Lanes: -1},
		"too short":                       {Window: time.Second},
		"no IDs above":                    {MinID: 1 << 53, Layout: mustLayout(t, "js53")},
		"before the epoch":                {Layout: DefaultLayout().WithEpoch(time.Now().Add(day))},
		"no time left":                    {Layout: mustLayout(t, "time:20,seq:12")},
	} {
		if _, err := New(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want an error with %q", err, want)
		}
	}
}
