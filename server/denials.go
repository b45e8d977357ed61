package server

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nextid-project/nextid/internal/command"
)

const (
	maxDenials = 128
	// As in Redis, a denial joins an equal one among the latest few, if that is recent.
	denialsCompared = 10
	denialWindow    = time.Minute
)

// A denialLog is what ACL LOG shows.
type denialLog struct {
	counts *prometheus.CounterVec

	mu      sync.Mutex
	entries []denialEntry // newest first
	nextID  int64
}

type denialEntry struct {
	denial
	id, count        int64
	created, updated time.Time
	client           string
}

type denial struct{ reason, context, object, user string }

// Denied implements command.Client.
func (s *session) Denied(d *command.Denial) {
	s.noteDenial(denial{reason: d.Reason, object: d.Object, user: d.User}, d.InScript)
}

// noteBadLogin hides a name that is no user's, since it may be a password that was sent in the wrong place.
func (s *session) noteBadLogin(name, object string) {
	if s.server.users.Load().Named(name) == nil && name != command.PeerUser {
		name = "(unknown)"
	}
	s.noteDenial(denial{reason: "auth", object: object, user: name}, false)
}

func (s *session) noteDenial(d denial, inScript bool) {
	switch {
	case inScript:
		d.context = "lua"
	case s.multi != nil:
		d.context = "multi"
	default:
		d.context = "toplevel"
	}
	s.server.denials.add(d, s.infoLine(s.server.uptime()), time.Now())
}

func (l *denialLog) add(d denial, client string, now time.Time) {
	l.counts.WithLabelValues(d.reason).Inc()
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := denialEntry{denial: d, id: l.nextID, created: now}
	at := slices.IndexFunc(l.entries[:min(len(l.entries), denialsCompared)], func(e denialEntry) bool {
		return e.denial == d && now.Sub(e.updated) <= denialWindow
	})
	if at >= 0 {
		entry = l.entries[at]
		l.entries = slices.Delete(l.entries, at, at+1)
	} else {
		l.nextID++
	}
	entry.count, entry.updated, entry.client = entry.count+1, now, client
	l.entries = slices.Insert(l.entries[:min(len(l.entries), maxDenials-1)], 0, entry)
}

// list serves ACL LOG.
func (l *denialLog) list(call *command.Call) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	count, reply := int64(10), call.Reply
	word := call.Bytes(logCountArg)
	if command.IsWord(word, "RESET") {
		l.entries = nil
		reply.OK()
		return nil
	}
	if call.Has(logCountArg) {
		var isNumber bool
		count, isNumber = command.ParseInt(word)
		if !isNumber {
			return command.ErrNotInteger
		}
	}
	entries := l.entries[:min(max(count, 0), int64(len(l.entries)))]
	reply.Array(len(entries))
	for _, e := range entries {
		reply.Map(10)
		reply.IntField("count", e.count)
		reply.TextField("reason", e.reason)
		reply.TextField("context", e.context)
		reply.TextField("object", e.object)
		reply.TextField("username", e.user)
		reply.Text("age-seconds")
		reply.Float(float64(time.Since(e.updated).Milliseconds()) / 1000)
		reply.TextField("client-info", e.client)
		reply.IntField("entry-id", e.id)
		reply.IntField("timestamp-created", e.created.UnixMilli())
		reply.IntField("timestamp-last-updated", e.updated.UnixMilli())
	}
	return nil
}
