package keyspace

import (
	"errors"
	"iter"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/store"
)

var errAbandoned = command.TryAgain.Errorf("the command did not run, as the connection is ending")

// Submit implements [command.Batcher]. It takes a single server's writes of
// keys, which leave no later steps. The rest are for Pipeline, or run alone.
func (k *Keyspace) Submit(call *command.Call, offered iter.Seq[command.Step], done func(taken []command.Step, ran bool)) {
	var taken []command.Step
	if k.shared == nil {
		taken = k.firstThatFit(offered, writesKeys)
	}
	connection, err := call.Block()
	if len(taken) == 0 || err != nil {
		done(nil, false)
		return
	}
	t := k.newTransaction(call, taken, false)
	t.body = func(tx *Tx) error {
		if connection.Err() != nil {
			return errAbandoned
		}
		return t.runSteps(tx)
	}
	k.queue.Submit(&t.change, func(refusal error) {
		err := k.outcome(&t.change, refusal)
		if err == nil {
			t.complete()
		} else {
			command.FailAll(taken, err)
		}
		// After an error without a code, each may yet succeed by itself, or deserve another error.
		done(taken, err == nil || command.CodeOf(err) != command.Generic)
	})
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
	for step := range steps {
		next, isRouted := k.route(call, step)
		if !isRouted || len(taken) > 0 && next != home {
			break
		}
		taken, home = append(taken, step), next
	}
	if len(taken) > 1 {
		if err := k.forward(call, home, taken, false); err != nil { // One by one, each would wait as long to fail.
			command.FailAll(taken, err)
		}
		return taken, nil
	}
	taken = k.firstThatFit(steps, func(step command.Step) bool {
		_, isRouted := k.route(call, step)
		return !isRouted && (k.shared != nil || step.Command.Flags.Has(command.Writes)) // A single server's reads are quicker one by one.
	})
	if len(taken) < 2 {
		return nil, nil
	}
	return taken, k.transact(call, taken, false)
}

// firstThatFit takes steps while they are wanted, and their keys fit in one commit.
func (k *Keyspace) firstThatFit(steps iter.Seq[command.Step], wanted func(command.Step) bool) (taken []command.Step) {
	room := store.MaxOperations - 1 // One is for the counter of tokens.
	for step := range steps {
		if room -= len(step.Command.Keys(step.Words)) + len(k.sideKeysIn(step)); room < 0 || !wanted(step) {
			break
		}
		taken = append(taken, step)
	}
	return taken
}
