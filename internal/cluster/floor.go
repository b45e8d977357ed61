package cluster

import (
	"context"
	"time"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/engine"
)

// FloorKey holds the Floor.
const FloorKey = "cluster/floor"

// A Floor is below every ID that any node may issue from now on.
type Floor struct {
	MinID int64 `json:"min_id,string"`
}

// RaiseFloor makes all IDs from now on larger than minID.
func RaiseFloor(ctx context.Context, e engine.Engine, minID int64) error {
	_, err := update(ctx, e, FloorKey, func(f *Floor) error {
		f.MinID = max(f.MinID, minID)
		return nil
	})
	return err
}

// IDAt returns the first ID of the tick that holds t. A time outside the layout's range counts as its nearest end.
func IDAt(layout generator.Layout, t time.Time) int64 {
	if !t.Before(layout.End()) {
		t = layout.End().Add(-1)
	}
	id, _ := layout.FirstID(t) // Before the epoch, 0 is right.
	return id
}

// Later is the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
