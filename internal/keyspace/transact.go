package keyspace

import (
	"errors"
	"slices"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

// transactionClient is the Client that a transaction's commands see. It is how Update finds their shared Tx.
type transactionClient struct {
	command.Client
	tx       *Tx
	replies  *command.Reply
	isolated bool
}

// Reserve counts the replies so far, which will all be copied to the connection's.
func (c *transactionClient) Reserve(size int) error { return c.Client.Reserve(c.replies.Len() + size) }

var errOutOfOrder = errors.New("the commands cannot share a commit and stay in order")

// Transact implements [command.Transactor].
func (k *Keyspace) Transact(call *command.Call, steps []command.Step, watches []command.Watch) error {
	err := k.transact(call, steps, true, watches...)
	if away, ok := errors.AsType[elsewhere](err); ok {
		if len(watches) > 0 {
			return errWatchElsewhere
		}
		return k.forward(call, away.home, steps, true)
	}
	if errors.Is(err, store.ErrTooLarge) {
		return command.Code("EXECABORT").Errorf("Transaction discarded, because its strings must be one commit, and %v", err)
	}
	return err
}

// A transaction runs commands in order in one Tx, and then what they left for
// later in order too, with their Objects held.
//
// Usually that follows the commit. But a key may be changed on the strength of
// such work, as when a filter is filled and then renamed. If it is isolated, the
// work then goes before the commit, and a pipeline is run one command at a time.
type transaction struct {
	change
	steps   []command.Step
	watches []command.Watch

	client  transactionClient
	inner   command.Call
	replies command.Reply
	spans   []struct{ start, end int } // of each step's reply
}

func (k *Keyspace) newTransaction(call *command.Call, steps []command.Step, isolated bool, watches ...command.Watch) *transaction {
	t := &transaction{steps: steps, watches: watches, spans: make([]struct{ start, end int }, len(steps))}
	t.replies.RESP3 = call.Reply.RESP3
	t.client = transactionClient{Client: call.Client, replies: &t.replies, isolated: isolated}
	t.inner = command.Call{Client: &t.client, Reply: &t.replies, Now: call.Now}
	t.change = change{names: namesIn(steps...), sideKeys: k.sideKeysIn(steps...), exclusive: isolated, body: t.runSteps}
	for _, w := range watches {
		t.names = append(t.names, w.(*watch).name)
	}
	return t
}

func (k *Keyspace) transact(call *command.Call, steps []command.Step, isolated bool, watches ...command.Watch) error {
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	t := k.newTransaction(call, steps, isolated, watches...)
	if err = k.run(ctx, &t.change, slices.ContainsFunc(steps, writesKeys)); err == nil {
		t.complete()
	}
	return err
}

// writesKeys leaves out the commands on filters, which seldom do.
func writesKeys(step command.Step) bool {
	return step.Command.Flags.Has(command.Writes) && !step.Command.Flags.Has(command.AtHome)
}

func (t *transaction) runSteps(tx *Tx) error {
	t.client.tx, t.beforeCommit = tx, nil
	t.replies.Truncate(0)
	if slices.ContainsFunc(t.watches, func(w command.Watch) bool { return !w.(*watch).holdsIn(tx) }) {
		return command.ErrChanged
	}
	for tx.step = 0; tx.step < len(t.steps) && tx.err == nil; tx.step++ {
		t.runStep(tx.step, t.steps[tx.step].Command.Run)
		if !tx.changedAfterLaterStep() {
			continue
		}
		if t.beforeCommit = t.runLaterSteps; !t.client.isolated {
			return errOutOfOrder
		}
	}
	return nil
}

func (t *transaction) runStep(i int, handler func(*command.Call) error) {
	t.spans[i].start = t.replies.Len()
	t.steps[i].Err = t.inner.RunWith(handler, t.steps[i].Command, t.steps[i].Words)
	t.spans[i].end = t.replies.Len()
}

func (t *transaction) runLaterSteps() {
	for _, later := range t.tx.steps {
		t.runStep(later.step, later.run)
	}
}

// complete gives the steps of a committed transaction their replies. It waits only if there is a ticket.
func (t *transaction) complete() {
	if t.beforeCommit == nil {
		t.ticket.hold(t.runLaterSteps)
	}
	for _, work := range t.tx.afterwards {
		work()
	}
	for i, span := range t.spans {
		t.steps[i].Reply = t.replies.Buffer[span.start:span.end]
	}
}

// changedAfterLaterStep reports whether the command that has just run changed a
// key, other than to make a filter for its own use, while earlier work is still to be done.
func (tx *Tx) changedAfterLaterStep() bool {
	return len(tx.steps) > 0 && tx.steps[len(tx.steps)-1].step < tx.step && tx.lastChange == tx.step
}
