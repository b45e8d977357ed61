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

// runTogether runs a blocked write along with the writes pipelined after it, so
// that they share a commit. If it cannot, it has done nothing.
func (s *session) runTogether(first *command.Command) bool {
	if s.alone > 0 {
		s.alone--
		return false
	}
	var steps []command.Step
	for _, words := range s.inbox.fromCurrent() {
		cmd, err := s.server.registry.Resolve(words)
		step := command.Step{Command: cmd, Words: words}
		if err != nil || !cmd.Flags.Has(command.Writes) || !namesKeys(step) {
			break
		}
		steps = append(steps, step)
	}
	if len(steps) < 2 {
		return false
	}

	s.meter.enter(first)
	err := s.server.options.Transactor.Transact(&s.call, steps, false)
	if err != nil && command.CodeOf(err) != command.Uncertain {
		s.alone = len(steps) - 1 // Each may yet succeed by itself, or deserve another error.
		return false
	}
	for _, step := range steps {
		if err != nil {
			step.Reply, step.Err = nil, err
		}
		s.replyStep(step)
	}
	s.inbox.skip(len(steps) - 1)
	s.replyCount, s.warmed = len(steps), 0
	return true
}

// replyStep sends and counts the outcome of a command that a Transactor ran.
func (s *session) replyStep(step command.Step) {
	s.reply.Buffer = append(s.reply.Buffer, step.Reply...)
	if step.Err != nil {
		s.replyError(step.Err)
	}
	s.meter.leave(step.Command, step.Err != nil)
}
