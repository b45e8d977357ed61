package server

import "github.com/nextid-project/nextid/internal/command"

// collectBatch takes the current request, and those pipelined after it that have the same Batcher.
func (s *session) collectBatch(batcher command.Batcher) {
	for _, words := range s.inbox.fromCurrent() {
		cmd, err := s.server.registry.Resolve(words)
		if err != nil || cmd.Batcher != batcher {
			break
		}
		s.batch = append(s.batch, command.Step{Command: cmd, Words: words})
	}
}

// startBlocked is runBlocked for a driver that must not wait. It calls done from another goroutine.
func (s *session) startBlocked(done func()) {
	if !s.awaitsBatch() {
		go func() {
			s.runBlocked()
			done()
		}()
		return
	}
	s.server.stats.blocked.Add(1)
	s.submitBatch(func() {
		s.server.stats.blocked.Add(-1)
		done()
	})
}

func (s *session) awaitsBatch() bool { return len(s.batch) > 0 && s.held.log == nil }

func (s *session) submitBatch(done func()) {
	s.startTurn()
	s.meter.enter(s.batch[0].Command)
	s.batch[0].Command.Batcher.Submit(&s.call, s.batch, func() {
		for _, step := range s.batch {
			s.replyStep(step)
		}
		s.meter.flush()
		s.inbox.skip(len(s.batch) - 1)
		s.batch, s.blockedWords, s.warmed = nil, nil, 0
		done()
	})
}
