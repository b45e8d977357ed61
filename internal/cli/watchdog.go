package cli

import (
	"context"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// answerTime is longer than the server waits for its store.
	answerTime    = 10 * time.Second
	shortestGrant = 100 * time.Millisecond
	retryPause    = 50 * time.Millisecond
)

// A loss is a grant that is about to end, or has.
type loss struct {
	cause  error
	killAt time.Time
}

// keepRenewed renews a grant, which is sure to last for ttl from since, at each
// third of that. It gives up at three quarters, which leaves time to stop the work.
func keepRenewed(
	since time.Time, ttl time.Duration, renew func(context.Context) error,
) (lost <-chan loss, stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	losses := make(chan loss, 1)
	go func() {
		for next := since.Add(ttl / 3); syncx.Sleep(ctx, time.Until(next)); {
			asked, giveUp := time.Now(), since.Add(ttl*3/4)
			// A try that hangs must leave time for another.
			attempt, cancel := context.WithTimeout(ctx, min(time.Until(giveUp), ttl/5))
			err := renew(attempt)
			cancel()
			switch {
			case err == nil:
				since, next = asked, asked.Add(ttl/3)
			case isFinal(err): // Another may hold it already.
				losses <- loss{err, time.Now().Add(min(ttl/10, time.Second))}
				return
			case time.Until(giveUp) < retryPause:
				losses <- loss{err, since.Add(ttl * 9 / 10)}
				return
			default:
				next = time.Now().Add(retryPause)
			}
		}
	}()
	return losses, stop
}
