//go:build unix

package faults

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/testkit/testetcd"
)

// fillQuota has another user fill etcd, and an operator mend it as the manual says.
func fillQuota(w *world, _ *rand.Rand, _, _ *server) {
	w.leader()
	ctx, cancel := context.WithTimeout(w.t.Context(), 4*testkit.Patience)
	defer cancel()
	testkit.Must(w.t, testetcd.FillQuota(ctx, w.admin))
	time.Sleep(pastLease)
	testkit.Must(w.t, testetcd.Compact(ctx, w.admin))
	// A member that is behind may not have compacted yet. Its file then stays large.
	testkit.Eventually(w.t, "etcd has room", func() bool {
		return testetcd.Defragment(ctx, w.admin) == nil && w.hasRoom(ctx)
	})
	testkit.Must(w.t, testetcd.Disarm(ctx, w.admin))
	w.leader()
}

func (w *world) hasRoom(ctx context.Context) bool {
	for _, m := range w.members {
		status, err := w.admin.Status(ctx, m.address)
		if err != nil || status.DbSize > quota/2 {
			return false
		}
	}
	return true
}
