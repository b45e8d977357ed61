package ranges

import (
	"context"
	"slices"
	"time"

	"github.com/nextid-project/nextid/internal/syncx"
)

const (
	idlePeriod  = 10 * time.Second
	refillPause = 100 * time.Millisecond
	// gatherTime lets many counters share a refill's sync. Each still has half its range when it falls due.
	gatherTime = 20 * time.Millisecond
)

// A Store runs the transactions of a Table's work in the background, each on up to BatchSize names.
type Store struct {
	BatchSize int
	// Refill reserves the next ranges and renews the leases, with [Table.Refill].
	Refill func(ctx context.Context, names []string) error
	// HandBack unloads counters with [Table.Drop], and gives up the values that they have not used.
	HandBack func(ctx context.Context, names []string) error
}

// Start begins to refill the counters that are busy, and to unload those that are idle.
func (t *Table) Start(store Store) {
	ctx, stop := context.WithCancel(context.Background())
	t.store, t.stop = store, stop
	t.workers.Go(func() { t.keepRefilled(ctx) })
	t.workers.Go(func() {
		for syncx.Sleep(ctx, idlePeriod) {
			_ = t.unload(ctx, (*Counter).isIdle) // Those that stay loaded are tried again.
		}
	})
}

// Close follows Start, and hands back all that is reserved. No command may be running.
func (t *Table) Close() error {
	t.stop()
	t.workers.Wait()
	return t.unload(context.Background(), func(*Counter) bool { return true })
}

func (t *Table) keepRefilled(ctx context.Context) {
	for {
		select {
		case <-t.hasDue:
			t.refillDue(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// refillDue works while the counters serve what they have.
func (t *Table) refillDue(ctx context.Context) {
	for ctx.Err() == nil {
		names := t.takeDue(t.store.BatchSize)
		if len(names) == 0 {
			return
		}
		err := t.store.Refill(ctx, names)
		if err != nil { // The engine has logged why. The next request after the pause asks again.
			syncx.Sleep(ctx, refillPause)
		}
		t.endRefills(names)
		if len(names) < t.store.BatchSize {
			t.gather(ctx)
		}
	}
}

// gather ends early if a client is waiting for a refill.
func (t *Table) gather(ctx context.Context) {
	select {
	case <-time.After(gatherTime):
	case <-t.hasWaiter:
	case <-ctx.Done():
	}
}

func (t *Table) unload(ctx context.Context, isChosen func(*Counter) bool) error {
	var names []string
	for name, c := range t.Loaded {
		if isChosen(c) {
			names = append(names, name)
		}
	}
	for some := range slices.Chunk(names, t.store.BatchSize) {
		if err := t.store.HandBack(ctx, some); err != nil {
			return err
		}
	}
	return nil
}
