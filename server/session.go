package server

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nextid-project/nextid/internal/command"
)

// step is what a session needs next, once its output has been sent.
type step uint8

const (
	needInput step = iota // receive more
	needTurn              // call advance, and then seal
	needBlock             // call runBlocked where it may wait, and then unblock and seal
	needClose
)

// A session is a connection's logic: bytes in, bytes out. A driver moves the bytes.
//
// While runBlocked is running, the driver may go on receiving and sending from
// another goroutine, so the fields are grouped by who owns them then.
type session struct {
	server *Server
	id     uint64
	wire   wire
	// hasWire is for other goroutines, which may find a session before it has a driver.
	hasWire atomic.Bool
	identity
	serviceState

	ctx        context.Context
	cancel     context.CancelFunc
	hangup     chan struct{}
	hangupOnce sync.Once

	// The driver owns these.
	step         step
	inbox        inbox
	inputEnded   bool
	inputErr     error
	output       []byte
	outputSent   int
	outputCharge charge
	ranDry       bool // the last turn ran all the input
	trusted      bool // authenticated, as of the last turn
	queued       int  // queuedBytes, as of the last turn

	// The running command owns these.
	login
	call         command.Call
	reply        command.Reply
	replyCharge  charge
	replyStart   int      // where the running command's reply begins
	replyCount   int      // more than one if others ran along with it
	warmed       int      // requests to come that Warm has seen
	alone        int      // requests to come that could not run together
	blockedWords [][]byte // the request that runBlocked will run
	mayShare     bool     // it blocked in order to commit
	mayBlock     bool
	waited       bool // it has asked for Hangup
	isHeavy      bool // it has sent a command of a family that is not Light, or has waited for a log
	quitting     bool
	multi        *transaction
	watches      []command.Watch
	subscriber   *subscriber // nil without subscriptions
	wantsCaching bool
	held         heldReplies
	meter        meter
}

// A wire is the driver's end of a session. Its methods may be called from any goroutine.
type wire interface {
	// drain stops reading; the connection closes once all that it received is answered.
	drain()
	// abort closes the connection at once.
	abort()
	// wake has the driver call noteMessages. It does not wait.
	wake()
}

// receive takes bytes from the client.
func (s *session) receive(data []byte) {
	var err error
	if s.step == needInput && len(s.output) == 0 {
		err = s.inbox.add(data)
	} else {
		err = s.inbox.addToBacklog(data)
	}
	if err != nil {
		s.inputErr = err
		s.endInput()
	}
	if s.step == needInput {
		s.step = needTurn
	}
}

// endInput notes that nothing more will be received.
func (s *session) endInput() {
	s.inputEnded = true
	s.signalHangup()
	if s.step == needInput {
		s.step = needTurn
	}
}

func (s *session) signalHangup() { s.hangupOnce.Do(func() { close(s.hangup) }) }

// mayReadAhead says whether to receive requests that cannot run yet.
//
// When output is stuck, the client may be writing a whole pipeline before it
// reads any of it, and not reading would deadlock. Otherwise a little is
// enough, to see a disconnect behind it.
func (s *session) mayReadAhead(outputStuck bool) bool {
	held := s.inbox.backlogBytes()
	switch {
	case s.inputEnded || s.step == needClose:
		return false
	case held < readSize:
		return true
	}
	return outputStuck && s.trusted && held+s.queued+cap(s.output) < maxUnanswered && !s.server.budget.halfSpent()
}

// holdsBudget reports whether a session that waits for input has part of the shared budget.
func (s *session) holdsBudget() bool { return s.inbox.charge.bytes > 0 || s.queued > smallBuffer }

// advance runs requests until there is enough to send. All earlier output must
// have been sent. The replies are not output until seal.
func (s *session) advance() {
	s.startTurn()
	if s.blockedWords != nil {
		s.step = needBlock
	} else {
		s.step = s.runRequests()
	}
	s.meter.flush()
	s.ranDry = s.step == needInput
	s.trusted, s.queued = s.authenticated, s.queuedBytes()
}

// seal turns the replies into output, once the log that they depend on is written.
func (s *session) seal() {
	if !s.held.isEmpty() {
		if s.held.slowWait() != nil {
			s.step = needBlock
			return
		}
		s.releaseHeld()
	}
	if s.quitting && s.step == needInput { // A held reply has failed since the turn ended.
		s.step = needClose
	}
	if s.reply.Len() > 0 {
		s.output, s.reply.Buffer = s.reply.Buffer, nil
		s.outputCharge, s.replyCharge = s.replyCharge, charge{}
	} else {
		s.releaseReply()
	}
}

func (s *session) startTurn() {
	if s.reply.Buffer == nil {
		s.reply.Buffer = getBuffer()
	}
	s.refreshLogin()
	s.call.Now = time.Now()
	s.meter.since = s.call.Now.Sub(s.server.started)
}

func (s *session) runRequests() step {
	for refilled := false; !s.quitting; {
		if s.reply.Len() >= flushSize {
			return needTurn
		}
		if s.subscriber != nil { // A request still follows, so that messages cannot starve an UNSUBSCRIBE.
			s.takeMessages()
		}
		words, err := s.nextRequest()
		switch {
		case err != nil:
			s.fail(err)
		case words != nil:
			if !s.serve(words) {
				s.blockedWords = words
				return needBlock
			}
		case len(s.inbox.backlog) == 0:
			return s.outOfInput()
		case refilled:
			return needTurn
		default:
			refilled = true
			if err := s.inbox.refill(); err != nil {
				s.fail(err)
			}
		}
	}
	return needClose
}

func (s *session) outOfInput() step {
	if !s.inputEnded {
		return needInput
	}
	if s.inputErr != nil {
		s.fail(s.inputErr)
	}
	return needClose
}

func (s *session) limits() *requestLimits {
	if s.authenticated {
		return &usualLimits
	}
	return &guestLimits
}

// unsent is the output that is waiting for the driver.
func (s *session) unsent() []byte { return s.output[s.outputSent:] }

// sent notes that the driver has written n bytes of unsent.
func (s *session) sent(n int) {
	s.outputSent += n
	if s.outputSent == len(s.output) {
		putBuffer(s.output)
		s.output, s.outputSent = nil, 0
		s.outputCharge.set(&s.server.budget, 0)
	}
}

func (s *session) releaseReply() {
	putBuffer(s.reply.Buffer)
	s.reply.Buffer = nil
	s.replyCharge.set(&s.server.budget, 0)
}

// release frees all that the session holds. No command may be running.
func (s *session) release() {
	s.cancel()
	s.held.abandon()
	s.inbox.release()
	s.sent(len(s.unsent()))
	s.releaseReply()
	s.endTransaction()
	s.unsubscribeAll()
	s.server.forget(s)
}
