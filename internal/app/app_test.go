package app

import (
	"io"
	"testing"

	"github.com/nextid-project/nextid/conf"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

// startApp runs the whole server within the test's process.
func startApp(t *testing.T, flags ...string) (*app, *testkit.Conn) {
	port := harness.FreePort()
	config, err := conf.Load(append(flags, "--port", port, "--http-addr", "off", "--dir", t.TempDir()), nil)
	testkit.Must(t, err)
	a := newApp(config, io.Discard)
	t.Cleanup(func() { testkit.Must(t, a.stop()) })
	testkit.Must(t, a.start(t.Context()))
	return a, testkit.Dial(t, harness.Loopback(port))
}
