package worker

import (
	"context"

	"github.com/nextid-project/nextid/internal/engine"
)

// Flush ends every lease. The spans and the tokens stay, so the next are above them.
func (p *Pools) Flush(ctx context.Context) error {
	return engine.UpdateEach(ctx, p.runner.Keys.Engine, engine.Prefix(leasesPrefix), func(tx *engine.Tx, key string) {
		if l := engine.Read[lease](tx, key); l.Token != 0 && !l.Released {
			tx.Put(key, engine.Encode(l.release(l.Until)))
		}
	})
}
