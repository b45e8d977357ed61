package server

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A socket drives a session on a loop. Only the loop's goroutine touches it.
type socket struct {
	*session
	moving   sync.Mutex // guards loop against other goroutines
	loop     *loop
	fd       int
	interest uint32

	hasTurn      bool // it is in loop.turns
	unsealed     bool // it is in loop.unsealed
	running      bool // its command is on another goroutine
	awaitsCommit bool // it counts as running, but only waits for its held replies
	stuck        bool // its output has not moved for a while
	closed       bool
	done         func()    // ends a block, from any goroutine
	progress     time.Time // when bytes last moved, if it is in loop.waiting
	lingered     time.Time // when it began to close
}

// post has the socket's loop run a task, even if it moves meanwhile.
func (s *socket) post(task func()) {
	s.moving.Lock()
	defer s.moving.Unlock()
	l := s.loop
	l.post(func() {
		if s.loop == l { // Only this loop could change that.
			task()
		} else {
			s.post(task)
		}
	})
}

// move hands an idle socket to its data loop.
func (s *socket) move() {
	s.leaveLoop()
	s.moving.Lock()
	defer s.moving.Unlock()
	s.loop = s.loop.dataLoop
	s.loop.post(s.open)
}

func (s *socket) drain() {
	s.post(func() {
		s.endInput()
		s.serve()
	})
}

func (s *socket) abort() { s.post(s.close) }

func (s *socket) wake() {
	s.post(func() {
		s.noteMessages()
		s.serve()
	})
}

func (s *socket) open() {
	l := s.loop
	for len(l.sockets) <= s.fd {
		l.sockets = append(l.sockets, nil)
	}
	l.sockets[s.fd], s.interest = s, unix.EPOLLIN
	if err := l.poller.control(unix.EPOLL_CTL_ADD, s.fd, s.interest); err != nil {
		s.server.log.Error("cannot watch a connection", "error", err)
		s.close()
	}
}

func (s *socket) handle(events uint32) {
	switch {
	case s.hasTurn || s.unsealed: // It has input enough, and will be served.
		return
	case events&unix.EPOLLIN != 0:
		if n := s.read(); n > quickRead && s.step == needTurn {
			s.queueTurn()
			return
		}
	case events&(unix.EPOLLHUP|unix.EPOLLERR) != 0:
		s.close()
	}
	s.serve()
}

func (s *socket) read() int {
	n, errno := rawIO(unix.SYS_RECVFROM, s.fd, s.loop.scratch[:])
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
	case errno != 0 || n == 0 && s.isLingering():
		s.close()
	case n == 0:
		s.endInput()
	case s.isLingering():
		s.noteProgress()
	default:
		s.receive(s.loop.scratch[:n])
		s.noteProgress()
	}
	return n
}

// serve does what the session can do now, and arranges for the rest.
func (s *socket) serve() {
	if s.closed || s.unsealed {
		return
	}
	if s.step == needTurn && len(s.unsent()) == 0 {
		// Sealing at the end of the round lets all its connections share one write of the log.
		s.advance()
		if !s.held.isEmpty() {
			s.unsealed, s.loop.unsealed = true, append(s.loop.unsealed, s)
			return
		}
		s.seal()
	}
	s.proceed()
}

// proceed sends the sealed output, and then arranges for what the session needs next.
func (s *socket) proceed() {
	if len(s.unsent()) > 0 && !s.write() {
		s.close()
		return
	}
	if len(s.unsent()) == 0 {
		s.takeNextStep()
	}
	if !s.closed {
		s.watch()
	}
	if s.loop.dataLoop != nil && s.isIdle() && s.isHeavy {
		s.move()
	}
}

func (s *socket) isIdle() bool {
	return s.step == needInput && !s.closed && !s.hasTurn && s.progress.IsZero()
}

