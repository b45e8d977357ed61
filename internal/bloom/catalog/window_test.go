package catalog_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/testkit"
)

// boot starts a machine now, with its wall clock off by so much.
func boot(name string, wrong time.Duration) clock.Machine {
	booted := time.Now()
	return clock.Machine{
		Boot:   name,
		Wall:   func() time.Time { return time.Now().Add(wrong) },
		Uptime: func() clock.Time { return clock.Of(time.Since(booted)) },
	}
}

func startOn(t *testing.T, machine clock.Machine, disk *testkit.Disk) fixture {
	f, err := openOn(t, machine, disk, 1<<30, nil)
	testkit.Must(t, err)
	return f
}

func TestAWindowForgetsAndAnAddRefreshes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startOn(t, boot("first", 0), testkit.NewDisk())
		f.Script("BF.RESERVE w 0.0001 100 WINDOW 4000 -> +OK")
		memory := f.Info("filters_memory_bytes")
		time.Sleep(999 * time.Millisecond)
		f.Script("BF.MADD w once again again -> [:1 :1 :0]")
		time.Sleep(2 * time.Second)
		f.Script("BF.ADD w again -> :0\nBF.CARD w -> :2\nBF.INFO w FILTERS -> [:2]\nBF.INFO w CAPACITY -> [:100]")
		time.Sleep(2 * time.Second)
		f.Script("BF.MEXISTS w once again -> [:1 :1]")
		time.Sleep(time.Millisecond)
		f.Script("BF.MEXISTS w once again -> [:0 :1]\nBF.CARD w -> :1")
		time.Sleep(3 * time.Second)
		stats := f.Do("BF.STATS", "w")
		for field, want := range map[string]string{"items": "0", "fill": "0", "layers": "0", "window_ms": "4000"} {
			testkit.Equal(t, stats.Field(field).Text, want)
		}
		f.Script("BF.EXISTS w again -> :0\nBF.ADD w again -> :1")
		testkit.Equal(t, f.Info("filters_memory_bytes"), memory)

		for i := range 1000 {
			f.Do("BF.ADD", "w", fmt.Sprint(i))
		}
		testkit.Equal(t, f.Info("filters_memory_bytes") != memory, true)
		time.Sleep(2 * time.Second)
		f.Script("BF.ADD w late -> :1")
		time.Sleep(4 * time.Second) // The burst is freed with no add to prompt that.
		testkit.Equal(t, f.Info("filters_memory_bytes"), memory)
	})
}

func TestWhatAWindowRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start(t, testkit.NewDisk(), nil).Script(`
			BF.RESERVE w 0.01 100 WINDOW 0                -> -ERR value is not…WINDOW takes from 10 to…
			BF.RESERVE w 0.01 100 WINDOW 1d               -> -ERR…
			BF.RESERVE w 0.01 100 WINDOW 1000 NONSCALING  -> -ERR WINDOW sizes its own layers…
			BF.RESERVE w 0.01 100 WINDOW 1000 EXPANSION 2 -> -ERR WINDOW sizes its own layers…
			BF.RESERVE w 0.01 1000000000 WINDOW 1000      -> -OOM…
			BF.RESERVE w 0.01 100 window 1000             -> +OK
			BF.ADD plain x                                -> :1
			BF.SCANDUMP w 0                               -> -ERR a filter with WINDOW cannot…
			BF.EXPORT w                                   -> -ERR a filter with WINDOW cannot…
			BF.LOADCHUNK w 2 x                            -> -ERR a filter with WINDOW cannot…
			BF.MERGE w plain                              -> -ERR a filter with WINDOW cannot…
			BF.MERGE new w                                -> -ERR a filter with WINDOW cannot…`)
	})
}

func TestAWindowKeepsItsTimeThroughARestart(t *testing.T) {
	const day = 24 * time.Hour
	// The item is added at 0 s, and the server is down from 2 s until 30 s. The window is 100 s.
	for name, c := range map[string]struct {
		rebootsAt, wrong, goneAt time.Duration
	}{
		"in one boot":                    {0, 0, 125 * time.Second},
		"in one boot, the clock ahead":   {0, day, 125 * time.Second},
		"in one boot, the clock behind":  {0, -day, 125 * time.Second},
		"after a reboot":                 {20 * time.Second, 0, 145 * time.Second},
		"after a reboot, the clock wild": {20 * time.Second, day, 145 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, machine, disk := time.Now(), boot("first", 0), testkit.NewDisk()
				sleepUntil := func(at time.Duration) { time.Sleep(time.Until(began.Add(at))) }
				startOn(t, machine, disk).Script("BF.RESERVE w 0.01 100 WINDOW 100000 -> +OK\nBF.ADD w x -> :1")
				sleepUntil(2 * time.Second)
				disk, machine.Wall = disk.AfterPowerCut(0, 0), boot("", c.wrong).Wall
				if c.rebootsAt > 0 {
					sleepUntil(c.rebootsAt)
					machine = boot("second", c.wrong)
				}
				sleepUntil(30 * time.Second)
				f := startOn(t, machine, disk)
				sleepUntil(c.goneAt - time.Millisecond)
				f.Script("BF.EXISTS w x -> :1")
				sleepUntil(c.goneAt + 2*time.Millisecond)
				f.Script("BF.EXISTS w x -> :0")

				time.Sleep(3 * time.Second) // What it has forgotten by now, no reboot brings back.
				startOn(t, boot("third", -day), disk.AfterPowerCut(0, 0)).Script("BF.EXISTS w x -> :0")
			})
		})
	}
}

// The second server takes up an age that is short. The first must not judge that one's adds by its own, which is exact.
func TestAWindowThatPassesBetweenMachinesForgetsNothingEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, disk := boot("first", 0), testkit.NewDisk()
		startOn(t, first, disk).Script("BF.RESERVE w 0.01 100 WINDOW 100000 -> +OK")
		disk = disk.AfterPowerCut(0, 0)
		time.Sleep(50 * time.Second)
		startOn(t, boot("second", 0), disk).Script("BF.ADD w x -> :1")
		f := startOn(t, first, disk.AfterPowerCut(100, 0))
		time.Sleep(100 * time.Second)
		f.Script("BF.EXISTS w x -> :1")
	})
}
