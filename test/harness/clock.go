package harness

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A Clock is the wall clock of a server that was built with the steppedclock tag.
type Clock struct{ file string }

// ClockIn keeps a Clock in a folder. It shows the true time until it is set.
func ClockIn(dir string) Clock { return Clock{filepath.Join(dir, "clock")} }

// Variable is for the server's environment.
func (c Clock) Variable() string { return "STEPPED_CLOCK_FILE=" + c.file }

// Set puts the Clock at an offset from the true time. The server never sees half a file.
func (c Clock) Set(offset time.Duration) error {
	if err := os.WriteFile(c.file+".new", []byte(offset.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(c.file+".new", c.file)
}

// Offset is the last that was set.
func (c Clock) Offset() time.Duration {
	text, _ := os.ReadFile(c.file) // With no file, the offset is 0.
	offset, _ := time.ParseDuration(strings.TrimSpace(string(text)))
	return offset
}
