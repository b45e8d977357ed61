package harness

import "testing"

func TestPoolsNeverShareAPort(t *testing.T) {
	pools, taken := []*portPool{newPortPool(0), newPortPool(0)}, map[string]bool{}
	for i := range 6 * blockSize {
		port := pools[i%2].take()
		if taken[port] {
			t.Fatalf("port %s was given out twice", port)
		}
		taken[port] = true
	}
}
