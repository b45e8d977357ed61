package zones

import (
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestBinarysZonesComeBeforeTheMachines(t *testing.T) {
	const hour = 60 * 60
	// Almaty was six hours ahead of UTC until 2024.
	outdated := func(name string) (*time.Location, error) { return time.FixedZone(name, 6*hour), nil }
	offset := func(name string) int {
		zone, err := findZone(name, outdated)
		testkit.Must(t, err)
		_, seconds := time.Date(2025, 6, 1, 0, 0, 0, 0, zone).Zone()
		return seconds
	}
	t.Setenv("ZONEINFO", "")
	testkit.Equal(t, offset("Asia/Almaty"), 5*hour)
	testkit.Equal(t, offset("asia/almaty"), 5*hour)
	testkit.Equal(t, offset("posix/Asia/Almaty"), 6*hour)
	t.Setenv("ZONEINFO", t.TempDir())
	testkit.Equal(t, offset("Asia/Almaty"), 6*hour)
}

// This fails if a release of Go embeds its zones in another way.
func TestEveryEmbeddedZoneLoads(t *testing.T) {
	t.Parallel()
	zones, err := embeddedZones()
	testkit.Must(t, err)
	if len(zones.File) < 500 {
		t.Fatalf("there are only %d zones", len(zones.File))
	}
	for _, file := range zones.File {
		_, err := embeddedZone(file.Name)
		testkit.Must(t, err)
	}
}
