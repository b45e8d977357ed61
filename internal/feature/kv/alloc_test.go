//go:build !race

// The race detector makes a sync.Pool drop what it is given.

package kv

import (
	"testing"
	"testing/synctest"

	"github.com/nextid-project/nextid/internal/testkit"
)

func TestGetStaysOnTheLoopAndAllocatesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t)
		_, err := s.OnLoop("SET", "k", "v", "NX", "PX", "1000")()
		testkit.Must(t, err)
		for key, want := range map[string]string{"k": "$1\r\nv\r\n", "absent": "$-1\r\n"} {
			get := s.OnLoop("GET", key)
			allocations := testing.AllocsPerRun(1000, func() {
				reply, err := get()
				if string(reply) != want || err != nil {
					t.Fatalf("got %q, %v", reply, err)
				}
			})
			if allocations > 0 {
				t.Errorf("GET %s allocates %v times", key, allocations)
			}
		}
	})
}
