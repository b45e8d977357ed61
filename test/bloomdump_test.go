package test

import (
	"encoding/binary"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/redcon"

	"github.com/nextid-project/nextid/internal/testkit"
)

// Before 2.2.19, 2.4.8 and 2.6.11, RedisBloom checks only that a header is as long as its count of layers says.
func TestOldRedisBloomRefusesOurDumps(t *testing.T) {
	t.Parallel()
	c, all := startNode(t).dial(), items("item", 1000)
	addAll(c, "from", all)
	chunks := dump(c, "from")
	header := chunks[0][1]
	longest := 20 + 53*int(binary.LittleEndian.Uint32([]byte(header[8:])))
	if len(header) <= longest {
		t.Fatalf("RedisBloom would take a header of %d bytes", len(header))
	}
	for key, first := range map[string]string{"current": header, "released": header[:longest]} {
		chunks[0][1] = first
		for _, chunk := range chunks {
			expectReply(t, load(c, key, chunk), "+OK")
		}
		hasAll(t, c, key, all)
	}
	for _, damaged := range []string{header[:len(header)-1], header + "x", header[:longest] + "others"} {
		expectReply(t, load(c, "damaged", []string{"1", damaged}), "-ERR received bad data")
	}
}

func TestImportLoadsOnlyIntoNextid(t *testing.T) {
	t.Parallel()
	address, listening := freeAddress(), make(chan error, 1)
	agreeable := redcon.NewServer(address, func(conn redcon.Conn, request redcon.Command) {
		if strings.EqualFold(string(request.Args[0]), "HELLO") {
			conn.WriteError("ERR unknown command")
		} else {
			conn.WriteString("OK")
		}
	}, nil, nil)
	go func() { _ = agreeable.ListenServeAndSignal(listening) }()
	testkit.Must(t, <-listening)
	defer agreeable.Close()
	file := filepath.Join(fixtures, "format-1.filter")
	newNode(t).exits(1, "is not nextid", "bloom", "import", "f", file, "--server", address)
}
