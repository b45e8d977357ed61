//go:build steppedclock

package app

import (
	"os"
	"time"
)

// wallClock, in the build that tests use, adds the duration in the file that
// STEPPED_CLOCK_FILE names. So they can step one server's clock, and no other.
func wallClock() func() time.Time {
	path := os.Getenv("STEPPED_CLOCK_FILE")
	return func() time.Time {
		text, _ := os.ReadFile(path) // With no file, the offset is 0.
		offset, _ := time.ParseDuration(string(text))
		return time.Now().Add(offset)
	}
}
