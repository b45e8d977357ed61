package keyspace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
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

// Update runs the part of a command that changes keys. The body may write the
// reply, which is sent once the change is durable. It must not wait, must change
// nothing if it fails, and may use only the keys that the command names.
//
// The body, or the whole handler, may be run more than once, and on another
// goroutine. So any other effect belongs in [Afterwards].
func (k *Keyspace) Update(call *command.Call, body func(*Tx) error) error {
	return k.runCommand(call, true, body)
}

// View is Update for a command that usually only reads. It does not queue behind changes unless it must.
func (k *Keyspace) View(call *command.Call, body func(*Tx) error) error {
	return k.runCommand(call, false, body)
}

// Change is Update for background work on some keys.
func (k *Keyspace) Change(ctx context.Context, names []string, body func(*Tx) error) error {
	return k.run(ctx, &change{names: names, body: body}, true)
}

// Pause runs work between batches, while this server changes no key. It may use the writer's own state.
func (k *Keyspace) Pause(ctx context.Context, work func() error) error {
	return k.run(ctx, &change{alone: true, body: func(*Tx) error { return work() }}, true)
}

func (k *Keyspace) runCommand(call *command.Call, writes bool, body func(*Tx) error) error {
	if member, ok := call.Client.(*transactionClient); ok {
		return body(member.tx)
	}
	ctx, err := call.Block()
	if err != nil {
		return command.ErrMustCommit
	}
	step := command.Step{Command: call.Command, Words: call.Words}
	if home, known := k.route(call, step); known {
		return k.forwardCommand(call, home)
	}
	replyStart := call.Reply.Len()
	c := &change{names: namesIn(step), sideKeys: k.sideKeysIn(step), body: func(tx *Tx) error {
		call.Reply.Truncate(replyStart)
		return body(tx)
	}}
	err = k.run(ctx, c, writes)
	if away, ok := errors.AsType[elsewhere](err); ok {
		call.Reply.Truncate(replyStart)
		return k.forwardCommand(call, away.home)
	}
	if err == nil {
		c.ticket.hold(func() { err = c.tx.steps[0].run(call) })
	}
	return err
}

func namesIn(steps ...command.Step) (names []string) {
	for _, step := range steps {
		for _, key := range step.Command.Keys(step.Words) {
			names = append(names, string(key))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (k *Keyspace) sideKeysIn(steps ...command.Step) (keys []string) {
	for _, step := range steps {
		if k.shared != nil && step.Command.Flags.Has(command.TakesToken) {
			keys = append(keys, k.tokenKeys(string(step.Command.Keys(step.Words)[0]))...)
		}
	}
	return keys
}

// A detour is an error of a change that can succeed once something slow has
// been done, for which the writer must not wait.
type detour interface {
	error
	take(ctx context.Context, k *Keyspace, c *change) error
}

// run makes a change. One that is not expected to write is first tried on the caller's goroutine.
func (k *Keyspace) run(ctx context.Context, c *change, writes bool) error {
	if len(c.names) > maxKeys {
		return errTooManyKeys
	}
	if !writes && len(c.names) <= store.MaxOperations {
		tx := k.newTx(nil)
		tx.load(c.names...)
		if c.attempt(tx); !errors.Is(c.err, errNeedsWriter) {
			if c.err == nil {
				c.ticket = k.takeTicket(tx.steps, c.exclusive)
			}
			return c.err
		}
	}
	const mostDetours = 8
	for range mostDetours {
		err := k.outcome(c, k.queue.Do(ctx, c))
		d, isDetour := errors.AsType[detour](err)
		if !isDetour {
			return err
		}
		if err := d.take(ctx, k, c); err != nil {
			return err
		}
	}
	return errContended
}

// outcome is the error of a change that the queue has answered.
func (k *Keyspace) outcome(c *change, refusal error) error {
	if refusal == nil {
		return c.err
	}
	if trouble := k.trouble.Load(); trouble != nil {
		return command.TryAgain.Errorf("an earlier write is unconfirmed: %v", *trouble)
	}
	return fmt.Errorf("%w: %w", store.ErrUnavailable, refusal)
}

// newTx returns the writer's Tx in a batch, or with nil one that can only read.
func (k *Keyspace) newTx(b *batch) *Tx {
	tx := &Tx{k: k, now: k.clock.Now(), batch: b, slots: slots{}, step: notInTransaction, lastChange: notInTransaction}
	if b != nil && b.read != nil {
		tx.now = b.readAt
	}
	return tx
}
