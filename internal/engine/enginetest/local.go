// Package enginetest has the suite that every engine must pass, and an engine for the tests of features.
package enginetest

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine/local"
	"github.com/nextid-project/nextid/internal/testkit"
)

// LocalOptions are those of a new store on a file system.
func LocalOptions(fs vfs.FS, c *clock.Clock) local.Options {
	return local.Options{
		FS: fs, Dir: "store", Create: true,
		Memory: 64 << 20, BlockCache: 24 << 20,
		Clock: c, Timeout: time.Minute, Logger: testkit.Quiet,
	}
}

// Local opens an empty engine in memory, until the test ends. The clock may be nil.
// Inside a synctest bubble, the clock must be made in the bubble too.
func Local(t testing.TB, c *clock.Clock) *local.Engine {
	t.Helper()
	return OpenLocal(t, LocalOptions(vfs.NewMem(), c))
}

// OpenLocal opens an engine until the test ends.
func OpenLocal(t testing.TB, options local.Options) *local.Engine {
	t.Helper()
	e, err := local.Open(options)
	testkit.Must(t, err)
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Errorf("closing the engine: %v", err)
		}
	})
	return e
}
