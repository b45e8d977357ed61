//go:build steppedclock

package app

import (
	"os"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
)

// machine, in the build that tests use, has a wall clock that adds the duration in the
// file that STEPPED_CLOCK_FILE names. So they can step one server's clock, and no other.
func machine() clock.Machine {
	path := os.Getenv("STEPPED_CLOCK_FILE")
	return clock.Machine{Boot: os.Getenv("STEPPED_CLOCK_BOOT"), Wall: func() time.Time {
		text, _ := os.ReadFile(path) // With no file, the offset is 0.
		offset, _ := time.ParseDuration(string(text))
		return time.Now().Add(offset)
	}}
}
