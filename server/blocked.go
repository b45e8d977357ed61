package server

import "github.com/nextid-project/nextid/internal/command"

// startBlocked is runBlocked for a driver that must not wait. It may call done from any goroutine.
func (s *session) startBlocked(done func()) (usesGoroutine bool) {
	s.server.stats.blocked.Add(1)
	if w := s.held.slowWait(); w != nil {
		if notifier, ok := w.log.(command.Notifier); ok {
			notifier.Notify(w.position, done)
			return false
		}
	}
	go func() {
		s.wait()
		done()
	}()
	return true
}

// runBlocked waits for held replies if there are any, and otherwise runs the request that asked to block.
func (s *session) runBlocked() {
	s.server.stats.blocked.Add(1)
	s.wait()
}

// wait does the work of a blocked session, on a goroutine that may wait.
func (s *session) wait() {
	if !s.held.isEmpty() {
		s.releaseHeld()
		return
	}
	s.startTurn()
	s.mayBlock = true
	if !s.quitting { // A reload may have just removed its user.
		s.serve(s.blockedWords)
	}
	s.meter.flush()
	s.blockedWords, s.mayBlock = nil, false
}

// unblock hands the session back to its driver, which must then seal it.
func (s *session) unblock() {
	s.server.stats.blocked.Add(-1)
	s.step = needTurn
	if s.ranDry && len(s.inbox.backlog) == 0 && !s.inputEnded {
		s.step = needInput
	}
}
