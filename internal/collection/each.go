package collection

import (
	"context"

	"github.com/nextid-project/nextid/internal/engine"
)

// UpdateEach is [engine.UpdateEach] for the keys under a prefix, where one change may write so many keys.
func (c *Collection) UpdateEach(ctx context.Context, prefix string, writes int, change func(tx *Tx, key string)) error {
	return engine.InBatches(ctx, c.Engine, engine.Prefix(prefix), func(keys []string) error {
		for len(keys) > 0 {
			var done int
			err := c.Update(ctx, func(tx *Tx) error {
				tx.Prefetch(keys...)
				if err := tx.Lengthy(); err != nil {
					return err
				}
				for done = 0; done < len(keys) && (done == 0 || tx.HasRoom(writes)); done++ {
					change(tx, keys[done])
				}
				return nil
			})
			if err != nil {
				return err
			}
			keys = keys[done:]
		}
		return nil
	})
}
