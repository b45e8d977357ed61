package worker

import (
	"time"
)

// All times here are Unix milliseconds.
const (
	// A token is a count, and then these bits, which are the worker ID.
	workerBits = 12
	maxWorkers = 1 << workerBits

	maxTTL = int64(time.Hour / time.Millisecond)
	// horizon is how far beyond the clock a span may end. A restore relies on that.
	horizon = maxTTL + int64(10*time.Minute/time.Millisecond)
	// firstSpan is the length of a span that begins ahead of the clock, until it is renewed.
	// It is short, so that an owner in a crash loop does not run further ahead by a TTL each time.
	firstSpan = 1000
	// keptFor is how long a free worker waits for its owner, while the pool has unused ones.
	keptFor = int64(24 * time.Hour / time.Millisecond)
)

// A lease is the record of a worker's latest span. The zero lease is that of an unused worker.
type lease struct {
	Owner   []byte `json:"owner"`
	Token   int64  `json:"token"`
	Granted int64  `json:"granted_ms"`
	// The span is from From up to, but not including, Until.
	From     int64 `json:"from_ms"`
	Until    int64 `json:"until_ms"`
	Released bool  `json:"released,omitempty"`
}

func workerOf(token int64) int64 { return token & (maxWorkers - 1) }
func countOf(token int64) int64  { return token >> workerBits }

// A floor is above all the spans and tokens that a restore may have forgotten.
type floor struct {
	Set   int64 `json:"set_ms"`
	From  int64 `json:"from_ms"`
	Count int64 `json:"token_count"`
}

// A moment has the rules that depend on the time.
type moment struct {
	now   int64
	floor floor
}

// limit is the latest end of a span. It never gains on the clock, so a second restore sets its floor above it.
func (m moment) limit() int64 {
	return max(m.now+horizon, m.floor.From+paced(m.now-m.floor.Set, horizon-maxTTL))
}

// paced is how far something that is ahead of the clock moves on: at first with the clock, and then at half its pace.
func paced(elapsed, atFirst int64) int64 { return max(0, min(elapsed, atFirst), elapsed/2) }

// isCurrent holds even after the span has ended: nobody has had the worker since, so the span can safely grow.
func (m moment) isCurrent(l lease, token int64) bool {
	return l.Token == token && !l.Released && countOf(token) > m.floor.Count
}

func (m moment) isHeld(s summary) bool { return s.count > m.floor.Count && m.now < s.until }

// choose returns the worker for an owner, of those up to highest. It fails if none is free.
func (m moment) choose(pool *summaries, owner []byte, highest int64) (worker int64, ok bool) {
	hash, limit := hashOf(owner), m.limit()
	oldest, oldestEnd, unused := int64(-1), limit, int64(-1)
	for worker := range min(highest+1, maxWorkers) {
		s := pool.of(worker)
		isUsed := s.owner != 0
		switch {
		case !isUsed && unused < 0:
			unused = worker
		case !isUsed, s.until >= limit:
		case s.owner == hash:
			return worker, true
		case !m.isHeld(s) && s.until < oldestEnd:
			oldest, oldestEnd = worker, s.until
		}
	}
	if unused < 0 || oldest >= 0 && oldestEnd < m.now-keptFor {
		return oldest, oldest >= 0
	}
	return unused, true
}

// grant follows a worker's last lease. Even the same owner gets a new span, since it may
// be a new process that cannot know what the old one has stamped, or is still stamping.
func (m moment) grant(last lease, worker int64, owner []byte, ttl int64) lease {
	from := max(m.now, last.Until, m.floor.From)
	token := (max(countOf(last.Token), m.floor.Count)+1)<<workerBits | worker
	return m.renew(lease{Owner: owner, Token: token, Granted: m.now, From: from, Until: from}, ttl)
}

// renew never shortens a span.
func (m moment) renew(l lease, ttl int64) lease {
	ahead := l.From + min(ttl, firstSpan) + paced(m.now-l.Granted, ttl)
	l.Until = max(l.Until, min(max(m.now+ttl, ahead), m.limit()))
	return l
}

// release hands back the part of a span from a time on.
func (l lease) release(unusedFrom int64) lease {
	l.Until, l.Released = max(l.From, min(l.Until, unusedFrom)), true
	return l
}
