package peer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/redcon"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/syncx"
)

// A trunk is a connection that carries the batches of many clients, in order. After a failure it is replaced.
type trunk struct {
	to     *peer
	folder uuid.UUID
	resp3  bool
	wake   syncx.Signal
	ctx    context.Context
	end    context.CancelCauseFunc
	isOpen atomic.Bool // it has logged in

	mu      sync.Mutex
	unsent  []*batch
	sent    []*batch
	movedAt time.Time // when the wait for the reply to the first of sent began
	failure error
}

// trunkTo is nil unless the folder's server is connected and has not failed, since a relayed lookup cannot go on to
// a copy.
func (p *Pool) trunkTo(folder uuid.UUID, resp3 bool) *trunk {
	p.mu.Lock()
	defer p.mu.Unlock()
	to := p.known[folder]
	if to == nil || to.failed.Load() {
		return nil
	}
	t := to.trunks[resp3]
	if t == nil || t.ctx.Err() != nil {
		t = &trunk{to: to, folder: folder, resp3: resp3, wake: syncx.NewSignal()}
		t.ctx, t.end = context.WithCancelCause(to.ctx)
		to.trunks[resp3] = t
		go t.run()
	}
	if !t.isOpen.Load() {
		return nil
	}
	return t
}

func (t *trunk) add(b *batch) {
	t.mu.Lock()
	failure := t.failure
	if failure == nil {
		t.unsent = append(t.unsent, b)
	}
	t.mu.Unlock()
	if failure != nil {
		b.finish(t.to.failure(command.TryAgain, failure))
	}
	t.wake.Send()
}

func (t *trunk) run() {
	conn, replies, err := t.connect()
	if err == nil {
		t.isOpen.Store(true)
		context.AfterFunc(t.ctx, func() { _ = conn.Close() })
		var reading sync.WaitGroup
		reading.Go(func() { t.end(t.read(replies)) })
		t.end(t.write(conn))
		reading.Wait()
	}
	t.end(err)
	t.mu.Lock()
	t.failure = context.Cause(t.ctx)
	sent, unsent := t.sent, t.unsent
	t.mu.Unlock()
	for i, b := range append(sent, unsent...) {
		code := command.TryAgain
		if i < len(sent) && b.writes {
			code = command.Uncertain
		}
		b.finish(t.to.failure(code, t.failure))
	}
}

// connect goes through the dialer of the peer's other connections.
func (t *trunk) connect() (net.Conn, *bufio.Reader, error) {
	ctx, cancel := context.WithTimeout(t.ctx, replyTimeout)
	defer cancel()
	options := t.to.resp2.Options()
	conn, err := options.Dialer(ctx, "tcp", options.Addr)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	words := []string{"HELLO", "2", "AUTH", command.PeerUser, t.to.Password, "SETNAME", command.PeerUser}
	if t.resp3 {
		words[1] = "3"
	}
	hello := redcon.AppendArray(nil, len(words))
	for _, word := range words {
		hello = redcon.AppendBulkString(hello, word)
	}
	replies := bufio.NewReaderSize(conn, 32<<10)
	var reply []byte
	_, err = conn.Write(hello)
	if err == nil {
		reply, err = readReply(replies, nil)
	}
	if err == nil && reply[0] == '-' {
		err = errors.New(string(bytes.TrimSpace(reply[1:])))
	}
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, replies, nil
}

func (t *trunk) write(conn net.Conn) error {
	watchdog := time.NewTicker(time.Second)
	defer watchdog.Stop()
	var requests []byte
	for {
		select {
		case <-t.wake:
		case <-watchdog.C:
		case <-t.ctx.Done():
			return nil
		}
		now := time.Now()
		t.mu.Lock()
		if len(t.sent) == 0 {
			t.movedAt = now
		}
		requests = requests[:0]
		for _, b := range t.unsent {
			requests = append(requests, b.requests...)
		}
		t.sent, t.unsent = append(t.sent, t.unsent...), t.unsent[:0]
		deadline := t.movedAt.Add(replyTimeout)
		t.mu.Unlock()
		if now.After(deadline) {
			return os.ErrDeadlineExceeded
		}
		if len(requests) == 0 {
			continue
		}
		_ = conn.SetWriteDeadline(deadline) // If it is closed, the write says so.
		if _, err := conn.Write(requests); err != nil {
			return err
		}
	}
}

var errUnasked = errors.New("it sent a reply that nobody had asked for")

func (t *trunk) read(replies *bufio.Reader) (err error) {
	for {
		if _, err := replies.Peek(1); err != nil {
			return err
		}
		t.mu.Lock()
		sent := t.sent
		t.mu.Unlock()
		if len(sent) == 0 {
			return errUnasked
		}
		b := sent[0]
		for len(b.ends) < b.count {
			b.replies, err = readReply(replies, b.replies)
			if err != nil {
				return err
			}
			b.ends = append(b.ends, len(b.replies))
		}
		t.mu.Lock()
		t.sent, t.movedAt = t.sent[1:], time.Now()
		t.mu.Unlock()
		b.finish(nil)
	}
}
