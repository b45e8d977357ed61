package generator

import "sync/atomic"

// A horizon is the latest time that IDs may carry. Both the limit on borrowing
// and the target for the ceiling are horizons.
//
// Normally it is the wall clock plus lead. When ID time is beyond that, after a
// rollback or a crash, it moves on at the pace of the monotonic clock, and
// never further than slack beyond ID time. So IDs keep coming, yet their lead
// cannot grow, and it shrinks whenever ticks go unused.
type horizon struct {
	lead, slack micros
	// origin is the horizon less the monotonic clock: it stands still while the horizon keeps pace.
	origin atomic.Int64
}

func (h *horizon) start(lead, slack micros, now reading, idTime micros) {
	h.lead, h.slack = lead, slack
	h.origin.Store(int64(idTime - now.mono))
}

// advance returns the horizon as of now. It is never behind issued, the time in
// the latest ID, where a flapping clock or a lost race could otherwise leave it.
func (h *horizon) advance(now reading, issued micros) micros {
	paced := min(micros(h.origin.Load())+now.mono, issued+h.slack)
	limit := max(now.wall+h.lead, paced, issued)
	h.origin.Store(int64(limit - now.mono))
	return limit
}
