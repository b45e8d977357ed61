package keyspace

import (
	"errors"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

// transactionClient is the Client that a transaction's commands see. It is how Update finds their shared Tx.
type transactionClient struct {
	command.Client
	tx      *Tx
	replies *command.Reply
}

// Reserve counts the replies so far, which will all be copied to the connection's.
func (c *transactionClient) Reserve(size int) error { return c.Client.Reserve(c.replies.Len() + size) }

var errOutOfOrder = errors.New("the commands cannot share a commit and stay in order")

// Transact implements [command.Transactor]. The commands run in order in one
// Tx, and then what they left for later runs in order too, with their Objects held.
//
// Usually that follows the commit. But a key may be changed on the strength of
// such work, as when a filter is filled and then renamed. In a transaction the
// work then goes before the commit, and a pipeline is run one command at a time.
func (k *Keyspace) Transact(call *command.Call, steps []command.Step, isolated bool) error {
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	client := &transactionClient{Client: call.Client, replies: &command.Reply{RESP3: call.Reply.RESP3}}
	inner := &command.Call{Client: client, Reply: client.replies, Now: call.Now}
	spans := make([]struct{ start, end int }, len(steps))
	runStep := func(i int, handler func(*command.Call) error) {
		spans[i].start = inner.Reply.Len()
		steps[i].Err = inner.RunWith(handler, steps[i].Command, steps[i].Words)
		spans[i].end = inner.Reply.Len()
	}

	c := &change{exclusive: isolated}
	finish := func() {
		for _, later := range c.tx.steps {
			runStep(later.step, later.run)
		}
	}
	c.body = func(tx *Tx) error {
		client.tx, c.beforeCommit = tx, nil
		inner.Reply.Truncate(0)
		for tx.step = 0; tx.step < len(steps) && tx.err == nil; tx.step++ {
			runStep(tx.step, steps[tx.step].Command.Run)
			if !tx.changedAfterLaterStep() {
				continue
			}
			if c.beforeCommit = finish; !isolated {
				return errOutOfOrder
			}
		}
		return nil
	}
	var keys [][]byte
	for _, step := range steps {
		keys = append(keys, step.Command.Keys(step.Words)...)
	}
	if err := k.run(ctx, c, false, keys); errors.Is(err, store.ErrTooLarge) {
		return command.Code("EXECABORT").Errorf("Transaction discarded, because its strings must be one commit, and %v", err)
	} else if err != nil {
		return err
	}
	if c.beforeCommit == nil {
		c.ticket.hold(finish)
	}
	for i, span := range spans {
		steps[i].Reply = inner.Reply.Buffer[span.start:span.end]
	}
	return nil
}

// changedAfterLaterStep reports whether the command that has just run changed a
// key, other than to make a filter for its own use, while earlier work is still to be done.
func (tx *Tx) changedAfterLaterStep() bool {
	return len(tx.steps) > 0 && tx.steps[len(tx.steps)-1].step < tx.step && tx.lastChange == tx.step
}
