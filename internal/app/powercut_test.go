package app

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// describeKeys is all that the commands of the test below can change.
func describeKeys(c *testkit.Conn) string {
	var state strings.Builder
	for _, key := range []string{"a", "b", "c"} {
		state.WriteString(key + c.Do("TYPE", key).String() + c.Do("MGET", key).String() +
			c.Do("BF.MEXISTS", key, "1", "2", "3", "4").String() + c.Do("PEXPIRETIME", key).String() + " ")
	}
	return state.String()
}

// A history is the states that some commands led through, and a disk cut off at each sync along the way.
type history struct {
	states []string
	cuts   []powerCut
}

type powerCut struct {
	disk         *testkit.Disk
	acknowledged int // commands
}

func recordHistory(t *testing.T, describe func(*testkit.Conn) string, commands []string, flags ...string) *history {
	disk := testkit.NewDisk()
	a, c := startApp(t, disk, flags...)
	h := &history{states: []string{describe(c)}}
	var mu sync.Mutex
	cut := func(string) {
		mu.Lock()
		defer mu.Unlock()
		for _, keep := range []int{0, 50, 100} {
			h.cuts = append(h.cuts, powerCut{disk.AfterPowerCut(keep, uint64(len(h.cuts))), len(h.states) - 1})
		}
	}
	disk.BeforeSync.Store(&cut)
	for _, command := range commands {
		c.Send(strings.ReplaceAll(command, "; ", "\r\n") + "\r\n")
		for range strings.SplitSeq(command, "; ") {
			if reply := c.Receive(); reply.Kind == '-' {
				t.Fatalf("%s: %v", command, reply)
			}
		}
		state := describe(c)
		mu.Lock()
		h.states = append(h.states, state)
		mu.Unlock()
		cut("")
	}
	disk.BeforeSync.Store(nil)
	testkit.Must(t, a.stop())
	return h
}

func TestPowerCutLeavesKeysAndFiltersAgreeing(t *testing.T) {
	commands := []string{
		"BF.RESERVE a 1e-9 1", "BF.ADD a 1", "BF.ADD a 2", "RENAME a b",
		"BF.RESERVE a 1e-9 10", "BF.ADD a 3", "BF.ADD b 4", "PEXPIREAT b 4000000000000", "RENAME a b",
		"SET c text", "RENAME c a", "RENAME b a", "DEL a",
		"BF.RESERVE a 1e-9 10", "BF.ADD a 4", "MULTI; SET b 1; SET c 2; RENAME a b; EXEC", "SET b over",
		"BF.RESERVE a 1e-9 10", "BF.ADD a 1", "EXPIRE a -1",
	}
	h := recordHistory(t, describeKeys, commands, "--bloom-fsync", "always")
	for _, cut := range h.cuts {
		a, c := startApp(t, cut.disk)
		// The command that was running may have had its effect, but nothing else may differ.
		allowed := h.states[cut.acknowledged:min(cut.acknowledged+2, len(h.states))]
		if got := describeKeys(c); !slices.Contains(allowed, got) {
			t.Fatalf("cut after %q\n got %s\nwant %s",
				commands[:cut.acknowledged], got, strings.Join(allowed, "\n  or "))
		}
		testkit.Must(t, c.Close())
		testkit.Must(t, a.stop())
	}
	t.Logf("%d cuts", len(h.cuts))
}

// Each command waits for any refill that it starts, so the cuts fall at every step of each.
func TestPowerCutRepeatsNoValue(t *testing.T) {
	commands := slices.Concat(
		[]string{"SEQ.CREATE exact CACHE 1"},
		slices.Repeat([]string{"INCRBY s 9", "INCR exact"}, 8),
		[]string{"SET s 5000", "EXPIRE s 100000", "MULTI; INCR s; INCR exact; EXEC", "INCRBY s 100000"},
		slices.Repeat([]string{"INCRBY s 70000"}, 12),
	)
	h := recordHistory(t, func(c *testkit.Conn) string {
		time.Sleep(2 * time.Millisecond)
		return c.Do("GET", "s").Text + " " + c.Do("GET", "exact").Text
	}, commands)
	for _, cut := range h.cuts {
		var given, givenExact int64
		_, err := fmt.Sscan(h.states[cut.acknowledged], &given, &givenExact)
		testkit.Must(t, err)
		a, c := startApp(t, cut.disk)
		next, exact := c.Int("INCR", "s"), c.Int("INCR", "exact")
		if next <= given || exact <= givenExact || exact > max(givenExact, 0)+2 {
			t.Fatalf("cut after %q: got %d and %d, after %d and %d",
				commands[:cut.acknowledged], next, exact, given, givenExact)
		}
		testkit.Must(t, errors.Join(c.Close(), a.stop()))
	}
	t.Logf("%d cuts", len(h.cuts))
}

// The filter "live" always has the item. A cut must never find it gone, under the lazier policy too.
func TestPowerCutNeverLosesAReplacedFilter(t *testing.T) {
	var commands []string
	for _, steps := range []string{
		"BF.RESERVE new 0.01 100; BF.ADD new item; RENAME new live",
		"BF.RESERVE new 0.01 100; BF.MERGE new live; RENAME new live",
	} {
		commands = slices.Concat(commands, strings.Split(steps, "; "), []string{steps, "MULTI; " + steps + "; EXEC"})
	}
	setUp := []string{"BF.ADD first item", "RENAME first live"}
	h := recordHistory(t, func(*testkit.Conn) string { return "" }, append(setUp, commands...))
	for _, cut := range h.cuts {
		if cut.acknowledged >= len(setUp) {
			a, c := startApp(t, cut.disk)
			if c.Int("BF.EXISTS", "live", "item") != 1 {
				t.Fatalf("the item is lost by a cut after %q", commands[:cut.acknowledged-len(setUp)])
			}
			testkit.Must(t, errors.Join(c.Close(), a.stop()))
		}
	}
}
