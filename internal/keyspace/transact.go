package keyspace

import (
	"errors"
	"iter"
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

// Pipeline implements [command.Transactor]. It takes the first steps that can share a commit, or a trip to a home.
func (k *Keyspace) Pipeline(call *command.Call, steps iter.Seq[command.Step]) (taken []command.Step, err error) {
	if taken, err = k.pipeline(call, steps); errors.Is(err, errSeveralHomes) || errors.As(err, new(elsewhere)) {
		return k.pipeline(call, steps) // The routes are known now.
	}
	return taken, err
}

func (k *Keyspace) pipeline(call *command.Call, steps iter.Seq[command.Step]) (taken []command.Step, err error) {
	var home Home
	room := store.MaxOperations - 1 // One is for the counter of tokens.
	for step := range steps {
		next, _ := k.route(call, step)
		if room -= 1 + len(k.sideKeysIn(step)); room < 0 { // More would not fit in a commit, and would each get their own.
			break
		}
		// A single server's reads are quicker one by one.
		if len(taken) > 0 && next != home || k.shared == nil && !step.Command.Flags.Has(command.Writes) {
			break
		}
		taken, home = append(taken, step), next
	}
	switch {
	case len(taken) < 2:
		return nil, nil
	case home == Home{}:
		return taken, k.transact(call, taken, false)
	}
	if err := k.forward(call, home, taken, false); err != nil { // One by one, each would wait as long to fail.
		for i := range taken {
			taken[i].Reply, taken[i].Err = nil, err
		}
	}
	return taken, nil
}

// transact runs the commands in order in one Tx, and then what they left for
// later in order too, with their Objects held.
//
// Usually that follows the commit. But a key may be changed on the strength of
// such work, as when a filter is filled and then renamed. In a transaction the
// work then goes before the commit, and a pipeline is run one command at a time.
func (k *Keyspace) transact(call *command.Call, steps []command.Step, isolated bool, watches ...command.Watch) error {
	ctx, err := call.Block()
	if err != nil {
		return err
	}
	client := &transactionClient{Client: call.Client, replies: &command.Reply{RESP3: call.Reply.RESP3}, isolated: isolated}
	inner := &command.Call{Client: client, Reply: client.replies, Now: call.Now}
	spans := make([]struct{ start, end int }, len(steps))
	runStep := func(i int, handler func(*command.Call) error) {
		spans[i].start = inner.Reply.Len()
		steps[i].Err = inner.RunWith(handler, steps[i].Command, steps[i].Words)
		spans[i].end = inner.Reply.Len()
	}

	c := &change{names: namesIn(steps...), sideKeys: k.sideKeysIn(steps...), exclusive: isolated}
	for _, w := range watches {
		c.names = append(c.names, w.(*watch).name)
	}
	finish := func() {
		for _, later := range c.tx.steps {
			runStep(later.step, later.run)
		}
	}
	c.body = func(tx *Tx) error {
		client.tx, c.beforeCommit = tx, nil
		inner.Reply.Truncate(0)
		if slices.ContainsFunc(watches, func(w command.Watch) bool { return !w.(*watch).holdsIn(tx) }) {
			return command.ErrChanged
		}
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
	writes := slices.ContainsFunc(steps, func(step command.Step) bool {
		return step.Command.Flags.Has(command.Writes) && !step.Command.Flags.Has(command.AtHome)
	})
	if err := k.run(ctx, c, writes); err != nil {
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
