package worker

import (
	"context"

	"github.com/nextid-project/nextid/internal/engine"
)

// Flush ends every lease. The spans and the tokens stay, so the next are above them.
func (p *Pools) Flush(ctx context.Context) error {
	e := p.runner.Keys.Engine
	// Each lease may bring a group of its own into the commit.
	full := engine.Limits{Operations: min(256, e.Limits().Operations/4), Bytes: e.Limits().Bytes}
	return engine.InPages(ctx, e, engine.Prefix(leasesPrefix), full, func(page []engine.Entry) error {
		return e.Update(ctx, func(tx *engine.Tx) error {
			for _, entry := range page {
				if l := engine.Read[lease](tx, entry.Key); l.Token != 0 && !l.Released {
					tx.Fail(putLease(tx, entry.Key, l.release(l.Until)))
				}
			}
			return nil
		})
	})
}
