package server

import (
	"slices"

	"github.com/nextid-project/nextid/internal/command"
)

// heldReplies are the replies that may not be sent until a log is written.
type heldReplies struct {
	waits []logWait
	runs  []replyRun
	asked []command.Log // by the running command
}

// A logWait is the furthest that any reply needs a log written.
type logWait struct {
	log      command.Log
	position uint64
	err      error
}

// A replyRun is adjacent replies in the session's buffer.
type replyRun struct {
	start, end, count int
	log               command.Log
	isShared          bool // other runs have the same replies, since those wait for several logs
}

// isContinuedBy reports whether a reply that begins at start, and waits for only that log, can join the run.
func (r *replyRun) isContinuedBy(start int, log command.Log) bool {
	return r.end == start && r.log == log && !r.isShared
}

// After implements command.Client.
func (s *session) After(log command.Log, position uint64) {
	h := &s.held
	s.isHeavy = true
	if !slices.Contains(h.asked, log) {
		h.asked = append(h.asked, log)
	}
	if w := h.waitFor(log); w != nil {
		w.position = max(w.position, position)
		return
	}
	h.waits = append(h.waits, logWait{log: log, position: position})
	if relay, ok := log.(command.Relay); ok {
		s.call.Relay, s.call.FollowsWrites = relay, true
	}
}

func (h *heldReplies) waitFor(log command.Log) *logWait {
	for i := range h.waits {
		if h.waits[i].log == log {
			return &h.waits[i]
		}
	}
	return nil
}

// noteHeld holds the last command's replies, if it asked for that.
func (s *session) noteHeld() {
	h := &s.held
	isShared := len(h.asked) > 1
	for _, log := range h.asked {
		last := len(h.runs) - 1
		if last >= 0 && !isShared && h.runs[last].isContinuedBy(s.replyStart, log) {
			h.runs[last].end = s.reply.Len()
			h.runs[last].count += s.replyCount
		} else {
			h.runs = append(h.runs, replyRun{s.replyStart, s.reply.Len(), s.replyCount, log, isShared})
		}
	}
	h.asked = h.asked[:0]
}

func (h *heldReplies) isEmpty() bool { return len(h.waits) == 0 }

// slowWait is a log that could not be flushed without waiting, or nil.
func (h *heldReplies) slowWait() *logWait {
	if i := slices.IndexFunc(h.waits, func(w logWait) bool { return !w.log.IsQuick(w.position) }); i >= 0 {
		return &h.waits[i]
	}
	return nil
}

// releaseHeld writes the logs. If one cannot be, each reply that it holds becomes that error.
func (s *session) releaseHeld() {
	h, failed := &s.held, false
	for i := range h.waits {
		w := &h.waits[i]
		w.err = w.log.Flush(w.position)
		failed = failed || w.err != nil
	}
	if failed || s.call.Relay != nil {
		s.rewriteHeld()
	}
	clear(h.waits)
	clear(h.runs)
	s.call.Relay = nil
	h.waits, h.runs, s.call.FollowsWrites = h.waits[:0], h.runs[:0], false
}

// rewriteHeld puts in the replies that were relayed, and the errors of the logs that failed.
func (s *session) rewriteHeld() {
	replies, kept := s.reply.Buffer, 0
	s.reply.Buffer = getBuffer()
	for _, run := range s.held.runs {
		relay, isRelayed := run.log.(command.Relay)
		err := s.held.waitFor(run.log).err
		if err == nil && !isRelayed || run.start < kept {
			continue
		}
		s.reply.Buffer, kept = append(s.reply.Buffer, replies[kept:run.start]...), run.end
		if isRelayed {
			s.reply.Buffer = relay.AppendReplies(s.reply.Buffer, run.count)
			continue
		}
		for range run.count {
			s.replyError(err)
		}
	}
	s.reply.Buffer = append(s.reply.Buffer, replies[kept:]...)
	putBuffer(replies)
	if len(s.held.runs) > 0 {
		s.replyStart = s.held.runs[0].start
		s.chargeReply()
	}
}

// abandon has the logs written, though nobody is left to answer.
func (h *heldReplies) abandon() {
	for _, w := range h.waits {
		if notifier, ok := w.log.(command.Notifier); ok {
			notifier.Notify(w.position, func() {})
		}
	}
}
