package app

import (
	"io"
	"strconv"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// startApp runs the whole server within the test's process.
func startApp(t *testing.T, disk vfs.FS, flags ...string) (*app, *testkit.Conn) {
	t.Helper()
	defaults := []string{"--port", harness.FreePort(), "--http-addr", "off", "--dir", "/data"}
	config, err := conf.Load(append(defaults, flags...), nil)
	testkit.Must(t, err)
	a := newApp(config, io.Discard)
	a.disk = disk
	t.Cleanup(func() { testkit.Must(t, a.stop()) })
	testkit.Must(t, a.start(t.Context()))
	return a, a.dial(t)
}

func (a *app) dial(t *testing.T) *testkit.Conn {
	return testkit.Dial(t, harness.Loopback(strconv.Itoa(a.config.Port)))
}
