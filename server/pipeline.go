package server

import (
	"bytes"
	"slices"

	"github.com/nextid-project/nextid/internal/command"
)

// warm shows a command the requests that follow it, as often as it asks.
func (s *session) warm(cmd *command.Command) {
	if s.warmed > 0 {
		s.warmed--
	} else if requests := s.inbox.fromCurrent(); len(requests) > 1 {
		s.call.Command = cmd
		s.warmed = min(cmd.Warm(&s.call, requests), len(requests)) - 1
	}
}

// Repeats implements command.Client.
func (s *session) Repeats() (count int) {
	if s.multi != nil { // The requests after EXEC are not the transaction's.
		return 0
	}
	requests := s.inbox.fromCurrent()
	for count+1 < len(requests) && slices.EqualFunc(requests[count+1], requests[0], bytes.Equal) {
		count++
	}
	return count
}

// Answered implements command.Client.
func (s *session) Answered(repeats int) {
	s.inbox.skip(repeats)
	s.replyCount += repeats
	s.meter.calls += uint64(repeats)
}

// runTogether runs a blocked command along with those pipelined after it, so
// that they share a trip to the store. If it cannot, it has done nothing.
func (s *session) runTogether(first *command.Command) bool {
	if s.alone > 0 {
		s.alone--
		return false
	}
	s.meter.enter(first)
	steps, err := s.server.options.Transactor.Pipeline(&s.call, s.pipelined)
	if len(steps) == 0 || err != nil && command.CodeOf(err) != command.Uncertain {
		s.alone = max(len(steps)-1, 0) // Each may yet succeed by itself, or deserve another error.
		return false
	}
	if err != nil {
		command.FailAll(steps, err)
	}
	s.replySteps(steps)
	return true
}

// pipelined visits the requests from the current one on, for as long as they use durable state.
// They may be sent to another server unparsed, so it also stops at one that the user may not make.
func (s *session) pipelined(visit func(command.Step) bool) {
	for _, words := range s.inbox.fromCurrent() {
		cmd, err := s.server.registry.Resolve(words)
		step := command.Step{Command: cmd, Words: words}
		if err != nil || !cmd.MayShareCommit(words) || s.user.DryRun(cmd, words) != nil || !visit(step) {
			return
		}
	}
}

// replySteps answers the current request and those that have run along with it.
func (s *session) replySteps(steps []command.Step) {
	for _, step := range steps {
		s.replyStep(step)
	}
	s.inbox.skip(len(steps) - 1)
	s.replyCount, s.warmed = len(steps), 0
}

// replyStep sends and counts the outcome of a command that a Transactor ran.
func (s *session) replyStep(step command.Step) {
	s.reply.Buffer = append(s.reply.Buffer, step.Reply...)
	if step.Err != nil {
		s.replyError(step.Err)
	}
	s.meter.leave(step.Command, step.Err != nil)
}
