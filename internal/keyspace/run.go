package keyspace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
	"github.com/nextid-project/nextid/internal/workqueue"
)

const notInTransaction = -1

// A laterStep is the part of a command that runs after the commit.
type laterStep struct {
	step  int
	run   func(*command.Call) error
	gates []*Gate
}

// Then leaves the rest of the command, and its reply, for after the commit. Work
// on an Object goes there, since it can be neither undone nor done twice.
func (tx *Tx) Then(run func(*command.Call) error, gates ...*Gate) {
	tx.steps = append(tx.steps, laterStep{tx.step, run, gates})
}

// HasLaterSteps reports whether earlier commands have left work for later.
func (tx *Tx) HasLaterSteps() bool { return len(tx.steps) > 0 }

// Update runs the part of a command that changes keys, and returns once that is
// durable. The body may write the reply. It may be run more than once, and on
// another goroutine. It must not wait, and must change nothing if it fails.
func (k *Keyspace) Update(call *command.Call, body func(*Tx) error) error {
	return k.runCommand(call, true, body)
}

// View is Update for a command that usually only reads. It does not queue behind changes unless it must.
func (k *Keyspace) View(call *command.Call, body func(*Tx) error) error {
	return k.runCommand(call, false, body)
}

// Change is Update for background work.
func (k *Keyspace) Change(ctx context.Context, body func(*Tx) error) error {
	return k.run(ctx, &change{body: body}, true, nil)
}

func (k *Keyspace) runCommand(call *command.Call, writes bool, body func(*Tx) error) error {
	if member, ok := call.Client.(*transactionClient); ok {
		return body(member.tx)
	}
	ctx, err := call.Block()
	if err != nil {
		return command.ErrMustCommit
	}
	replyStart := call.Reply.Len()
	c := &change{body: func(tx *Tx) error {
		call.Reply.Truncate(replyStart)
		return body(tx)
	}}
	if err := k.run(ctx, c, writes, call.Command.Keys(call.Words)); err != nil {
		return err
	}
	c.ticket.hold(func() { err = c.tx.steps[0].run(call) })
	return err
}

// run makes a change. One that is not expected to write is first tried on the caller's goroutine.
func (k *Keyspace) run(ctx context.Context, c *change, writes bool, keys [][]byte) error {
	if len(keys) > maxKeys {
		return errTooManyKeys
	}
	if !writes {
		tx := k.newTx(nil)
		names := make([]string, len(keys))
		for i, key := range keys {
			names[i] = string(key)
		}
		slices.Sort(names)
		tx.load(slices.Compact(names)...)
		if c.attempt(tx); !errors.Is(c.err, errNeedsWriter) {
			if c.err == nil {
				c.ticket = k.takeTicket(tx.steps, c.exclusive)
			}
			return c.outcome()
		}
	}

	job := &workqueue.Job[*change]{Work: c}
	started, err := k.changes.Do(ctx, job)
	if !started {
		if trouble := k.trouble.Load(); trouble != nil {
			return command.TryAgain.Errorf("an earlier write is unconfirmed: %v", *trouble)
		}
		return fmt.Errorf("%w: %w", store.ErrUnavailable, err)
	}
	job.Wait() // The body uses the caller's buffers, and the store's time-out bounds this.
	return c.outcome()
}

func (k *Keyspace) newTx(earlier slots) *Tx {
	return &Tx{k: k, now: k.clock.now(), earlier: earlier, slots: slots{}, isWriter: earlier != nil, step: notInTransaction, lastChange: notInTransaction}
}
