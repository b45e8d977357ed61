package generator

import "time"

const (
	// endNotice leaves time to move to another layout, which takes changes in other programs.
	endNotice          = 365 * 24 * time.Hour
	endWarningInterval = 24 * time.Hour
)

// remaining is the ID time left in the layout. IDs that lead the clock reach its end sooner.
func (g *Generator) remaining(now reading, head position) time.Duration {
	return max(0, g.layout.startOf(g.ticks)-g.idTime(now, head)).duration()
}

// idTime is the time in the next ID.
func (g *Generator) idTime(now reading, head position) micros {
	return max(now.wall, g.layout.startOf(g.tickOf(max(head, 0))))
}

// An endWarning logs, once a day, that the layout is near its end. One goroutine at a time may use it.
type endWarning struct {
	due micros // on the monotonic clock
}

func (w *endWarning) check(g *Generator, now reading, head position) {
	remaining := g.remaining(now, head)
	if remaining >= endNotice || now.mono < w.due {
		return
	}
	w.due = now.mono + toMicros(endWarningInterval)
	g.log.Warn("the layout is near its end, after which IDs are refused; move to another layout",
		"layout", g.layout.String(), "end", g.layout.End(), "days_left", int64(remaining/(24*time.Hour)))
}
