package ledger

import (
	"iter"
	"slices"
	"sync/atomic"

	"github.com/nextid-project/nextid/internal/command"
)

// A Handler is a command that runs within a Tx, where it writes its reply.
type Handler func(*command.Call, *Tx) error

// batchClient is the Client of the commands that Submit runs. It is how Update finds their Tx.
type batchClient struct {
	command.Client
	tx *Tx
}

// Updating makes a Spec's Run from a handler that may change things, as the
// body of a Change. If the Spec names the Ledger as its Batcher, it needs no goroutine.
func (l *Ledger) Updating(handler Handler) func(*command.Call) error {
	return func(call *command.Call) error {
		if client, isBatched := call.Client.(*batchClient); isBatched {
			return handler(call, client.tx)
		}
		if _, err := call.Block(); err != nil {
			return err
		}
		start := call.Reply.Len()
		return l.Change(func(tx *Tx) error {
			call.Reply.Truncate(start)
			return handler(call, tx)
		})
	}
}

// Viewing makes a Spec's Run from a handler that only reads, as the body of a View.
func (l *Ledger) Viewing(handler Handler) func(*command.Call) error {
	return func(call *command.Call) error {
		ctx, err := call.Block()
		if err != nil {
			return err
		}
		return l.View(ctx, func(tx *Tx) error { return handler(call, tx) })
	}
}

// Submit implements [command.Batcher].
func (l *Ledger) Submit(call *command.Call, offered iter.Seq[command.Step], done func(taken []command.Step, ran bool)) {
	client := &batchClient{Client: call.Client}
	inner := &command.Call{Client: client, Reply: &command.Reply{RESP3: call.Reply.RESP3}, Now: call.Now}
	steps := slices.Collect(offered)
	changes := make([]*change, len(steps))
	for i := range steps {
		step := &steps[i]
		changes[i] = &change{body: func(tx *Tx) error {
			client.tx, inner.Reply.Buffer = tx, step.Reply[:0]
			err := inner.Run(step.Command, step.Words)
			step.Reply = inner.Reply.Buffer
			return err
		}}
	}
	var answered atomic.Int64
	l.queue.SubmitAll(changes, func(i int, refusal error) {
		if steps[i].Err = changes[i].outcome(refusal); steps[i].Err != nil {
			steps[i].Reply = nil
		}
		if answered.Add(1) == int64(len(steps)) {
			done(steps, true)
		}
	})
}
