// Package ledger gives a family serializable transactions over its own part of the store.
//
// One goroutine runs a server's changes in order, in batches that share a
// commit. Each commit rewrites the ledger's head, and holds only if that is
// unchanged. So whatever a batch read or scanned is still true when it commits,
// on any number of servers, and a change is plain serial code.
package ledger

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/clock"
	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/workqueue"
)

// A Name is what a ledger holds. With a slash, it starts all the ledger's keys.
type Name string

func (n Name) headKey() string { return string(n) + "/head" }
func (n Name) turnKey() string { return string(n) + "/turn" }

// Options set up a Ledger.
type Options struct {
	Store store.Store
	Clock *clock.Clock
	// Shared is set if other servers use the Store.
	Shared bool
	// Space bounds what Tx.Charge allows, unless it is 0.
	Space int64
	// Timeout bounds a change's wait for its turn.
	Timeout time.Duration
}

// A Ledger is one family's records.
type Ledger struct {
	Options
	name Name
	self string // marks this server's turns

	queue   *workqueue.Queue[*change]
	usage   atomic.Pointer[Usage]
	stop    context.CancelFunc
	workers sync.WaitGroup

	shift    clock.Time  // the head's, which on a single server never changes
	last     store.Entry // the head, if the writer is sure of it
	lastHead head
}

// The head is the record that every commit rewrites.
type head struct {
	// Time is the last commit's. The ledger's time is the clock's plus Shift, and never goes back.
	Time  clock.Time `json:"time_ms"`
	Shift clock.Time `json:"shift_ms,omitempty"`
	Usage
	// Midway asks other servers to wait, since a change has more commits to make.
	Midway bool `json:"midway,omitempty"`
	// Origin is the data folder that the ledger came from, and Moving is set until all of it has.
	Origin string `json:"origin,omitempty"`
	Moving bool   `json:"moving,omitempty"`
}

// Open starts the writer.
func Open(ctx context.Context, name Name, options Options) (*Ledger, error) {
	h, _, err := store.GetJSON[head](ctx, options.Store, name.headKey())
	if err != nil {
		return nil, fmt.Errorf("cannot read the %s: %w", name, err)
	}
	options.Clock.CatchUp(h.Time - h.Shift)
	l := &Ledger{Options: options, name: name, self: rand.Text(), shift: h.Shift, queue: workqueue.New[*change](options.Timeout)}
	l.usage.Store(&h.Usage)
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.workers.Go(func() { l.queue.Serve(l.writeBatch) })
	if l.Shared {
		l.workers.Go(func() { l.followUsage(ctx) })
	}
	return l, nil
}

// Close waits for the batch in progress, and refuses later changes.
func (l *Ledger) Close() error {
	l.queue.Close()
	l.stop()
	l.workers.Wait()
	return nil
}

// A change is a body to run in a Tx, and its outcome.
type change struct {
	body func(*Tx) error
	err  error
	then []func()
}

// outcome is the error of a change that the queue has answered.
func (c *change) outcome(refusal error) error {
	if refusal != nil {
		return fmt.Errorf("%w: %w", store.ErrUnavailable, refusal)
	}
	return c.err
}

// Change runs a body, and returns once what it changed is durable. If it fails,
// it has changed nothing. It may be run more than once, on another goroutine, and must not wait.
func (l *Ledger) Change(body func(*Tx) error) error {
	c := &change{body: body}
	return c.outcome(l.queue.Do(context.Background(), c))
}

// View runs a body that only reads, without queueing. Others may commit between two of its reads.
func (l *Ledger) View(ctx context.Context, body func(*Tx) error) error {
	tx := l.newTx(ctx, false)
	if !l.Shared {
		tx.begin(store.Entry{}, head{Shift: l.shift})
	}
	return tx.run(body)
}

var errMoving = command.TryAgain.Errorf("a single server's data is being moved in; if `nextid cluster move` was cut short, run it again")
