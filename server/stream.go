package server

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"
)

const (
	handshakeTimeout = 10 * time.Second
	// writeSize is how much a client must read to count as making progress.
	writeSize = 64 * kib
)

type handshaker interface {
	HandshakeContext(ctx context.Context) error
}

// A stream drives a session from a goroutine of its own, over any net.Conn.
// Errors from setting deadlines are ignored: the next read or write reports the same.
type stream struct {
	*session
	conn     net.Conn
	draining atomic.Bool
	woken    atomic.Bool

	small [512]byte // enough to wait in, so that an idle connection holds little
	large []byte    // used while input is plentiful

	// While the goroutine is stuck in a write or a command, the timer starts another, to read.
	aheadTimer *time.Timer
	aheadStop  chan struct{}
	aheadDone  chan struct{}
	writing    bool
}

func startStream(s *session, conn net.Conn) {
	st := &stream{session: s, conn: conn, aheadStop: make(chan struct{}, 1), aheadDone: make(chan struct{})}
	s.wire = st
	go func() {
		defer s.release()
		if st.handshake() && st.drive() {
			linger(conn)
		}
		_ = conn.Close()
	}()
}

func (st *stream) drain() {
	st.draining.Store(true)
	st.signalHangup()
	_ = st.conn.SetReadDeadline(time.Now())
}

func (st *stream) abort() { _ = st.conn.Close() }

func (st *stream) wake() {
	st.woken.Store(true)
	_ = st.conn.SetReadDeadline(time.Now())
}

func (st *stream) handshake() bool {
	conn, isTLS := st.conn.(handshaker)
	if !isTLS {
		return true
	}
	ctx, cancel := context.WithTimeout(st.ctx, handshakeTimeout)
	defer cancel()
	err := conn.HandshakeContext(ctx)
	if err != nil {
		st.server.log.Debug("a TLS handshake failed", "client", st.remote, "error", err)
	}
	return err == nil
}

// drive serves the connection to its end, and reports whether that was orderly.
func (st *stream) drive() bool {
	for st.ctx.Err() == nil {
		switch st.step {
		case needInput:
			st.awaitInput()
		case needTurn:
			st.advance()
			st.seal()
			st.flush()
		case needBlock:
			st.readingAhead(st.runBlocked)
			st.unblock()
			st.seal()
			st.flush()
		case needClose:
			return true
		}
	}
	return false
}

func (st *stream) awaitInput() {
	var deadline time.Time
	if st.holdsBudget() {
		deadline = st.stallDeadline()
	}
	_ = st.conn.SetReadDeadline(deadline)
	if st.woken.Swap(false) {
		st.noteMessages()
		return
	}
	timedOut := st.read() // That may also be the work of wake.
	if timedOut && !deadline.IsZero() && !time.Now().Before(deadline) {
		st.server.noteStall(st.session)
		st.cancel()
	}
}

// read receives once. The caller has just set the deadline, which may have undone drain's.
func (st *stream) read() (timedOut bool) {
	var n int
	err := io.EOF
	if !st.draining.Load() {
		n, err = st.readSome()
	}
	switch {
	case err == nil || n > 0:
	case errors.Is(err, io.EOF) || st.draining.Load():
		st.endInput()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return true
	default:
		st.endInput()
		st.cancel()
	}
	return false
}

func (st *stream) readSome() (int, error) {
	buffer := st.small[:]
	if st.large != nil {
		buffer = st.large[:readSize]
	}
	n, err := st.conn.Read(buffer)
	if n > 0 {
		st.receive(buffer[:n])
	}
	if n < len(st.small) {
		putBuffer(st.large)
		st.large = nil
	} else if st.large == nil {
		st.large = getBuffer()
	}
	return n, err
}

func (st *stream) flush() {
	for len(st.unsent()) > 0 && st.ctx.Err() == nil {
		piece := st.unsent()[:min(len(st.unsent()), writeSize)]
		var err error
		_ = st.conn.SetWriteDeadline(st.stallDeadline())
		st.writing = true
		st.readingAhead(func() { _, err = st.conn.Write(piece) })
		st.writing = false
		if errors.Is(err, os.ErrDeadlineExceeded) {
			st.server.noteStall(st.session)
		}
		if err != nil {
			st.cancel()
		}
		st.sent(len(piece))
	}
}

// readingAhead runs wait, and keeps receiving if that takes a while.
func (st *stream) readingAhead(wait func()) {
	if st.aheadTimer == nil {
		st.aheadTimer = time.AfterFunc(readAheadDelay, st.readAhead)
	} else {
		st.aheadTimer.Reset(readAheadDelay)
	}
	wait()
	if !st.aheadTimer.Stop() {
		st.aheadStop <- struct{}{}
		_ = st.conn.SetReadDeadline(time.Now())
		<-st.aheadDone
	}
}

func (st *stream) readAhead() {
	_ = st.conn.SetReadDeadline(time.Time{})
	for len(st.aheadStop) == 0 && st.mayReadAhead(st.writing) {
		if timedOut := st.read(); timedOut { // If that was wake, the next read must wait again.
			_ = st.conn.SetReadDeadline(time.Time{})
		} else {
			_ = st.conn.SetWriteDeadline(st.stallDeadline())
		}
	}
	select {
	case <-st.aheadStop:
		st.aheadDone <- struct{}{}
	case <-time.After(10 * readAheadDelay): // By then the budget may have room again.
		go st.readAhead()
	}
}

func (st *stream) stallDeadline() time.Time { return time.Now().Add(st.server.options.StallTimeout) }

// linger closes a connection without resetting it.
func linger(conn net.Conn) {
	defer conn.Close()
	if half, ok := conn.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		return
	}
	discard := getBuffer()[:smallBuffer]
	defer putBuffer(discard)
	for began := time.Now(); time.Since(began) < longestLinger; {
		_ = conn.SetReadDeadline(time.Now().Add(lingerLull))
		if _, err := conn.Read(discard); err != nil {
			return
		}
	}
}
