package member

import (
	"context"
	"fmt"

	"github.com/nextid-project/nextid/generator"
	"github.com/nextid-project/nextid/internal/cluster"
	"github.com/nextid-project/nextid/internal/engine"
)

// RaiseFormat comes before a record that older releases would misread. It fails while one of them runs, and
// afterwards none can join. One that joins between the two steps leaves again at its next round.
func RaiseFormat(ctx context.Context, e engine.Engine, layout generator.Layout, version int) error {
	err := engine.Visit(ctx, e, engine.Prefix(heartbeatsPrefix), func(entry engine.Entry) error {
		b, err := engine.Decode[heartbeat](entry)
		if err == nil && max(1, b.Format) < version {
			err = fmt.Errorf("the server at %s runs an older nextid; upgrade every server first", b.Address)
		}
		return err
	})
	if err != nil {
		return err
	}
	_, err = cluster.Amend(ctx, e, layout, func(c *cluster.Config) error {
		c.Format = max(c.Format, version)
		return nil
	})
	return err
}

// Format is the cluster's version, as of the last round.
func (m *Member) Format() int { return m.current().format }

// RaiseFormat calls the function [RaiseFormat], and waits for a round to see the new config.
func (m *Member) RaiseFormat(ctx context.Context, version int) error {
	if err := RaiseFormat(ctx, m.unguarded, m.Generator.Layout, version); err != nil {
		return err
	}
	m.recheck(ctx)
	if m.Format() < version {
		return engine.ErrUnavailable
	}
	return nil
}
