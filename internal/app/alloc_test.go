//go:build !race

package app

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/nextid-project/nextid/internal/testkit"
)

// This counts all that the server allocates, from the socket and back.
func TestHotCommandsAllocateNothing(t *testing.T) {
	for _, driver := range []string{"--event-loops=1", "--event-loops=0"} {
		_, c := startApp(t, vfs.Default, driver, "--layout", "time:41,seq:16,shard:6", "--dir", t.TempDir())
		key := strings.Repeat("k", 100)
		c.Script("BF.RESERVE " + key + " 0.01 100000 -> +OK\nEXPIRE " + key + " 1000 -> :1")
		for _, request := range []string{
			"NEXTID", "NEXTID KEY user:1 FORMAT BASE62", "NEXTIDS 100 SHARD 3 FORMAT INT",
			"INCR " + key + "s", "INCRBY " + key + "s 7",
			"BF.ADD " + key + " ####", "BF.EXISTS " + key + " ####", "BF.EXISTS absent a", "BF.MADD " + key + " a ####",
		} {
			pipeline := []byte(strings.Repeat(testkit.Request(strings.Fields(request)...), 4) + "PING\r\n")
			replies := make([]byte, 64<<10)
			item, round := bytes.Index(pipeline, []byte("####")), uint32(len(request))<<16
			allocs := testing.AllocsPerRun(500, func() {
				round++
				if item > 0 {
					binary.BigEndian.PutUint32(pipeline[item:], round)
				}
				_, err := c.Write(pipeline)
				for got, n := 0, 0; err == nil && !bytes.HasSuffix(replies[:got], []byte("+PONG\r\n")); got += n {
					n, err = io.ReadAtLeast(c.Conn, replies[got:], 1)
				}
				if err != nil || replies[0] == '-' {
					t.Fatalf("%s: %v %.80s", request, err, replies)
				}
			})
			if allocs != 0 {
				t.Errorf("%s %s: %v allocations", driver, request, allocs)
			}
		}
	}
}