func (s *socket) write() (alive bool) {
	// Go ignores SIGPIPE on sockets, so no flag is needed.
	n, errno := rawIO(unix.SYS_SENDTO, s.fd, s.unsent()[:min(len(s.unsent()), mib)])
	if errno != 0 {
		return errno == unix.EAGAIN || errno == unix.EINTR
	}
	s.sent(n)
	s.stuck = false
	s.noteProgress()
	return true
}

func (s *socket) takeNextStep() {
	switch {
	case s.step == needTurn:
		s.queueTurn()
	case s.step == needBlock && !s.running:
		s.running = true
		if s.done == nil {
			resume := s.resume
			s.done = func() { s.loop.post(resume) }
		}
		// Polling would take a core from the command, or from the disk's writer.
		usesGoroutine := s.startBlocked(s.done)
		s.loop.hot, s.loop.yield, s.awaitsCommit = false, s.loop.yield || usesGoroutine, !usesGoroutine
		if s.awaitsCommit && s.loop.commitBegan.IsZero() {
			s.loop.commitBegan = time.Now()
		}
	case s.step == needClose && !s.isLingering():
		s.lingered = time.Now()
		if unix.Shutdown(s.fd, unix.SHUT_WR) != nil {
			s.close()
		}
	}
}

func (s *socket) queueTurn() {
	if !s.hasTurn {
		s.hasTurn = true
		s.loop.turns = append(s.loop.turns, s)
	}
}

// resume runs on the loop once a block has ended.
func (s *socket) resume() {
	if l := s.loop; s.awaitsCommit && !l.commitBegan.IsZero() {
		l.lastCommit, l.commitBegan = time.Since(l.commitBegan), time.Time{}
	}
	s.running, s.awaitsCommit = false, false
	s.unblock()
	if s.closed {
		s.release()
		return
	}
	s.seal()
	s.proceed()
}

func (s *socket) isLingering() bool { return !s.lingered.IsZero() }

// watch asks for the events and the deadline that the socket's state calls for.
func (s *socket) watch() {
	sending := len(s.unsent()) > 0
	var interest uint32
	if sending {
		interest = unix.EPOLLOUT
	}
	if s.step == needInput && !sending || s.hasTurn || s.isLingering() || s.mayReadAhead(s.stuck) {
		interest |= unix.EPOLLIN
	}
	if interest != s.interest {
		s.interest = interest
		if s.loop.poller.control(unix.EPOLL_CTL_MOD, s.fd, interest) != nil {
			s.close()
			return
		}
	}

	onClient := sending || s.isLingering() || s.step == needInput && s.holdsBudget()
	if onClient && s.progress.IsZero() {
		s.progress = time.Now()
		s.loop.waiting[s] = struct{}{}
	} else if !onClient && !s.progress.IsZero() {
		s.progress = time.Time{}
		delete(s.loop.waiting, s)
	}
}

// noteProgress puts the socket's deadline off, if it has one.
func (s *socket) noteProgress() {
	if !s.progress.IsZero() {
		s.progress = time.Now()
	}
}

func (s *socket) checkDeadline(now time.Time) {
	quiet := now.Sub(s.progress)
	switch {
	case s.isLingering():
		if quiet >= lingerLull || now.Sub(s.lingered) >= longestLinger {
			s.close()
		}
	case quiet >= s.server.options.StallTimeout:
		s.server.noteStall(s.session)
		s.close()
	case quiet >= readAheadDelay && len(s.unsent()) > 0:
		s.stuck = true
		s.watch()
	}
}

// leaveLoop undoes open.
func (s *socket) leaveLoop() {
	s.loop.sockets[s.fd] = nil
	delete(s.loop.waiting, s)
	_ = s.loop.poller.control(unix.EPOLL_CTL_DEL, s.fd, 0) // It fails only if it was never added.
}

func (s *socket) close() {
	if s.closed {
		return
	}
	s.closed = true
	s.leaveLoop()
	_ = unix.Close(s.fd) // The descriptor is gone even if this fails.
	s.cancel()
	s.signalHangup()
	if !s.running {
		s.release()
	}
}
