// Package transact runs commands in an engine's transactions.
//
// A command that uses durable state is a Body. It gets a transaction in one of three ways.
//
//   - Alone. It is tried on the event loop, and its reply is held until the commit is durable. If the engine
//     cannot run it there, the connection moves to a goroutine, where it waits.
//   - Along with those pipelined after it, so that they share a trip to the engine.
//   - In a MULTI, or a script, where nobody may come between it and the others.
//
// A Body that fails changes nothing. Since it may be run more than once, its only other effect may be its reply.
package transact

import (
	"context"
	"errors"
	"sync"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/engine"
	"github.com/nextid-project/nextid/internal/keyspace"
)

const (
	// maxKeys bounds one command or transaction, since other updates wait for it.
	maxKeys = 200_000
	// A command with more words than this is too long for an event loop.
	quickWords = 1024
	// mostPreconditions bounds how often one command is run again after meeting one.
	mostPreconditions = 8
)

// KeyScope is the [command.Family.Scope] of the commands on keys.
const KeyScope = "keys"

var (
	errTooManyKeys = command.Errorf("a command or transaction may use at most %d keys", maxKeys)
	errContended   = command.TryAgain.Errorf("other servers kept changing the same keys")
)

// A Body is the part of a command that runs in a transaction. It may write the reply.
type Body func(*command.Call, *Tx) error

// A Precondition is the error of a transaction that can succeed once something slow has been done, for which
// other updates must not wait. The transaction is then run again, exclusively.
type Precondition interface {
	error
	Meet(ctx context.Context) error
}

// Options set up a Runner.
type Options struct {
	Keys *keyspace.Keyspace
	// Engines may give a scope's commands another engine than that of the Keys.
	Engines map[string]engine.Engine
	// Separate says that the Engines are all one database, apart from the Keys, and so cannot share their commits.
	// Otherwise they work on the same data as the Keys.
	Separate bool
	// Router and Format may be nil.
	Router Router
	Format Format
	// AwaitMessages, if set, waits a while for the messages published here to reach the other servers.
	AwaitMessages func(context.Context)
}

// A Runner implements [command.Transactor].
type Runner struct {
	Options
	singles sync.Pool
	order   sync.Mutex // gives all locks one order of waiters, so that they cannot deadlock
}

// New returns a Runner.
func New(options Options) *Runner {
	r := &Runner{Options: options}
	r.singles.New = func() any {
		s := &single{tx: Tx{runner: r}}
		s.fn = s.run
		return s
	}
	return r
}

func (r *Runner) engineOf(cmd *command.Command) engine.Engine {
	if e := r.Engines[cmd.Scope]; e != nil {
		return e
	}
	return r.Keys.Engine
}

// Update runs a Body that is expected to write.
func (r *Runner) Update(call *command.Call, body Body) error {
	return r.run(call, engine.ReadWrite, body)
}

// View runs a Body that usually only reads. It waits for no commit unless it must.
func (r *Runner) View(call *command.Call, body Body) error { return r.run(call, engine.ReadOnly, body) }

// Updating makes a Spec's Run from a Body.
func (r *Runner) Updating(body Body) func(*command.Call) error {
	return func(call *command.Call) error { return r.Update(call, body) }
}

// Viewing is Updating for View.
func (r *Runner) Viewing(body Body) func(*command.Call) error {
	return func(call *command.Call) error { return r.View(call, body) }
}

// A single is a command with a transaction of its own. It is reused, so that a read allocates nothing.
type single struct {
	tx    Tx
	fn    engine.Func
	call  *command.Call
	body  Body
	start int // of the reply
	err   error
}

func (s *single) run(inner *engine.Tx) error {
	s.tx.begin(inner)
	s.call.Reply.Truncate(s.start)
	if len(s.call.Words) > quickWords && inner.Mode() == engine.ReadWrite {
		return inner.Exclusive()
	}
	// The Body's error is not the transaction's, which may still have expired keys to remove.
	s.err = s.tx.Attempt(s.call, s.body)
	if errors.Is(s.err, command.ErrMustBlock) {
		return s.err
	}
	return s.tx.finish()
}

