package peer

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
)

// The Redis client takes an empty address for a default one, where some unrelated server may listen.
func TestNothingIsDialledForAServerThatIsDown(t *testing.T) {
	var dialled atomic.Pointer[string]
	pool := NewPool(nil, Dialer{ClusterPort: func(_ context.Context, address string) (net.Conn, error) {
		dialled.Store(&address)
		return nil, errors.New("the test has no network")
	}})
	if _, err := pool.Connect(t.Context(), Contact{}).Ask(t.Context(), []byte("PING")); err == nil {
		t.Error("the request succeeded")
	}
	if address := dialled.Load(); address != nil {
		t.Errorf("it dialled %q", *address)
	}
}
