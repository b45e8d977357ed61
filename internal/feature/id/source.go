package id

import (
	"errors"
	"time"

	"github.com/nextid-project/nextid/generator"
)

// A source is the generator in use. A server in a cluster may go through several.
type source struct {
	*generator.Generator
	node int64
	// The earlier generators' counts.
	issued, rollbacks uint64
	// closedFor is why it has been closed, or is about to be.
	closedFor error
}

// Use serves IDs from a generator that runs as the given node. Any earlier one is closed already.
func (ids *IDs) Use(g *generator.Generator, node int64) {
	next := &source{Generator: g, node: node}
	if ids.source.Load() != nil {
		earlier := ids.status()
		next.issued, next.rollbacks = earlier.Issued, earlier.Rollbacks
	}
	ids.source.Store(next)

	layout, status := g.Layout(), g.Status()
	ids.log.Info("issuing IDs", "node_id", node, "layout", layout.String(), "epoch", layout.Epoch(),
		"last_usable_date", layout.End().Add(-1).Format(time.DateOnly), "lanes", status.Lanes)
	if status.Lead > time.Minute {
		ids.log.Warn("IDs are dated ahead of the clock until it catches up", "by", status.Lead.Round(time.Second))
	}
}

// Explain says why the generator is about to be closed. Clients then get that error in place of its own.
func (ids *IDs) Explain(reason error) {
	if s := ids.source.Load(); s != nil {
		explained := *s
		explained.closedFor = reason
		ids.source.Store(&explained)
	}
}

func (ids *IDs) explained(err error) error {
	if reason := ids.source.Load().closedFor; reason != nil && errors.Is(err, generator.ErrClosed) {
		return reason
	}
	return err
}

// status is the generator's, with the counts since the server started.
func (ids *IDs) status() generator.Status {
	s := ids.source.Load()
	status := s.Status()
	status.Issued += s.issued
	status.Rollbacks += s.rollbacks
	status.Err = ids.explained(status.Err)
	return status
}
