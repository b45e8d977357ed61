package server

import (
	"context"
	"errors"

	"github.com/nextid-project/nextid/internal/command"
)

var (
	errNoAuth        = command.NotLoggedIn.Errorf("Authentication required.")
	errReplyTooLarge = command.Errorf("the reply would be over the limit of %d MiB, or with its transaction %d MiB",
		maxReply/mib, maxTransaction/mib)
	errReplyDropped = command.Errorf("the command ran, but its reply was dropped: %v", errOverBudget)
)

// serve answers one request. It returns false, with nothing done, if the command must block and may not.
func (s *session) serve(words [][]byte) (done bool) {
	s.replyStart, s.replyCount = s.reply.Len(), 1
	defer func() {
		if cause := recover(); cause != nil {
			s.reply.Truncate(s.replyStart)
			s.replyError(command.NewPanic(cause))
			s.noteHeld()
			done = true
		}
	}()

	if err := s.answer(words); err != nil {
		if errors.Is(err, command.ErrMustBlock) {
			s.mayShare, s.held.asked = errors.Is(err, command.ErrMustCommit), s.held.asked[:0]
			return false
		}
		s.replyError(err)
	}
	s.chargeReply()
	s.noteHeld()
	return true
}

// chargeReply counts a large reply against the budget. If it does not fit, an error takes its place.
func (s *session) chargeReply() {
	if size := cap(s.reply.Buffer); size > smallBuffer && !s.replyCharge.set(&s.server.budget, size) {
		s.reply.Buffer = append(getBuffer(), s.reply.Buffer[:s.replyStart]...)
		s.fail(errReplyDropped)
	}
}

// dispatch finds a request's command, and refuses, queues or runs it as the connection's state calls for.
func (s *session) dispatch(words [][]byte) error {
	cmd, err := s.server.registry.Resolve(words)
	s.isHeavy = s.isHeavy || cmd != nil && !cmd.Light
	switch {
	case cmd == nil && isHTTP(words[0]):
		// A web page can make a browser send commands here, in the body of a request.
		s.server.warnOfHTTP(s)
		s.quitting = true
		return nil
	case err == nil && !s.authenticated && !cmd.Flags.Has(command.NoAuth):
		err = errNoAuth
	case err == nil && s.isListening() && !cmd.Flags.Has(command.WhileSubscribed):
		err = notWhileSubscribed(cmd)
	case err == nil && s.multi != nil && !cmd.Flags.Has(command.NotQueued):
		err = s.enqueue(cmd, words)
	case err == nil && s.multi != nil:
		return s.runInMulti(cmd, words)
	case err == nil && (s.mayBlock || s.server.slowLog.timesAll):
		return s.runTimed(cmd, words)
	case err == nil:
		if cmd.Warm != nil {
			s.warm(cmd)
		}
		return s.run(&s.call, cmd, words)
	}
	if err != nil && s.multi != nil {
		s.multi.doomed = true
	}
	return err
}

func isHTTP(word []byte) bool { return command.IsWord(word, "POST") || command.IsWord(word, "HOST:") }

// runTimed runs a command that has left its event loop, or that the slow log wants timed all the same.
func (s *session) runTimed(cmd *command.Command, words [][]byte) (err error) {
	began := s.server.uptime()
	defer s.endWait()
	ranTogether := s.mayBlock && s.mayShare && s.runTogether(cmd)
	if !ranTogether {
		if cmd.Warm != nil {
			s.warm(cmd)
		}
		err = s.run(&s.call, cmd, words)
	}
	if !errors.Is(err, command.ErrMustBlock) {
		s.server.slowLog.observe(s, cmd, words, s.server.uptime()-began)
	}
	return err
}

// run runs a command and counts it.
func (s *session) run(call *command.Call, cmd *command.Command, words [][]byte) error {
	s.meter.enter(cmd)
	err := call.Run(cmd, words)
	if err == nil || !errors.Is(err, command.ErrMustBlock) {
		s.meter.leave(cmd, err != nil)
	}
	return err
}

func (s *session) replyError(err error) {
	if bug, isPanic := errors.AsType[command.Panic](err); isPanic {
		s.server.stats.panics.Add(1)
		s.server.log.Error("a command panicked", "client", s.id, "panic", bug.Cause, "stack", bug.Stack)
		s.quitting = true
	}
	s.server.stats.countError(command.CodeOf(err))
	appendError(&s.reply, s.codec, err)
	s.quitting = s.quitting || s.codec != nil
}

// fail sends an error after which the connection cannot go on.
func (s *session) fail(err error) {
	s.replyError(err)
	s.quitting = true
}

// sessionOf gives the server's own commands the state of their connection.
func sessionOf(call *command.Call) *session { return call.Client.(*session) }

// ID implements command.Client.
func (s *session) ID() uint64 { return s.id }

// IsPeer implements command.Client.
func (s *session) IsPeer() bool { return s.isPeer }

// Block implements command.Client.
func (s *session) Block() (context.Context, error) {
	if !s.mayBlock {
		return nil, command.ErrMustBlock
	}
	return s.ctx, nil
}

// Hangup implements command.Client.
func (s *session) Hangup() <-chan struct{} {
	s.noteWait()
	return s.hangup
}

func (s *session) replyLimit() int { return min(maxReply, maxTransaction-s.queuedBytes()) }

// Reserve implements command.Client.
func (s *session) Reserve(size int) error {
	total := s.reply.Len() + size
	if total > s.replyLimit() {
		return errReplyTooLarge
	}
	if total <= cap(s.reply.Buffer) {
		return nil
	}
	// A command may reserve again and again, and doubling keeps that linear.
	total = min(max(total, 2*cap(s.reply.Buffer)), s.replyLimit())
	if s.multi != nil {
		total += len(s.multi.queued) * bytesPerStep / 2
	}
	if !s.replyCharge.set(&s.server.budget, total) {
		return errOverBudget
	}
	old := s.reply.Buffer
	s.reply.Buffer = append(make([]byte, 0, total), old...)
	putBuffer(old)
	return nil
}
