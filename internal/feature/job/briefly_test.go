package job

import (
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestDurationsAreWrittenBriefly(t *testing.T) {
	for _, text := range []string{"24h", "1h30m", "10m", "1m30s", "1h5s", "20s"} {
		d, err := time.ParseDuration(text)
		testkit.Must(t, err)
		testkit.Equal(t, briefly(d), text)
	}
}
