package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
)

// A visitor sends each request at most once. When a connection that it has reused breaks,
// http.Transport sends a GET again without a word, which hides the visit that the first one spent.
type visitor struct {
	site   string
	conn   net.Conn
	reader *bufio.Reader
}

// open keeps its connection until that breaks, as a browser does.
func (v *visitor) open(key string) (status int, err error) {
	if v.conn == nil {
		if v.conn, err = net.Dial("tcp", v.site); err != nil {
			return 0, err
		}
		v.reader = bufio.NewReader(v.conn)
	}
	if status, err = v.exchange(key); err != nil {
		v.hangUp()
	}
	return status, err
}

func (v *visitor) exchange(key string) (status int, err error) {
	_ = v.conn.SetDeadline(time.Now().Add(testkit.Patience)) // The write reports a closed connection.
	_, err = fmt.Fprintf(v.conn, "GET /%s HTTP/1.1\r\nHost: %s\r\n\r\n", key, v.site)
	if err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(v.reader, nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

func (v *visitor) hangUp() {
	if v.conn != nil {
		_ = v.conn.Close()
		v.conn = nil
	}
}

// spendVisits has many visitors open a link until it has ended, and counts the redirects, and the
// requests whose answer was lost.
// A visitor's later failures in one outage do not count, since those requests reached no server.
func spendVisits(nodes []linkNode, key string, meanwhile func(redirects *atomic.Int64)) (redirects, lost int64) {
	var served, cutOff atomic.Int64
	var visitors sync.WaitGroup
	for i := range 8 {
		visitors.Go(func() {
			v := visitor{site: nodes[i%len(nodes)].site}
			defer v.hangUp()
			for wasUp := true; ; {
				status, err := v.open(key)
				switch {
				case status == http.StatusGone:
					return
				case status == http.StatusFound:
					served.Add(1)
				case wasUp:
					cutOff.Add(1)
				default:
					time.Sleep(time.Millisecond) // The server needs a core to start on.
				}
				wasUp = err == nil
			}
		})
	}
	meanwhile(&served)
	visitors.Wait()
	return served.Load(), cutOff.Load()
}
