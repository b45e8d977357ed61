//go:build steppedclock

package app

import (
	"os"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
)

// In the build that tests use, the wall clock adds the duration in the file that STEPPED_CLOCK_FILE names.
// So they can step one server's clock, and no other.
func init() {
	path := os.Getenv("STEPPED_CLOCK_FILE")
	machine = clock.Machine{Boot: os.Getenv("STEPPED_CLOCK_BOOT"), Wall: func() time.Time {
		text, _ := os.ReadFile(path) // With no file, the offset is 0.
		offset, _ := time.ParseDuration(string(text))
		return time.Now().Add(offset)
	}}
}
