package offline

import (
	"context"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/engine"
)

// ResumeClock goes on from the Reading in an engine, by which the deadlines there are to be judged.
func ResumeClock(ctx context.Context, e engine.Engine, c *clock.Clock) error {
	last, _, err := engine.Load[clock.Reading](ctx, e, clock.Key)
	if err == nil {
		c.Resume(last)
	}
	return err
}
