//go:build unix

package faults

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

var previous = flag.String("faults.previous", "", "the absolute path of an earlier release's binary, to upgrade from")

func TestUpgradeOfASingleServer(t *testing.T) { upgrade(t, 1) }
func TestUpgradeOfACluster(t *testing.T)      { upgrade(t, size) }

// upgrade gives one server after another the new binary, under load. Every second one is killed, and not stopped.
func upgrade(t *testing.T, servers int) {
	if *previous == "" {
		t.Skip("needs -faults.previous")
	}
	binary, err := builtBinary()
	testkit.Must(t, err)
	w := &world{t: t}
	if servers > 1 {
		w.startEtcd(t.TempDir())
	}
	for range servers {
		s := w.newServer(*previous, t.TempDir())
		s.serve()
		w.servers = append(w.servers, s)
	}
	pause := *duration / time.Duration(servers+1)
	upgradeEach := func(*rand.Rand) {
		for i, s := range w.servers {
			time.Sleep(pause)
			if i%2 == 0 {
				s.Stop()
			} else {
				s.Kill()
			}
			s.program = binary
			s.serve()
		}
		time.Sleep(pause)
	}
	w.run(upgradeEach, 2, newIDs(), newSequences(w), newStrings(), newFilters(), newLocks(), newLinks(), newJobs())

	for _, s := range w.servers {
		c := testkit.Dial(t, s.address)
		testkit.Eventually(t, "the earlier release's filters have their copies", func() bool {
			return c.Info("filters_short_of_copies") == "0"
		})
	}
}