func (r *Runner) run(call *command.Call, mode engine.Mode, body Body) error {
	if tx := sharedTx(call); tx != nil {
		return tx.Attempt(call, body)
	}
	if r.Relay(call) {
		return nil
	}
	s := r.singles.Get().(*single)
	s.tx.isLookup = call.Command.Flags&(command.AtOwner|command.Writes) == command.AtOwner
	s.call, s.body, s.start, s.err = call, body, call.Reply.Len(), nil
	var err error
	if ctx, blockErr := call.Block(); blockErr != nil {
		err = r.try(s, mode)
	} else {
		err = r.wait(ctx, s, mode)
	}
	s.tx.begin(nil)
	s.call, s.body = nil, nil
	r.singles.Put(s)
	return err
}

// try runs a command on the event loop, and holds its reply until the commit is durable.
func (r *Runner) try(s *single, mode engine.Mode) error {
	call := s.call
	if len(call.Words) > quickWords {
		return command.ErrMustBlock
	}
	if call.FollowsWrites { // It must see them, and so wait for them.
		mode = engine.ReadWrite
	}
	s.tx.onLoop = true
	commit, err := r.engineOf(call.Command).Try(mode, s.fn)
	if commit.Log != nil {
		call.After(commit.Log, commit.Position)
		call.FollowsWrites = true
	}
	if err == nil {
		return s.err
	}
	_, isUnmet := errors.AsType[Precondition](err)
	_, isElsewhere := errors.AsType[elsewhere](err)
	if isUnmet || isElsewhere || errors.Is(err, engine.ErrWouldBlock) {
		return command.ErrMustCommit
	}
	return err
}

// wait runs a command where it may block, and forwards it if its object is on another server.
func (r *Runner) wait(ctx context.Context, s *single, mode engine.Mode) error {
	call, step := s.call, command.Step{Command: s.call.Command, Words: s.call.Words}
	if err := checkKeyCount(step); err != nil {
		return err
	}
	if server := r.route(call, step); server != nil {
		return forwardCommand(call, server)
	}
	s.tx.onLoop = false
	err := execute(ctx, r.engineOf(call.Command), mode, s.fn)
	s.tx.waiter.hold(func() {
		for i := 0; i < len(s.tx.later) && err == nil && s.err == nil; i++ {
			s.err = s.tx.later[i].run(call)
		}
	})
	if away, ok := errors.AsType[elsewhere](err); ok {
		call.Reply.Truncate(s.start)
		return forwardCommand(call, away.server)
	}
	if err != nil {
		return err
	}
	return s.err
}

// execute runs a function, and meets its preconditions.
func execute(ctx context.Context, e engine.Engine, mode engine.Mode, fn engine.Func) error {
	run := e.View
	if mode != engine.ReadOnly {
		run = e.Update
	}
	err := run(ctx, fn)
	for range mostPreconditions {
		unmet, isUnmet := errors.AsType[Precondition](err)
		if !isUnmet {
			return err
		}
		if err := unmet.Meet(ctx); err != nil {
			return err
		}
		err = e.Update(ctx, func(tx *engine.Tx) error {
			if err := tx.Exclusive(); err != nil {
				return err
			}
			return fn(tx)
		})
	}
	if _, isUnmet := errors.AsType[Precondition](err); isUnmet {
		return errContended
	}
	return err
}

// CheckKeyCount is for a command that divides its keys among transactions, none of which would see them all.
func CheckKeyCount(call *command.Call) error {
	return checkKeyCount(command.Step{Command: call.Command, Words: call.Words})
}

func checkKeyCount(steps ...command.Step) error {
	count := 0
	for _, step := range steps {
		count += len(step.Command.Keys(step.Words))
	}
	if count <= maxKeys {
		return nil
	}
	distinct := map[string]bool{}
	for _, step := range steps {
		for _, key := range step.Command.Keys(step.Words) {
			distinct[string(key)] = true
			if len(distinct) > maxKeys {
				return errTooManyKeys
			}
		}
	}
	return nil
}
