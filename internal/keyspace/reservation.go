package keyspace

import (
	"context"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/syncx"
)

// longestReservation is above any lease on a range. Only a wild clock makes a longer one.
const longestReservation = 4 * time.Second

// AwaitReservation waits until a record's Reserved time has passed, or the context ends.
func AwaitReservation(ctx context.Context, c *clock.Clock, reserved Time) {
	syncx.Sleep(ctx, min(c.Until(reserved+1), longestReservation))
}
