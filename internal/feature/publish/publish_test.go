package publish

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/pubsub"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/transact"
	"github.com/nextid-project/nextid/internal/transact/transacttest"
)

// A recorder is a Relay that notes the channels.
type recorder struct {
	NoRelay
	mu   sync.Mutex
	sent string
}

func (r *recorder) Send(m pubsub.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent += string(m.Channel)
}

func (r *recorder) expect(t *testing.T, want string) {
	t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	testkit.Equal(t, r.sent, want)
}

func start(t *testing.T) (*transacttest.Server, *Publisher, *recorder) {
	s, relay := transacttest.New(t), new(recorder)
	p := New(s.Runner, pubsub.NewBroker(), relay)
	spec := func(name string, body func(*transact.Tx)) command.Spec {
		run := s.Runner.Updating(func(call *command.Call, tx *transact.Tx) error {
			body(tx)
			call.Reply.OK()
			return nil
		})
		return command.Spec{Name: name, Flags: command.Writes, Run: run}
	}
	s.Start(p.Family(), command.Family{Scope: transact.KeyScope, Specs: []command.Spec{
		spec("WRITE", func(tx *transact.Tx) { tx.Put("test", nil) }),
		spec("RERUN", func(tx *transact.Tx) { _ = tx.Exclusive() }),
		spec("ABORT", func(tx *transact.Tx) { tx.Fail(errors.New("aborted")) }),
	}})
	return s, p, relay
}

func TestMessageWaitsForItsClientsWritesAndForNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _, relay := start(t)
		piped, multi := s.Dial(), s.Dial()
		multi.Script("MULTI -> +OK\nPUBLISH c m -> +QUEUED\nWRITE -> +QUEUED")
		release := s.HoldCommits()
		piped.Send("WRITE\r\nPUBLISH a m\r\nPUBLISH b m\r\n")
		synctest.Wait()
		multi.Send("EXEC\r\n")
		s.Dial().Script("PUBLISH x m -> :0")
		relay.expect(t, "x")
		release()
		relay.expect(t, "xabc")
		piped.Expect("+OK", ":0", ":0")
		multi.Expect("[:0 +OK]")
	})
}

func TestMessageIsSentOnceOrNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, p, relay := start(t)
		c := s.Dial()
		c.Script("MULTI -> +OK\nPUBLISH a m -> +QUEUED\nRERUN -> +QUEUED\nEXEC -> [:0 +OK]")
		c.Script("MULTI -> +OK\nPUBLISH b m -> +QUEUED\nABORT -> +QUEUED\nEXEC -> -ERR aborted")
		relay.expect(t, "a")
		testkit.Equal(t, p.uncommitted.Load(), 0)
	})
}

func TestLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, p, relay := start(t)
		c, largest := s.Dial(), strings.Repeat("x", pubsub.MaxPayload)
		testkit.Equal(t, c.Do("PUBLISH", "a", largest).String(), ":0")
		testkit.Equal(t, c.Do("PUBLISH", "b", largest+"x").String(), "-ERR a message may have at most 8 MiB")
		c.Script("PUBLISH " + largest[:pubsub.MaxChannel+1] + " m -> -ERR a channel's name may have at most 4096 bytes")
		p.uncommitted.Store(maxUncommitted - 2*bytesPerMessage)
		c.Script("MULTI -> +OK\nPUBLISH c m -> +QUEUED\nPUBLISH d m -> +QUEUED")
		c.Script("EXEC -> [:0 -OOM the messages that wait…]")
		relay.expect(t, "ac")
	})
}

func TestPublishAllocatesNothing(t *testing.T) {
	s := transacttest.New(t)
	s.Start(New(s.Runner, pubsub.NewBroker(), NoRelay{}).Family())
	publish := s.OnLoop("PUBLISH", "channel", "message")
	testkit.Equal(t, testing.AllocsPerRun(100, func() { _, _ = publish() }), 0)
}
