package server

import "github.com/nextid-project/nextid/internal/command"

// heldReplies are the replies that may not be sent until a log is written.
type heldReplies struct {
	log      command.Log
	position uint64
	runs     []replyRun
	asked    bool // the running command has called After
}

// A replyRun is adjacent replies in the session's buffer.
type replyRun struct{ start, end, count int }

// After implements command.Client.
func (s *session) After(log command.Log, position uint64) {
	h := &s.held
	if h.log != nil && h.log != log {
		panic("a connection can wait on only one log")
	}
	h.log, h.position, h.asked = log, max(h.position, position), true
}

// note holds a command's replies, if it asked for that.
func (h *heldReplies) note(run replyRun) {
	if !h.asked {
		return
	}
	h.asked = false
	if last := len(h.runs) - 1; last >= 0 && h.runs[last].end == run.start {
		h.runs[last].end = run.end
		h.runs[last].count += run.count
	} else {
		h.runs = append(h.runs, run)
	}
}

func (h *heldReplies) needsWaiting() bool { return h.log != nil && !h.log.IsQuick(h.position) }

// releaseHeld writes the log. If it cannot, each held reply becomes that error.
func (s *session) releaseHeld() {
	h := &s.held
	if h.log == nil {
		return
	}
	if err := h.log.Flush(h.position); err != nil {
		replies, kept := s.reply.Buffer, 0
		s.reply.Buffer = getBuffer()
		for _, run := range h.runs {
			s.reply.Buffer, kept = append(s.reply.Buffer, replies[kept:run.start]...), run.end
			for range run.count {
				s.replyError(err)
			}
		}
		s.reply.Buffer = append(s.reply.Buffer, replies[kept:]...)
	}
	*h = heldReplies{runs: h.runs[:0]}
}
