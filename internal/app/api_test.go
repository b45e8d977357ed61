//go:build !race

package app

import (
	"bytes"
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/test/harness"
)

func TestAnIDOverHTTPAllocatesNothing(t *testing.T) {
	address := harness.Loopback(harness.FreePort())
	startApp(t, vfs.Default, "--api-addr", address, "--dir", t.TempDir())
	c := testkit.Dial(t, address)
	request, response := []byte("GET /v1/id HTTP/1.1\r\nHost: "+address+"\r\nAccept: */*\r\n\r\n"), make([]byte, 1024)
	ask := func() {
		_, err := c.Write(request)
		for got, n := 0, 0; err == nil && !bytes.HasSuffix(response[:got], []byte("}\n")); got += n {
			n, err = io.ReadAtLeast(c.Conn, response[got:], 1)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	// The count is the whole process's, which also loads the time zones just after a start.
	testkit.Eventually(t, "a request allocates nothing", func() bool { return testing.AllocsPerRun(200, ask) == 0 })
}
