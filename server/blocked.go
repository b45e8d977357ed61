package server

import "github.com/nextid-project/nextid/internal/command"

// startBlocked is runBlocked for a driver that must not wait. It may call done from any goroutine.
func (s *session) startBlocked(done func()) {
	s.server.stats.blocked.Add(1)
	finish := func() {
		s.server.stats.blocked.Add(-1)
		done()
	}
	s.offerBatch(func(answered bool) {
		if answered {
			finish()
			return
		}
		go func() {
			s.runAlone()
			finish()
		}()
	})
}

// runBlocked waits for held replies if there are any, and otherwise runs the request that asked to block.
func (s *session) runBlocked() {
	s.server.stats.blocked.Add(1)
	defer s.server.stats.blocked.Add(-1)
	outcome := make(chan bool, 1)
	if s.offerBatch(func(answered bool) { outcome <- answered }); !<-outcome {
		s.runAlone()
	}
}

func (s *session) runAlone() {
	if s.held.log != nil {
		s.releaseHeld()
		return
	}
	s.startTurn()
	s.mayBlock = true
	s.serve(s.blockedWords)
	s.endBlocked()
}

func (s *session) endBlocked() {
	s.meter.flush()
	s.blockedWords, s.batcher, s.mayBlock = nil, nil, false
}

func (s *session) awaitsBatch() bool { return s.batcher != nil && s.held.log == nil }

// offerBatch hands the blocked request, and those pipelined after it, to its Batcher if it has one.
func (s *session) offerBatch(done func(answered bool)) {
	if !s.awaitsBatch() {
		done(false)
		return
	}
	s.startTurn()
	s.mayBlock = true
	s.batcher.Submit(&s.call, s.pipelined(s.isForBatcher), func(taken []command.Step, ran bool) {
		if ran {
			s.replyStart = s.reply.Len()
			s.replySteps(taken)
			s.chargeReply()
			s.endBlocked()
		} else {
			s.alone = len(taken)
		}
		done(ran)
	})
}

func (s *session) isForBatcher(step command.Step) bool {
	if s.mayShare {
		return namesKeys(step)
	}
	return step.Command.Batcher == s.batcher
}
