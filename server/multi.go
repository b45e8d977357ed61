package server

import (
	"bytes"
	"errors"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/command/category"
)

// bytesPerStep covers a queued command's bookkeeping, and its reply if that is small or an error.
const bytesPerStep = 256

var (
	errExecAbort   = command.ExecAborted.Errorf("Transaction discarded because of previous errors.")
	errQueueFull   = command.Errorf("the transaction is larger than the limit of %d MiB", maxQueued/mib)
	errNotInMulti  = command.Errorf("Command not allowed inside a transaction")
	errExecTooLong = command.Errorf("not run: the reply is too large")
)

// A transaction is the commands between MULTI and EXEC.
type transaction struct {
	queued []command.Step
	size   int
	charge charge
	doomed bool          // a command was refused, so EXEC will run none
	caller *command.User // whom another server has sent it for, if their permissions are limited
}

func transactionCommands() command.Family {
	return command.Family{
		Group: "transactions",
		Light: true,
		Title: "Transactions",
		Specs: []command.Spec{{
			Name:    "MULTI",
			Summary: "Starts queueing commands for EXEC.",
			Flags:   command.NotQueued,
			Access:  command.In(category.Fast | category.Transaction).TouchesNothing(),
			Run:     multi,
		}, {
			Name:    "EXEC",
			Summary: "Runs the queued commands, and gives an array of their replies.",
			Details: "If a command was refused while being queued, none runs and the error starts `EXECABORT`. " +
				"They run in order, none waits, and what they write is one commit: " +
				"see [Transactions](keys.md#transactions). Other clients' ID commands are never held back.",
			Flags:  command.NotQueued,
			Access: command.In(category.Slow | category.Transaction).TouchesNothing(),
			Run:    exec,
		}, {
			Name:    "DISCARD",
			Summary: "Drops the queued commands.",
			Flags:   command.NotQueued,
			Access:  command.In(category.Fast | category.Transaction).TouchesNothing(),
			Run:     discard,
		}, {
			Name: "WATCH",
			Summary: "Makes the next EXEC do nothing and give null " +
				"if any of these strings has changed or expired by then.",
			Args:   []*command.Arg{watchedArg},
			Flags:  command.NotQueued,
			Access: command.In(category.Fast | category.Transaction).Inspects(watchedArg),
			Run:    watch,
		}, {
			Name:    "UNWATCH",
			Summary: "Forgets the watched keys, as EXEC and DISCARD do.",
			Access:  command.In(category.Fast | category.Transaction).TouchesNothing(),
			Flags:   command.OnConnection,
			Run:     unwatch,
		}, actAsCommand()},
	}
}

func multi(call *command.Call) error {
	s := sessionOf(call)
	if s.multi != nil {
		return command.Errorf("MULTI calls can not be nested")
	}
	// Nothing would tell a caching client that a value had changed, so it must get none.
	s.multi, s.wantsCaching = &transaction{doomed: s.wantsCaching}, false
	call.Reply.OK()
	return nil
}

func (s *session) enqueue(cmd *command.Command, words [][]byte) error {
	if cmd.Flags.Has(command.NoMulti) {
		return errNotInMulti
	}
	if err := s.denial(cmd, words); err != nil {
		return err
	}
	if tx := s.multi; !tx.doomed {
		tx.size += bytesPerStep
		for _, word := range words {
			tx.size += len(word) + bytesPerWord
		}
		if tx.size > maxQueued {
			return errQueueFull
		}
		if !tx.charge.set(&s.server.budget, tx.size) {
			return errOverBudget
		}
		copied := make([][]byte, len(words))
		for i, word := range words {
			copied[i] = bytes.Clone(word)
		}
		tx.queued = append(tx.queued, command.Step{Command: cmd, Words: copied})
	}
	s.reply.Status("QUEUED")
	return nil
}

// denial is why the user may not run a queued command, or nil. Any other error is left for EXEC, as in Redis.
func (s *session) denial(cmd *command.Command, words [][]byte) error {
	if s.user == nil && !cmd.Access.IsForPeers() {
		return nil
	}
	check := command.Call{Client: s, Reply: &s.reply}
	if err := check.Check(cmd, words); command.CodeOf(err) == command.NoPermission {
		return err
	}
	return nil
}

func abortedBy(denial error) error {
	return command.ExecAborted.Errorf("Transaction discarded because of: %s %v", command.NoPermission, denial)
}

// runInMulti runs a command that is not queued. If the user may not run EXEC, that ends the
// transaction, which would otherwise stay open for ever.
func (s *session) runInMulti(cmd *command.Command, words [][]byte) error {
	err := s.runTimed(cmd, words)
	switch {
	case s.multi == nil || command.CodeOf(err) != command.NoPermission:
		return err
	case cmd == s.server.registry.Named("exec"):
		s.endTransaction()
		return abortedBy(err)
	}
	s.multi.doomed = true
	return err
}

func exec(call *command.Call) error {
	s := sessionOf(call)
	if s.multi == nil {
		return command.Errorf("EXEC without MULTI")
	}
	// A command in the middle could not be started again, so block before the first.
	if _, err := call.Block(); err != nil {
		return err
	}
	defer s.endTransaction()
	if s.multi.doomed {
		return errExecAbort
	}
	if caller := s.multi.caller; caller != nil {
		defer func(own *command.User) { s.user = own }(s.user)
		s.user = caller
	}
	for _, step := range s.multi.queued { // A reload may have come since it was queued.
		if err := s.denial(step.Command, step.Words); err != nil {
			return abortedBy(err)
		}
	}
	scoped, err := s.runScoped(call)
	if errors.Is(err, command.ErrChanged) {
		call.Reply.NullArray()
		return nil
	}
	if err != nil {
		return err
	}
	call.Reply.Array(len(s.multi.queued))
	inner := command.Call{Client: s, Reply: call.Reply, Now: call.Now}
	for _, step := range s.multi.queued {
		if hasScope(step) {
			s.replyStep(scoped[0])
			scoped = scoped[1:]
		} else if call.Reply.Len() >= s.replyLimit() {
			s.replyError(errExecTooLong)
		} else if err := s.run(&inner, step.Command, step.Words); err != nil {
			s.replyError(err)
		}
	}
	return nil
}

// runScoped runs the queued commands that use durable state.
// They go first, so that if they are refused, nothing has run.
func (s *session) runScoped(call *command.Call) (scoped []command.Step, err error) {
	for _, step := range s.multi.queued {
		if hasScope(step) {
			scoped = append(scoped, step)
		}
	}
	if len(scoped)+len(s.watches) > 0 {
		err = s.server.options.Transactor.Transact(call, scoped, s.watches)
	}
	return scoped, err
}

func hasScope(step command.Step) bool { return step.Command.Scope != "" }

func discard(call *command.Call) error {
	s := sessionOf(call)
	if s.multi == nil {
		return command.Errorf("DISCARD without MULTI")
	}
	s.endTransaction()
	call.Reply.OK()
	return nil
}

// queuedBytes is the memory of the open transaction, if any.
func (s *session) queuedBytes() int {
	if s.multi == nil {
		return 0
	}
	return s.multi.size
}

func (s *session) endTransaction() {
	s.unwatch()
	if s.multi != nil {
		s.multi.charge.set(&s.server.budget, 0)
		s.multi = nil
	}
}
