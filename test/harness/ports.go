package harness

import (
	"net"
	"os"
	"strconv"
	"sync"
)

// These ports lie below the range that outgoing connections draw from, so one stays free across a restart.
const (
	firstPort = 12000
	portCount = 20000
	blockSize = 50
)

// A portPool gives out ports that no other pool will, even in another process. go test runs several packages at once,
// and one must not take the port of a server that another has yet to start, or has just killed.
type portPool struct {
	mu   sync.Mutex
	next int
	// claims listen on the first port of each block that is this pool's, until the process ends.
	claims map[int]net.Listener
}

var ports = newPortPool(os.Getpid() * blockSize)

func newPortPool(start int) *portPool { return &portPool{next: start, claims: map[int]net.Listener{}} }

// FreePort returns a loopback port that nothing listens on, and that no other test will take.
func FreePort() string { return ports.take() }

func (p *portPool) take() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for range portCount {
		p.next++
		port := firstPort + p.next%portCount
		if !p.claim(port - port%blockSize) {
			continue
		}
		listener, err := listen(port)
		if err == nil && listener.Close() == nil {
			return strconv.Itoa(port)
		}
	}
	panic("all the ports for tests are taken")
}

// claim reports whether a block is this pool's.
func (p *portPool) claim(block int) bool {
	if p.claims[block] != nil {
		return true
	}
	listener, err := listen(block)
	if err != nil {
		return false
	}
	p.claims[block] = listener
	return true
}

func listen(port int) (net.Listener, error) { return net.Listen("tcp", Loopback(strconv.Itoa(port))) }

// Loopback is the address of a port on this machine.
func Loopback(port string) string { return "127.0.0.1:" + port }
