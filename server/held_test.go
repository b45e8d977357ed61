package server

import (
	"bytes"
	"testing"
	"time"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
)

func TestAServiceClosesAfterAHeldReplyFails(t *testing.T) {
	for loops := range 2 {
		log := &verdictLog{verdicts: make(chan error, 1)}
		log.verdicts <- command.Uncertain.Errorf("no disk")
		options := Options{EventLoops: loops, Families: []command.Family{log.family()}}
		_, address := serveLines(t, options, time.Hour, asItIs)
		c := testkit.Dial(t, address)
		c.Send("WRITE \n")
		expectRest(t, c, "refused: UNCERTAIN")
	}
}

// A bulkRelay answers at once with so many bytes.
type bulkRelay int

func (bulkRelay) IsQuick(uint64) bool          { return true }
func (bulkRelay) Flush(uint64) error           { return nil }
func (bulkRelay) Notify(_ uint64, done func()) { done() }

func (size bulkRelay) AppendReplies(to []byte, _ int) []byte {
	reply := command.Reply{Buffer: to}
	reply.Text(bulk(int(size)))
	return reply.Buffer
}

func TestRelayedRepliesAreChargedToTheBudget(t *testing.T) {
	srv, err := New(Options{BufferBytes: mib, Logger: testkit.Quiet})
	testkit.Must(t, err)
	defer func() { testkit.Must(t, srv.Shutdown(t.Context())) }()
	for size, fits := range map[bulkRelay]bool{mib / 4: true, 2 * mib: false} {
		s := &session{server: srv, replyCount: 1}
		s.After(size, 1)
		s.noteHeld()
		s.releaseHeld()
		testkit.Equal(t, srv.budget.used.Load() > 0, fits)
		testkit.Equal(t, bytes.Contains(s.reply.Buffer, []byte("reply was dropped")), !fits)
		s.releaseReply()
	}
}
