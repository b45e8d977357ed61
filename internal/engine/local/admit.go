package local

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/diskspace"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	// Pebble stops all writes once this many flushes wait to be compacted.
	mostUncompacted = 72
	// While compactions fail, the last few of those are kept for the essential keys.
	keptUncompacted = 12
	measurePeriod   = 250 * time.Millisecond
)

// admit refuses the writes that would take what the essential keys need. It does not use the disk.
func (e *Engine) admit(writes *engine.Writes) error {
	space, size := e.store.disk.space, int64(writes.Bytes())
	backlog := e.backlog.Load()
	if backlog == nil && space.Allows(size, diskspace.Growth) {
		return nil
	}
	isEssential, use := true, diskspace.Cleanup
	for w := range writes.All {
		if slices.ContainsFunc(e.essential, func(span engine.Range) bool { return span.Has(w.Key) }) {
			continue
		}
		isEssential = false
		if !w.Deleted && !w.Frees {
			use = diskspace.Growth
		}
	}
	switch {
	case isEssential:
		return nil
	case backlog != nil:
		return unavailable(*backlog)
	default:
		return unavailable(space.Check(size, use))
	}
}

func (e *Engine) watchRoom(ctx context.Context) {
	for isLow := false; syncx.Sleep(ctx, measurePeriod); {
		isLow = e.measureRoom(isLow)
	}
}

// measureRoom brings what admit goes by up to date, and logs each change.
func (e *Engine) measureRoom(wasLow bool) (isLow bool) {
	var backlog *error
	failure := e.store.background.compactionFailure()
	if failure != nil && e.store.uncompacted() >= mostUncompacted-keptUncompacted {
		backlog = new(fmt.Errorf("its files cannot be compacted: %w", failure))
	}
	e.backlog.Store(backlog)

	space := e.store.disk.space
	space.Measure()
	err := space.Check(0, diskspace.Growth)
	if err != nil && !wasLow {
		e.log.Error("writes are refused, so that IDs can go on", "error", err)
	} else if err == nil && wasLow {
		e.log.Info("the disk has room again")
	}
	return err != nil
}
